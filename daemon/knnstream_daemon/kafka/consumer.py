"""The daemon's end of its consumer group: joining, reading batches and committing their offsets."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from kafka import AsyncConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from knnstream.pipeline.marks import ROWS_SUFFIX
from knnstream.state.journal import Mark, Marks
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config, KafkaConfig
from knnstream_daemon.kafka.client_internals import request_rejoin
from knnstream_daemon.kafka.clients import (
    KafkaUnavailable,
    connect_consumer,
    kafka_errors,
)
from knnstream_daemon.kafka.topics import ClusterMonitor, ClusterView, mark_key, partition_name

log = logging.getLogger("knnstream")

POLL_MS = 100
RETRY_MS = 20  # while records that were put back are waiting

LOG_AGAIN_SECONDS = 30
# A committed offset's metadata says which topic of that name it belongs to.
_TOPIC_ID = "topic_id="


@dataclass(eq=False)
class PartitionProgress:
    """A partition's offsets, each that of a next record. They outlive rebalances and outages."""

    topic_id: str
    key: str  # from `mark_key`
    read: int = 0
    acknowledged: int = 0  # everything before it is journalled, and its results are delivered
    committed: int = 0
    redo_until: int = 0  # how far reading had got when a failure last sent it back
    backlog_end: int = 0  # where the partition ended when reading last started

    def restart(self, committed: int | None, fallback: int) -> None:
        """Go on from the group's offset, or from `fallback` if the group has none.

        Unless someone else has moved that offset, what was acknowledged since is not repeated.
        So a consumer that is thrown out of the group during every batch still gets on.
        """
        found = committed or 0
        if not (self.acknowledged and self.committed <= found <= self.acknowledged):
            self.acknowledged = fallback if committed is None else committed
        self.committed = found
        self.read = self.acknowledged

    def move_to(self, offset: int) -> None:
        self.read = self.acknowledged = offset


class PartitionBatch(NamedTuple):
    """A partition's part of a batch. Commits from `start` to `end` need not all hold a record."""

    progress: PartitionProgress
    start: int
    end: int
    records: list[Any]

    def split(self, offset: int) -> tuple["PartitionBatch", "PartitionBatch"]:
        """The records before this offset, and the others, of which there must be some."""
        count = sum(record.offset < offset for record in self.records)
        first = self._replace(end=offset, records=self.records[:count])
        return first, self._replace(start=offset, records=self.records[count:])


