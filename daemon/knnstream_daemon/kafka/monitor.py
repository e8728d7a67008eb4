"""Asks the brokers about the daemon's topics once a second.

A consumer says nothing about an outage, a partition without a leader or a topic that was created
again: it just returns no records. The questions are asked on a thread of their own, so that a
broker that hangs cannot hold up the loop.
"""

import threading
import time
from collections.abc import Collection
from typing import NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition

from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.clients import (
    KafkaUnavailable,
    connect_admin,
    kafka_errors,
    with_retries,
)
from knnstream_daemon.kafka.options import consumer_options
from knnstream_daemon.kafka.topics import describe_topics, list_offsets

INTERVAL_SECONDS = 1.0


class ClusterView(NamedTuple):
    """The answers to one round of questions, which began at `asked_at` on the monotonic clock."""

    asked_at: float
    topic_ids: dict[str, str]
    first_offsets: dict[TopicPartition, int]
    end_offsets: dict[TopicPartition, int]
    offline: set[TopicPartition]  # watched partitions whose leader is missing or does not answer
    missing_rights: list[str]
    partitions: list[TopicPartition]  # these two are of all the topics, watched or not
    leaderless: set[TopicPartition]


class ClusterMonitor:
    """Keeps `view` current, and says when Kafka has to be taken for unavailable."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._isolation = consumer_options(config)["isolation_level"]
        self._watched: Collection[TopicPartition] = ()
        self._unstarted: Collection[TopicPartition] = ()
        self._admin: KafkaAdminClient = None
        self._addresses: set[tuple[str, int]] = set()
        self._brokers_moved = self._closed = False
        self._wake = threading.Event()
        self._problem = ""
        self._answered_at = time.monotonic()
        self.view = ClusterView(0.0, {}, {}, {}, set(), [], [], set())
        self._refresh(retry_seconds=config.timeout_seconds)
        threading.Thread(target=self._run, name="kafka-monitor", daemon=True).start()

    @property
    def topic_ids(self) -> dict[str, str]:
        return self.view.topic_ids

    def watch(
        self, partitions: Collection[TopicPartition], unstarted: Collection[TopicPartition]
    ) -> None:
        """From now on get the end offsets of `partitions`, and the first offsets of `unstarted`."""
        self._watched, self._unstarted = set(partitions), set(unstarted)
        self._wake.set()

    def check(self) -> None:
        """Raise KafkaUnavailable if the daemon cannot work, or needs new clients to do so."""
        if time.monotonic() - self._answered_at > self._config.timeout_seconds + INTERVAL_SECONDS:
            raise KafkaUnavailable(self._problem or "Kafka does not answer")
        if self.view.missing_rights:
            raise KafkaUnavailable(f"the principal lacks {', '.join(self.view.missing_rights)}")
        if self._brokers_moved:
            self._brokers_moved = False
            raise KafkaUnavailable("all brokers have new addresses")

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _run(self) -> None:
        while not self._closed:
            try:
                self._refresh()
            except Exception as error:  # `check` reports it; this thread must live on
                self._problem = str(error)
                self._disconnect()
            self._wake.wait(INTERVAL_SECONDS)
            self._wake.clear()
        self._disconnect()

    def _refresh(self, retry_seconds: float = 0) -> None:
        if self._admin is None:
            self._connect(retry_seconds)
        admin, topics = self._admin, self._config.topics
        asked_at, watched, unstarted = time.monotonic(), self._watched, self._unstarted
        metadata = describe_topics(admin, topics.consumed + topics.produced, retry_seconds)
        self._answered_at, self._problem = time.monotonic(), ""

        ends = list_offsets(admin, self._isolation, metadata.leaders, watched, OffsetSpec.LATEST)
        online = [partition for partition in unstarted if partition in ends]
        firsts = list_offsets(admin, self._isolation, metadata.leaders, online, OffsetSpec.EARLIEST)
        needed = dict.fromkeys(topics.consumed, "Read") | dict.fromkeys(topics.produced, "Write")
        missing_rights = [
            f"{right} on topic {name}"
            for name, right in needed.items()
            if name in metadata.rights and right.upper() not in metadata.rights[name]
        ]
        # During an upgrade to Kafka 2.8, some brokers give ids and others do not yet.
        ids = {name: id for name, id in metadata.ids.items() if id != name}
        ids = metadata.ids | self.view.topic_ids | ids
        offline = set(watched) - ends.keys()
        leaderless = set(metadata.partitions) - metadata.leaders.keys()
        self.view = ClusterView(
            asked_at, ids, firsts, ends, offline, missing_rights, metadata.partitions, leaderless
        )

    def _connect(self, retry_seconds: float) -> None:
        """Only a new client goes back to the bootstrap servers, so one follows every failure."""
        self._admin = connect_admin(self._config)
        with kafka_errors("list the brokers"):
            brokers = with_retries(self._admin.describe_cluster, retry_seconds)["brokers"]
        addresses = {(b["host"], b["port"]) for b in brokers if not b.get("is_fenced")}
        before, self._addresses = self._addresses, addresses
        if before and before.isdisjoint(self._addresses):
            self._brokers_moved = True

    def _disconnect(self) -> None:
        admin, self._admin = self._admin, None
        if admin is not None:
            admin.close()
