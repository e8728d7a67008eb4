import uuid

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from tests.servers.process import PATIENCE, wait_until


class KafkaClients:
    """What a test does with a broker or a cluster. Subclasses give `address`."""

    replication_factor = 1
    _admin = _producer = None

    def close_clients(self):
        for client in (self._admin, self._producer):
            if client is not None:
                client.close()
        self._admin = self._producer = None

    @property
    def admin(self):
        self._admin = self._admin or KafkaAdminClient(
            bootstrap_servers=self.address.split(","), request_timeout_ms=10_000
        )
        return self._admin

    @property
    def producer(self):
        self._producer = self._producer or KafkaProducer(
            bootstrap_servers=self.address.split(","),
            batch_size=65536,
            max_request_size=2**25,
            request_timeout_ms=10_000,
        )
        return self._producer

    def create_topic(self, name=None, partitions=1, **configs):
        """Create a topic and return its name. `max_message_bytes=1` sets max.message.bytes."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        settings = {key.replace("_", "."): str(value) for key, value in configs.items()}
        self.admin.create_topics(
            {
                name: {
                    "num_partitions": partitions,
                    "replication_factor": self.replication_factor,
                    "configs": settings,
                }
            },
            wait_for_metadata=True,
        )
        return name

    def send(self, topic, values, **options):
        """Produce bytes (or None), and wait until the broker has them."""
        for sent in [self.producer.send(topic, value, **options) for value in values]:
            sent.get(PATIENCE)

    def read(self, topic):
        """Return every record now in a topic that has seen no transaction."""
        consumer = KafkaConsumer(bootstrap_servers=self.address.split(","), fetch_max_wait_ms=20)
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

    def leaders(self, topic):
        """Return the id of the broker that leads each partition, or -1."""
        (described,) = self.admin.describe_topics([topic])
        return {p["partition_index"]: p["leader_id"] for p in described["partitions"]}

    def _has_coordinator(self):
        try:
            return self.committed("nobody") == {}
        except KafkaError:
            return False