class GroupConsumer:
    """After a rebalance or a rewind each partition is paused until its start offset is known.

    That needs its leader, so a partition without one waits while the others are read.
    `flush` must wait until the results that were sent are acknowledged.
    """

    def __init__(
        self, config: Config, monitor: ClusterMonitor, replica: Replica, flush: Callable[[], None]
    ) -> None:
        self.group = Membership(config.kafka, flush, self._start_over)
        self._kafka = config.kafka
        self._monitor = monitor
        self._replica = replica
        self._flush = flush
        self._start_offsets = StartOffsets(config.kafka, replica)
        self._paused: set[TopicPartition] = set()
        self._paused_at: float | None = None  # None from a rebalance or rewind until the pause
        self._put_back: dict[TopicPartition, list[Any]] = {}
        self._started = False
        self._starved_since: float | None = None

    @property
    def is_settled(self) -> bool:
        """Whether it is in the group, and has redone all that a failure interrupted."""
        offline = self.offline()
        return self._started and all(
            progress.acknowledged >= progress.redo_until or partition in offline
            for partition, progress in self._reading().items()
        )

    def offline(self) -> set[TopicPartition]:
        """The partitions of this replica that have no leader, or one that does not answer."""
        return self._monitor.view.offline if self.group.is_joined else set()

    def lags(self) -> dict[tuple[str, int], int]:
        """The records waiting in each partition, where that is known."""
        ends, assigned = self._monitor.view.end_offsets, self.group.assigned
        return {p: max(0, ends[p] - at.acknowledged) for p, at in assigned.items() if p in ends}

    def read(self, size: int) -> list[PartitionBatch]:
        """Return the next batch of at most `size` records, or nothing after a short wait."""
        self.group.ensure_joined()
        with kafka_errors("read from Kafka"):
            if self.group.is_joined and (self._paused or not self._started):
                self._start_paused_partitions()
            batch = self._poll(size)
        self._check_not_starved(batch)
        return batch

    def put_back(self, part: PartitionBatch) -> None:
        """Have the next `read` return these records again, and none that follow them."""
        partition = TopicPartition(part.records[0].topic, part.records[0].partition)
        self._put_back[partition], part.progress.read = part.records, part.start
        self.group.client.pause(partition)

    def verify(self) -> None:
        """Catch up with the journal, and go back if it lost writes or a topic's id changed."""
        self._monitor.check()
        reading, ids = self._reading(), self._monitor.topic_ids
        behind = self._replica.resume({at.key: at.read for at in reading.values()})
        if behind or any(ids[p.topic] not in (at.topic_id, p.topic) for p, at in reading.items()):
            self.rewind()

    def rewind(self) -> None:
        """Read again whatever has not been acknowledged."""
        self._start_over()
        for progress in self.group.assigned.values():
            progress.redo_until = max(progress.redo_until, progress.read)

    def _start_over(self) -> None:
        self._started, self._paused_at = False, None

    def _reading(self) -> dict[TopicPartition, PartitionProgress]:
        started = self.group.assigned if self._started else {}
        return {p: at for p, at in started.items() if p not in self._paused}

    def _start_paused_partitions(self) -> None:
        client = self.group.client
        assignment = client.assignment()
        if self._paused_at is None:
            self._flush()
            client.pause(*assignment)
            self._start_offsets.note_marks()
            self._put_back = {}
            self._paused, self._paused_at = set(assignment), time.monotonic()
            self._monitor.watch(assignment, self._paused)
        view = self._monitor.view
        online = self._paused & view.first_offsets.keys()
        is_complete = self._paused <= view.end_offsets.keys() | view.offline
        if view.asked_at < self._paused_at or not is_complete or (self._started and not online):
            return
        self.group.assigned = self.group.assigned | self._start_offsets.seek(client, online, view)
        client.resume(*online)
        self._paused, self._started = self._paused - online, True
        self._monitor.watch(assignment, self._paused)
        offsets = {partition_name(p): at.read for p, at in sorted(self._reading().items())}
        log.info("reading", extra={"offsets": offsets})

    def _poll(self, size: int) -> list[PartitionBatch]:
        client = self.group.client
        try:
            polled = client.poll(RETRY_MS if self._put_back else POLL_MS, size)
        except OffsetOutOfRangeError:
            self.rewind()
            return []
        reading = self._reading()
        again = {p: records for p, records in self._put_back.items() if p in reading}
        polled, self._put_back = again | polled, {}
        client.resume(*again)
        if polled:
            ends = {p: records[-1].offset + 1 for p, records in polled.items() if p in reading}
        else:  # Transaction markers and aborted records move a position without being returned.
            ends = {p: client.position(p, timeout_ms=0) for p in reading}
        batch = []
        for partition, end in ends.items():
            if end > (progress := reading[partition]).read:
                records = polled.get(partition, [])
                batch.append(PartitionBatch(progress, progress.read, end, records))
                progress.read = end
        return batch

    def _check_not_starved(self, batch: list[PartitionBatch]) -> None:
        """A client that has lost track of the brokers returns nothing, and raises nothing."""
        ends, now = self._monitor.view.end_offsets, time.monotonic()
        if batch or all(ends.get(p, 0) <= at.read for p, at in self._reading().items()):
            self._starved_since = None
        elif self._starved_since is None:
            self._starved_since = now
        elif now - self._starved_since > self._kafka.timeout_seconds:
            raise KafkaUnavailable("records are waiting, but Kafka sends none")


