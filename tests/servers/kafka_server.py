import hashlib
import subprocess
import tempfile
import uuid
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from tests.servers.certificates import make_certificate
from tests.servers.process import (
    CACHE,
    MissingProgram,
    Process,
    find_program,
    free_port,
    wait_until,
)

POM = Path(__file__).with_name("pom.xml")
USERNAME, PASSWORD = "tagger", "kafka-s3cret"
PROTOCOLS = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SECURITY = "org.apache.kafka.common.security"

PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners={listeners},CONTROLLER://{controller}
advertised.listeners={listeners}
listener.security.protocol.map={protocols},CONTROLLER:PLAINTEXT
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
log.cleaner.enable=false
log.index.size.max.bytes=262144
ssl.keystore.type=PEM
ssl.keystore.location={folder}/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/cert.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
"""
JAAS = f"""KafkaServer {{
  {SECURITY}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";
  {SECURITY}.scram.ScramLoginModule required;
}};"""


def fetch_jars():
    """Return the folder of Kafka's jars, which Maven fills on first use."""
    jars = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    if not jars.exists():
        maven = find_program("mvn", "Kafka's jars need Maven and Java 17; run `make tools`")
        CACHE.mkdir(exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=CACHE))
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        done = subprocess.run([maven, "-q", "-B", "-f", POM, *goal], capture_output=True, text=True)
        if done.returncode:
            raise MissingProgram(f"Maven could not fetch Kafka's jars: {done.stdout[-500:]}")
        partial.rename(jars)
    return jars


class KafkaServer(Process):
    """One KRaft node with a listener for each security protocol. `address` is the plain one."""

    def __init__(self, folder, port=None):
        super().__init__(folder)
        self.addresses = {protocol: f"127.0.0.1:{free_port()}" for protocol in PROTOCOLS}
        self.address = self.addresses["PLAINTEXT"] = f"127.0.0.1:{port or free_port()}"
        self._admin = self._producer = None

    def start(self):
        java = [
            find_program("java", "Kafka needs Java 17; run `make tools`"),
            *("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            f"-Djava.security.auth.login.config={self.folder}/jaas.conf",
            *("-cp", fetch_jars() / "*"),
        ]
        properties = self.folder / "server.properties"
        if not properties.exists():
            self._format(java, properties)
        starts = self.log.count("Kafka Server started")
        self.spawn([*java, "kafka.Kafka", properties])
        self.wait_for(lambda: self.log.count("Kafka Server started") > starts, "Kafka to start")
        self.wait_for(self._has_coordinator, "Kafka's group coordinator")

    def kill(self):
        for client in (self._admin, self._producer):
            if client is not None:
                client.close()
        self._admin = self._producer = None
        super().kill()

    @property
    def admin(self):
        self._admin = self._admin or KafkaAdminClient(bootstrap_servers=self.address)
        return self._admin

    @property
    def producer(self):
        self._producer = self._producer or KafkaProducer(
            bootstrap_servers=self.address, batch_size=65536, max_request_size=2**25
        )
        return self._producer

    def create_topic(self, name=None, partitions=1, **configs):
        """Create a topic and return its name. `max_message_bytes=1` sets max.message.bytes."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        settings = {key.replace("_", "."): str(value) for key, value in configs.items()}
        self.admin.create_topics(
            {name: {"num_partitions": partitions, "replication_factor": 1, "configs": settings}},
            wait_for_metadata=True,
        )
        return name

    def send(self, topic, values, **options):
        """Produce bytes (or None), and wait until the broker has them."""
        for sent in [self.producer.send(topic, value, **options) for value in values]:
            sent.get(60)

    def read(self, topic):
        """Return every record now in a topic that has seen no transaction."""
        consumer = KafkaConsumer(bootstrap_servers=self.address, fetch_max_wait_ms=20)
        try:
            numbers = wait_until(lambda: consumer.partitions_for_topic(topic), f"topic {topic}")
            partitions = [TopicPartition(topic, number) for number in numbers]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends = consumer.end_offsets(partitions)
            records = []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                for polled in consumer.poll(100, max_records=10_000).values():
                    records += polled
            return records
        finally:
            consumer.close()

    def committed(self, group):
        """Return a group's offsets by (topic, partition)."""
        offsets = self.admin.list_group_offsets(group)[group]
        return {tuple(partition): found.offset for partition, found in offsets.items()}

    def _has_coordinator(self):
        try:
            return self.committed("nobody") == {}
        except KafkaError:
            return False

    def _format(self, java, properties):
        self.certificate = make_certificate(self.folder)
        keystore = self.certificate.key_file.read_text() + self.certificate.cert_file.read_text()
        (self.folder / "keystore.pem").write_text(keystore)
        (self.folder / "jaas.conf").write_text(JAAS)
        properties.write_text(
            PROPERTIES.format(
                folder=self.folder,
                controller=f"127.0.0.1:{free_port()}",
                listeners=",".join(f"{name}://{at}" for name, at in self.addresses.items()),
                protocols=",".join(f"{name}:{name}" for name in PROTOCOLS),
            )
        )
        tool = ["kafka.tools.StorageTool", "format", "-t", uuid.uuid4().hex[:21] + "A"]
        for bits in (256, 512):
            tool += ["--add-scram", f"SCRAM-SHA-{bits}=[name={USERNAME},password={PASSWORD}]"]
        self.spawn([*java, *tool, "-c", properties])
        if self.child.wait():
            raise RuntimeError(f"Kafka's storage could not be formatted:\n{self.log}")
