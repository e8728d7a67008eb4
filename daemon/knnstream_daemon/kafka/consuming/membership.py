"""The daemon's membership of its consumer group: joining, rebalances, commits and leaving."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from kafka import AsyncConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.client_internals import request_rejoin
from knnstream_daemon.kafka.clients import KafkaUnavailable, connect_consumer, kafka_errors
from knnstream_daemon.kafka.consuming.commits import Committer
from knnstream_daemon.kafka.consuming.progress import PartitionProgress

BRIEF_WAIT_MS = 3000
JOIN_SECONDS = 90


class Membership(AsyncConsumerRebalanceListener):  # type: ignore[misc]
    """Calls `flush` before it gives partitions up, and `on_change` when it gains or loses any."""

    def __init__(
        self, config: KafkaConfig, flush: Callable[[], None], on_change: Callable[[], None]
    ) -> None:
        self.client: KafkaConsumer = None
        self.commits = Committer()
        self.assigned: dict[TopicPartition, PartitionProgress] = {}
        self.is_joined = False
        self._kafka = config
        self._flush = flush
        self._on_change = on_change
        self._last_joined = 0.0

    def ensure_joined(self) -> None:
        """Connect if need be. The client joins while it is polled; this raises if it cannot."""
        if self.client is None:
            self._connect()
        if self.is_joined:
            self._last_joined = time.monotonic()
        elif time.monotonic() - self._last_joined > JOIN_SECONDS:
            raise KafkaUnavailable(f"cannot join group {self._kafka.group_id}")

    def commit(self) -> Any:
        """Commit what is acknowledged, without waiting. Returns the future, if there is one."""
        with kafka_errors("commit offsets"):
            return self.commits.commit_async(self.client, self.assigned) if self.is_joined else None

    def leave(self) -> None:
        """Commit if possible, and hand the partitions to other replicas. It can join again."""
        if self.client is None:
            return
        if self.is_joined:
            self.commits.commit(self.client, self.assigned, BRIEF_WAIT_MS)
        self.is_joined = False
        self._on_change()
        with suppress(KafkaError):
            self.client.close(autocommit=False, timeout_ms=BRIEF_WAIT_MS)
        self.client = None

    # The client calls these three on its own thread, while ours waits in `poll` or `close`.

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.assigned = {}
        self._on_change()
        self.client.pause(*assigned)
        for partition in assigned:
            self.client.seek(partition, 0)  # any position will do while it is paused
        self.is_joined = True

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        if self.is_joined:
            self._flush()
            with suppress(KafkaError, KafkaUnavailable):
                if committing := self.commit():
                    await committing
        await self.on_partitions_lost(revoked)

    async def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self.is_joined = False
        self._on_change()
        request_rejoin(self.client)

    def _connect(self) -> None:
        kafka = self._kafka
        # With no reset policy the client reports a vanished offset instead of jumping.
        self.client = connect_consumer(kafka, group_id=kafka.group_id, auto_offset_reset="none")
        self._last_joined = time.monotonic()
        self.client.subscribe(kafka.topics.consumed, listener=self)
        # Any question loads the topics' metadata, without which the first assignment is empty.
        with suppress(KafkaError):
            self.client.beginning_offsets([TopicPartition(kafka.topics.input, 0)], BRIEF_WAIT_MS)
