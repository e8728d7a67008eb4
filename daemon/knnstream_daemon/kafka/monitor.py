"""Asks the brokers about the topics once a second.

A consumer is silent about an outage and about a topic that was created again: it just returns
nothing. This runs on its own thread, so that a broker that hangs cannot hold up the loop.
"""

import threading
import time
from collections.abc import Collection
from contextlib import suppress

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition

from knnstream_daemon.config import KafkaConfig
from knnstream_daemon.kafka.clients import KafkaUnavailable, kafka_errors
from knnstream_daemon.kafka.options import consumer_options
from knnstream_daemon.kafka.topics import topic_ids

INTERVAL_SECONDS = 1.0


class ClusterMonitor:
    def __init__(self, admin: KafkaAdminClient, config: KafkaConfig) -> None:
        self.partitions: Collection[TopicPartition] = ()  # those whose ends are wanted
        self.ends: dict[TopicPartition, int] = {}
        self._admin = admin
        self._names = config.topics.consumed + config.topics.produced
        self._isolation = consumer_options(config)["isolation_level"]
        self._patience = config.timeout_seconds + INTERVAL_SECONDS
        self._stopped = threading.Event()
        self._problem = ""
        self.refresh_topic_ids()
        threading.Thread(target=self._watch, name="kafka-monitor", daemon=True).start()

    def check(self) -> None:
        """Raise KafkaUnavailable if there has been no good answer for too long."""
        if time.monotonic() - self._answered_at > self._patience:
            raise KafkaUnavailable(self._problem or "Kafka does not answer")

    def refresh_topic_ids(self) -> dict[str, str]:
        self.topic_ids = topic_ids(self._admin, self._names)
        self._answered_at, self._problem = time.monotonic(), ""
        return self.topic_ids

    def close(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(INTERVAL_SECONDS):
            try:
                self.refresh_topic_ids()
                self._fetch_ends()
            except Exception as error:  # `check` reports it; this thread must live on
                self._problem = str(error)

    def _fetch_ends(self) -> None:
        wanted = dict.fromkeys(self.partitions, OffsetSpec.LATEST)
        # One partition without a leader is no reason to stop reading the others.
        with suppress(KafkaUnavailable), kafka_errors("list offsets"):
            found = self._admin.list_partition_offsets(wanted, self._isolation)
            self.ends = {partition: end.offset for partition, end in found.items()}
