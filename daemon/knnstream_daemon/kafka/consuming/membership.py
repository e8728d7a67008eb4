"""The daemon's membership of its consumer group: joining, rebalances, commits and leaving."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from kafka import AsyncConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.admin import MemberToRemove
from kafka.errors import KafkaError

from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.client_internals import request_rejoin
from knnstream_daemon.kafka.clients import (
    KafkaUnavailable,
    connect_admin,
    connect_consumer,
    kafka_errors,
)
from knnstream_daemon.kafka.consuming.progress import PartitionProgress

log = logging.getLogger("knnstream")

LOG_AGAIN_SECONDS = 30
# A committed offset's metadata says which topic of that name it belongs to.
_TOPIC_ID = "topic_id="

Assigned = Mapping[TopicPartition, PartitionProgress]
Offsets = dict[TopicPartition, OffsetAndMetadata]

BRIEF_WAIT_MS = 3000
JOIN_SECONDS = 90


def committed_topic_id(commit: OffsetAndMetadata | None) -> str | None:
    """None if there is no commit, or another program made it."""
    metadata = str(commit and commit.metadata)
    return metadata.removeprefix(_TOPIC_ID) if metadata.startswith(_TOPIC_ID) else None


class Committer:
    """A commit that fails loses nothing: the next one holds the same offsets or later ones."""

    def __init__(self) -> None:
        self._failures = 0
        self._failing_since: float | None = None
        self._logged_at = -math.inf

    def seconds_failing(self) -> float:
        """For how long every commit has failed."""
        return 0.0 if self._failing_since is None else time.monotonic() - self._failing_since

    def take_failures(self) -> int:
        """How many commits have failed since the last call."""
        failures, self._failures = self._failures, 0
        return failures

    def commit_async(self, consumer: KafkaConsumer, assigned: Assigned) -> Any:
        """Return the commit's future, or None if all is committed."""
        if offsets := _uncommitted(assigned):
            return consumer.commit_async(offsets, partial(self._note_outcome, assigned))
        self._failing_since = None
        return None

    def commit(self, consumer: KafkaConsumer, assigned: Assigned, timeout_ms: int) -> None:
        if offsets := _uncommitted(assigned):
            try:
                consumer.commit(offsets, timeout_ms)
            except KafkaError as error:
                self._failures += 1
                log.warning("the last offsets were not committed", extra={"cause": str(error)})
            else:
                self._note_outcome(assigned, offsets, None)

    def _note_outcome(self, assigned: Assigned, offsets: Offsets, outcome: object) -> None:
        if not isinstance(outcome, Exception):
            self._failing_since = None
            for partition, commit in offsets.items():
                assigned[partition].committed = commit.offset
            return
        now = time.monotonic()
        self._failures += 1
        self._failing_since = self._failing_since or now
        if now - self._logged_at >= LOG_AGAIN_SECONDS:
            self._logged_at = now
            log.warning("offsets were not committed", extra={"cause": str(outcome)})


def _uncommitted(assigned: Assigned) -> Offsets:
    return {
        partition: OffsetAndMetadata(progress.acknowledged, _TOPIC_ID + progress.topic_id, -1)
        for partition, progress in assigned.items()
        if progress.acknowledged != progress.committed
    }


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


@contextmanager
def replacing_members(config: KafkaConfig) -> Iterator[None]:
    """After the block, remove the members from before it, whom an upgrade has put out of work.

    If Kafka refuses, they still leave by themselves, but only after a pause in the results.
    """
    group, members = config.group_id, []
    with closing(connect_admin(config)) as admin:
        with _only_warning():
            members = admin.describe_groups([group])[group]["members"]
        yield
        with _only_warning():
            admin.remove_group_members(group, [MemberToRemove(m["member_id"]) for m in members])


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        log.warning("the old replicas keep their partitions for a moment: %s", error)
