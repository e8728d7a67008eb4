"""The daemon's membership of its consumer group: which partitions to read, and from where."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import AsyncConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.client_internals import request_rejoin
from knnstream_daemon.kafka.clients import KafkaUnavailable, connect_consumer, kafka_errors
from knnstream_daemon.kafka.commits import Committer
from knnstream_daemon.kafka.monitor import ClusterMonitor
from knnstream_daemon.kafka.progress import PartitionProgress
from knnstream_daemon.kafka.start_offsets import StartOffsets
from knnstream_daemon.kafka.topics import partition_name

log = logging.getLogger("knnstream")

POLL_MS = 100
RETRY_MS = 20  # while records that were put back are waiting
BRIEF_WAIT_MS = 3000
JOIN_SECONDS = 90


class PartitionBatch(NamedTuple):
    """A partition's part of a batch. Offsets from `start` to `end` need not all hold a record."""

    progress: PartitionProgress
    start: int
    end: int
    records: list[Any]

    def split(self, count: int) -> tuple["PartitionBatch", "PartitionBatch"]:
        """The first `count` records, and the others, of which there must be some."""
        at = self.records[count].offset
        first = self._replace(end=at, records=self.records[:count])
        return first, self._replace(start=at, records=self.records[count:])


class GroupConsumer(AsyncConsumerRebalanceListener):  # type: ignore[misc]
    """After a rebalance or a rewind each partition is paused until its start offset is known.

    That needs its leader, so a partition without one waits while the others are read.
    `flush` is called before partitions are given up, to get the last acknowledgements in.
    """

    def __init__(
        self, config: Config, monitor: ClusterMonitor, replica: Replica, flush: Callable[[], None]
    ) -> None:
        self.commits = Committer()
        self._kafka = config.kafka
        self._batch_size = config.daemon.batch_size
        self._monitor = monitor
        self._replica = replica
        self._flush = flush
        self._start_offsets = StartOffsets(config.kafka, replica)
        self._client: KafkaConsumer = None
        self._assigned: dict[TopicPartition, PartitionProgress] = {}
        self._paused: set[TopicPartition] = set()
        self._paused_at: float | None = None  # None while a rebalance or rewind is not acted on
        self._put_back: dict[TopicPartition, list[Any]] = {}
        self._joined = self._started = False
        self._last_joined = 0.0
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
        return self._monitor.view.offline if self._joined else set()

    def lags(self) -> dict[tuple[str, int], int]:
        """The records waiting in each partition, where that is known."""
        ends = self._monitor.view.end_offsets
        return {
            p: max(0, ends[p] - at.acknowledged) for p, at in self._assigned.items() if p in ends
        }

    def read(self) -> list[PartitionBatch]:
        """Return the next batch, or nothing after a short wait."""
        if self._client is None:
            self._connect()
        if self._joined:
            self._last_joined = time.monotonic()
        elif time.monotonic() - self._last_joined > JOIN_SECONDS:
            raise KafkaUnavailable(f"cannot join group {self._kafka.group_id}")
        with kafka_errors("read from Kafka"):
            if self._joined and (self._paused or not self._started):
                self._start_paused_partitions()
            batch = self._poll()
        self._check_not_starved(batch)
        return batch

    def put_back(self, part: PartitionBatch) -> None:
        """Have the next `read` return these records again, and none that follow them."""
        partition = TopicPartition(part.records[0].topic, part.records[0].partition)
        self._put_back[partition], part.progress.read = part.records, part.start
        self._client.pause(partition)

    def verify(self) -> None:
        """Catch up with the journal, and go back if it lost writes or a topic's id changed."""
        self._monitor.check()
        reading, ids = self._reading(), self._monitor.topic_ids
        behind = self._replica.resume({at.key: at.read for at in reading.values()})
        if behind or any(ids[p.topic] not in (at.topic_id, p.topic) for p, at in reading.items()):
            self.rewind()

    def rewind(self) -> None:
        """Read again whatever has not been acknowledged."""
        self._started, self._paused_at = False, None
        for progress in self._assigned.values():
            progress.redo_until = max(progress.redo_until, progress.read)

    def commit(self) -> Any:
        """Commit what is acknowledged, without waiting. Returns the future, if there is one."""
        with kafka_errors("commit offsets"):
            return self.commits.commit_async(self._client, self._assigned) if self._joined else None

    def leave(self) -> None:
        """Commit if possible, and hand the partitions to other replicas. `read` joins again."""
        if self._client is None:
            return
        if self._joined:
            self.commits.commit(self._client, self._assigned, BRIEF_WAIT_MS)
        self._joined = self._started = False
        with suppress(KafkaError):
            self._client.close(autocommit=False, timeout_ms=BRIEF_WAIT_MS)
        self._client = None

    # The client calls these three on its own thread, while ours waits in `poll` or `close`.

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._assigned, self._started, self._paused_at = {}, False, None
        self._client.pause(*assigned)
        for partition in assigned:
            self._client.seek(partition, 0)  # any position will do while it is paused
        self._joined = True

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        if self._joined:
            self._flush()
            with suppress(KafkaError, KafkaUnavailable):
                if committing := self.commit():
                    await committing
        await self.on_partitions_lost(revoked)

    async def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self._joined = self._started = False
        request_rejoin(self._client)

    def _connect(self) -> None:
        kafka = self._kafka
        # With no reset policy the client reports a vanished offset instead of jumping.
        self._client = connect_consumer(kafka, group_id=kafka.group_id, auto_offset_reset="none")
        self._last_joined = time.monotonic()
        self._client.subscribe(kafka.topics.consumed, listener=self)
        # Any question loads the topics' metadata, without which the first assignment is empty.
        with suppress(KafkaError):
            self._client.beginning_offsets([TopicPartition(kafka.topics.input, 0)], BRIEF_WAIT_MS)

    def _reading(self) -> dict[TopicPartition, PartitionProgress]:
        return {
            p: at for p, at in self._assigned.items() if self._started and p not in self._paused
        }

    def _start_paused_partitions(self) -> None:
        assignment = self._client.assignment()
        if self._paused_at is None:
            self._flush()
            self._client.pause(*assignment)
            self._start_offsets.note_marks()
            self._put_back = {}
            self._paused, self._paused_at = set(assignment), time.monotonic()
            self._monitor.watch(assignment, self._paused)
        view = self._monitor.view
        online = self._paused & view.first_offsets.keys()
        is_complete = self._paused <= view.end_offsets.keys() | view.offline
        if view.asked_at < self._paused_at or not is_complete or (self._started and not online):
            return
        self._assigned = self._assigned | self._start_offsets.seek(self._client, online, view)
        self._client.resume(*online)
        self._paused, self._started = self._paused - online, True
        self._monitor.watch(assignment, self._paused)
        offsets = {partition_name(p): at.read for p, at in sorted(self._reading().items())}
        log.info("reading", extra={"offsets": offsets})

    def _poll(self) -> list[PartitionBatch]:
        try:
            polled = self._client.poll(RETRY_MS if self._put_back else POLL_MS, self._batch_size)
        except OffsetOutOfRangeError:
            self.rewind()
            return []
        reading = self._reading()
        again = {p: records for p, records in self._put_back.items() if p in reading}
        polled, self._put_back = again | polled, {}
        self._client.resume(*again)
        if polled:
            ends = {p: records[-1].offset + 1 for p, records in polled.items() if p in reading}
        else:  # Transaction markers and aborted records move a position without being returned.
            ends = {p: self._client.position(p, timeout_ms=0) for p in reading}
        batch = []
        for partition, end in ends.items():
            if end > (progress := reading[partition]).read:
                batch.append(
                    PartitionBatch(progress, progress.read, end, polled.get(partition, []))
                )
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
