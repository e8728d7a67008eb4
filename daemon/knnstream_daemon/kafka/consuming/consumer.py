"""Reads batches from the partitions that the consumer group has given this daemon."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import OffsetOutOfRangeError

from knnstream.pipeline.marks import ROWS_SUFFIX
from knnstream.state.journal import Mark, Marks
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config, KafkaConfig
from knnstream_daemon.kafka.clients import KafkaUnavailable, kafka_errors
from knnstream_daemon.kafka.consuming.membership import Membership, committed_topic_id
from knnstream_daemon.kafka.consuming.progress import PartitionBatch, PartitionProgress, mark_key
from knnstream_daemon.kafka.monitor import ClusterMonitor, ClusterView
from knnstream_daemon.kafka.topics import partition_name

log = logging.getLogger("knnstream")

POLL_MS = 100
RETRY_MS = 20  # while records that were put back are waiting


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
        self._paused_at: float | None = None  # None while a rebalance or rewind is not acted on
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
        """Call it before asking for the view that `seek` will get."""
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
        # The name stands for "no id", from a broker before 2.8, and so contradicts no id.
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
        # Only an end that was asked for after the mark was read shows that records are gone.
        if (mark := self._marks_before_view.get(key)) and mark.taught > end:
            _warn("the partition is shorter than the state remembers", partition, end)
            lowered = {key: Mark(progress.read, progress.read)}
            if key + ROWS_SUFFIX in self._marks_before_view:
                lowered[key + ROWS_SUFFIX] = Mark(0, 0)
            self._move_marks(lambda marks: lowered if marks.get(key) == mark else {})
        return progress

    def _inherit_mark(self, old_key: str, new_key: str, end: int) -> None:
        """A topic that has gained an id keeps the mark that it had under its name."""

        def inherited(marks: Marks) -> Marks:
            inherits = new_key not in marks and old_key in marks and marks[old_key].taught <= end
            return {new_key: marks[old_key]} if inherits else {}

        if inherited(self._replica.marks):
            self._move_marks(inherited)

    def _move_marks(self, moves: Callable[[Marks], Marks]) -> None:
        with self._replica.appending(lambda marks: ([], moves(marks))):
            pass


def _warn(message: str, partition: TopicPartition, offset: int) -> None:
    log.warning(message, extra={**partition._asdict(), "offset": offset})
