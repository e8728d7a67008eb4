import fcntl
import hashlib
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.servers.certificates import make_certificate
from tests.servers.kafka_clients import KafkaClients
from tests.servers.ports import free_port
from tests.servers.process import CACHE, MissingProgram, Process, find_program

POM = Path(__file__).with_name("pom.xml")
USERNAME, PASSWORD = "tagger", "kafka-s3cret"
# The one principal that may do nothing until a test gives it rights.
LIMITED_USERNAME = "limited"
PROTOCOLS = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SECURITY = "org.apache.kafka.common.security"

PROPERTIES = """
process.roles={roles}
node.id={node_id}
controller.quorum.voters={voters}
controller.listener.names=CONTROLLER
listeners={listeners}{controller_listener}
advertised.listeners={listeners}
listener.security.protocol.map={protocols},CONTROLLER:PLAINTEXT
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.enable=false
log.index.size.max.bytes=262144
ssl.keystore.type=PEM
ssl.keystore.location={folder}/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/cert.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
{oauth}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:{username};User:CN=knnstream-test
{more}
"""
# Kafka's own validator of unsigned tokens. A session ends when its token expires.
OAUTH = f"""
listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=3600000
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=\\
  {SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
"""
UNREPLICATED = """
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
broker.heartbeat.interval.ms=500
"""
JAAS = f"""KafkaServer {{
  {SECURITY}.plain.PlainLoginModule required
    user_{USERNAME}="{PASSWORD}" user_{LIMITED_USERNAME}="{PASSWORD}";
  {SECURITY}.scram.ScramLoginModule required;
}};"""


def new_cluster_id():
    return uuid.uuid4().hex[:21] + "A"


def fetch_jars(pom=POM):
    """Return the folder of Kafka's jars, or another `pom`'s, which Maven fills on first use."""
    jars = CACHE / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:8]}"
    CACHE.mkdir(exist_ok=True)
    with pom.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in several processes.
        if not jars.exists():
            _download_jars(pom).rename(jars)
    return jars


def _download_jars(pom):
    maven = find_program("mvn", "Kafka's jars need Maven and Java 17; run `make tools`")
    folder = Path(tempfile.mkdtemp(dir=CACHE))
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
    done = subprocess.run([maven, "-q", "-B", "-f", pom, *goal], capture_output=True, text=True)
    if done.returncode:
        raise MissingProgram(f"Maven could not fetch Kafka's jars: {done.stdout[-500:]}")
    return folder


class KafkaServer(KafkaClients, Process):
    """One KRaft node with a listener for each security protocol. `address` is the plain one.

    It is a cluster by itself, unless given the `cluster_id` and `voters` (controllers' addresses by
    node id) of one to join.
    """

    def __init__(
        self, folder, port=None, *, node_id=1, cluster_id=None, voters=None, more=UNREPLICATED
    ):
        super().__init__(folder)
        self.addresses = {protocol: f"127.0.0.1:{free_port()}" for protocol in PROTOCOLS}
        self.address = self.addresses["PLAINTEXT"] = f"127.0.0.1:{port or free_port()}"
        self.node_id, self.more_properties = node_id, more
        self.cluster_id = cluster_id or new_cluster_id()
        self.voters = voters or {node_id: f"127.0.0.1:{free_port()}"}
        self.heap = "384m" if voters else "768m"
        self._starts = 0

    def start(self):
        self.launch()
        self.wait_until_started()
        self.wait_for(self._has_coordinator, "Kafka's group coordinator")

    def launch(self):
        java = [
            find_program("java", "Kafka needs Java 17; run `make tools`"),
            *(f"-Xmx{self.heap}", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            f"-Djava.security.auth.login.config={self.folder}/jaas.conf",
            *("-cp", fetch_jars() / "*"),
        ]
        properties = self.folder / "server.properties"
        is_new = not properties.exists()
        properties.write_text(self._properties())
        if is_new:
            self._format(java, properties)
        self._starts = self.log.count("Kafka Server started")
        self.spawn([*java, "kafka.Kafka", properties])

    def wait_until_started(self):
        self.wait_for(
            lambda: self.log.count("Kafka Server started") > self._starts, "Kafka to start"
        )

    def kill(self):
        self.close_clients()
        super().kill()

    def second_broker(self, folder):
        """A broker that joins this one's cluster when it is started."""
        return KafkaServer(folder, node_id=2, cluster_id=self.cluster_id, voters=self.voters)

    def _properties(self):
        controller = self.voters.get(self.node_id)
        return PROPERTIES.format(
            folder=self.folder,
            node_id=self.node_id,
            roles="broker,controller" if controller else "broker",
            voters=",".join(f"{node_id}@{at}" for node_id, at in self.voters.items()),
            controller_listener=f",CONTROLLER://{controller}" if controller else "",
            listeners=",".join(f"{name}://{at}" for name, at in self.addresses.items()),
            protocols=",".join(f"{name}:{name}" for name in PROTOCOLS),
            username=USERNAME,
            oauth=OAUTH,
            more=self.more_properties,
        )

    def _format(self, java, properties):
        self.certificate = make_certificate(self.folder)
        keystore = self.certificate.key_file.read_text() + self.certificate.cert_file.read_text()
        (self.folder / "keystore.pem").write_text(keystore)
        (self.folder / "jaas.conf").write_text(JAAS)
        tool = ["kafka.tools.StorageTool", "format", "-t", self.cluster_id]
        for bits in (256, 512):
            tool += ["--add-scram", f"SCRAM-SHA-{bits}=[name={USERNAME},password={PASSWORD}]"]
        self.spawn([*java, *tool, "-c", properties])
        if self.child.wait():
            raise RuntimeError(f"Kafka's storage could not be formatted:\n{self.log}")