class StartOffsets:
    """Reading starts at the earlier of the group's offset and the state's marks."""

    def __init__(self, config: KafkaConfig, replica: Replica) -> None:
        self._replica = replica
        self._timeout_ms = int(config.timeout_seconds * 1000)
        self._skips_backlog = config.consumer_options.get("auto_offset_reset") == "latest"
        self._progress: dict[str, PartitionProgress] = {}  # of every partition that was ever read
        self._marks_before_view: Marks = {}

    def note_marks(self) -> None:
        """Remember the marks. Call it before asking the brokers for the view that `seek` gets."""
        self._replica.catch_up()
        self._marks_before_view = dict(self._replica.marks)

    def seek(
        self, consumer: KafkaConsumer, partitions: Iterable[TopicPartition], view: ClusterView
    ) -> dict[TopicPartition, PartitionProgress]:
        """Move the consumer to the first record of each partition that still needs work."""
        started = {p: self._from_group_offset(consumer, p, view) for p in sorted(partitions)}
        marks = self._replica.resume({progress.key: progress.read for progress in started.values()})
        for partition, progress in started.items():
            if progress.key in marks:
                _warn(
                    "the state has not seen all that the group has read: going back "
                    "(to skip messages on purpose, run `knnstream state skip`)",
                    partition,
                    marks[progress.key],
                )
                progress.move_to(marks[progress.key])
            if progress.read < (first := view.first_offsets[partition]):
                _warn("records expired before they were read", partition, progress.read)
                self._replica.skip_to({progress.key: first})
                progress.move_to(first)
            progress.backlog_end = view.end_offsets[partition]
            progress.redo_until = min(progress.redo_until, progress.backlog_end)
            consumer.seek(partition, progress.read)
        return started

    def _from_group_offset(
        self, consumer: KafkaConsumer, partition: TopicPartition, view: ClusterView
    ) -> PartitionProgress:
        name, end = partition.topic, view.end_offsets[partition]
        commit = consumer.committed(partition, metadata=True, timeout_ms=self._timeout_ms)
        # Brokers before 2.8 give topics no id. The name then stands in, and matches any id.
        id_then, id_now = committed_topic_id(commit) or name, view.topic_ids[name]
        topic_id = id_then if id_now == name else id_now
        committed = commit.offset if commit and id_then in (name, topic_id) else None

        key = mark_key(topic_id, partition.partition)
        if committed is not None and topic_id != name:
            self._inherit_mark(mark_key(name, partition.partition), key, end)
        progress = self._progress.setdefault(key, PartitionProgress(topic_id, key))
        progress.restart(committed, end if self._skips_backlog else view.first_offsets[partition])
        if progress.read > end:
            _warn("the group's offset is past the end: going on from there", partition, end)
            progress.move_to(end)
        # Another replica may have moved the mark since `end` was asked for, so use the older one.
        if (mark := self._marks_before_view.get(key)) and mark.taught > end:
            _warn("the partition is shorter than the state remembers", partition, end)
            lowered = {key: Mark(progress.read, progress.read)}
            if key + ROWS_SUFFIX in self._marks_before_view:
                lowered[key + ROWS_SUFFIX] = Mark(0, 0)
            self._replica.move_marks(lambda marks: lowered if marks.get(key) == mark else {})
        return progress

    def _inherit_mark(self, old_key: str, new_key: str, end: int) -> None:
        """A topic that has gained an id keeps the mark that it had under its name."""

        def inherited(marks: Marks) -> Marks:
            inherits = new_key not in marks and old_key in marks and marks[old_key].taught <= end
            return {new_key: marks[old_key]} if inherits else {}

        if inherited(self._replica.marks):
            self._replica.move_marks(inherited)


def _warn(message: str, partition: TopicPartition, offset: int) -> None:
    log.warning(message, extra={**partition._asdict(), "offset": offset})


Assigned = Mapping[TopicPartition, PartitionProgress]
Commits = dict[TopicPartition, OffsetAndMetadata]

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

    def _note_outcome(self, assigned: Assigned, offsets: Commits, outcome: object) -> None:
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


def _uncommitted(assigned: Assigned) -> Commits:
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
