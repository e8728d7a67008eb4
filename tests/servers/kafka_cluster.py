from pathlib import Path

from kafka.errors import KafkaError

from tests.servers.kafka_clients import KafkaClients
from tests.servers.kafka_server import KafkaServer, new_cluster_id
from tests.servers.ports import free_port
from tests.servers.process import wait_until

# The brokers' timeouts stay at Kafka's defaults, so a leader change takes as long as in production.
REPLICATED = """
default.replication.factor=3
min.insync.replicas=2
"""


class KafkaCluster(KafkaClients):
    """Three nodes that are each a broker and a controller, with every partition on all of them."""

    replication_factor = 3

    def __init__(self, folder):
        voters = {node_id: f"127.0.0.1:{free_port()}" for node_id in (1, 2, 3)}
        shared = {"cluster_id": new_cluster_id(), "voters": voters, "more": REPLICATED}
        self.brokers = {n: KafkaServer(Path(folder, str(n)), node_id=n, **shared) for n in voters}
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def wait_until_in_sync(self):
        """Wait until every broker holds every partition, so that another one may fail."""
        wait_until(self._is_in_sync, "all replicas to be in sync")

    def committed(self, group):
        """Asks again while the group's coordinator changes."""

        def ask():
            try:
                return [KafkaClients.committed(self, group)]
            except KafkaError:
                self.close_clients()  # They remember the old coordinator.

        return wait_until(ask, "the group's coordinator")[0]

    def _is_in_sync(self):
        try:
            topics = self.admin.describe_topics()
        except KafkaError:
            return False
        return all(len(p["isr_nodes"]) == 3 for topic in topics for p in topic["partitions"])

    def __enter__(self):
        try:
            for broker in self.brokers.values():
                broker.launch()
            for broker in self.brokers.values():
                broker.wait_until_started()
            wait_until(self._has_coordinator, "Kafka's group coordinator")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.close_clients()
        for broker in self.brokers.values():
            broker.kill()
