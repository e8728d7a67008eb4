"""The daemon's membership of its consumer group: where to read, and what to commit."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from kafka import AsyncConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from knnstream.replica import Replica
from knnstream_daemon.config import Config
from knnstream_daemon.kafka.clients import KafkaUnavailable, connect_consumer, kafka_errors
from knnstream_daemon.kafka.monitor import ClusterMonitor
from knnstream_daemon.kafka.progress import PartitionProgress
from knnstream_daemon.kafka.start_offsets import TOPIC_ID, place

log = logging.getLogger("knnstream")

POLL_MS = 100
BRIEF_WAIT_MS = 3000
JOIN_SECONDS = 90


class PartitionBatch(NamedTuple):
    """A partition's part of a batch. Offsets from `start` to `end` need not all hold a record."""

    progress: PartitionProgress
    start: int
    end: int
    records: list[Any]


class GroupConsumer(AsyncConsumerRebalanceListener):  # type: ignore[misc]
    """`finish` is called before partitions are given up, to get the last acknowledgements in."""

    def __init__(
        self, config: Config, monitor: ClusterMonitor, replica: Replica, finish: Callable[[], None]
    ) -> None:
        self.assigned: dict[TopicPartition, PartitionProgress] = {}
        self._kafka = config.kafka
        self._batch_size = config.daemon.batch_size
        self._monitor = monitor
        self._replica = replica
        self._finish = finish
        self._consumer: KafkaConsumer = None
        self._cursors: dict[str, PartitionProgress] = {}
        self._joined = False
        self._placed = False
        self._last_joined = 0.0

    @property
    def is_settled(self) -> bool:
        """Whether it is in the group, and has redone all that a failure interrupted."""
        return self._placed and all(c.acknowledged >= c.owed for c in self.assigned.values())

    def lags(self) -> dict[tuple[str, int], int]:
        ends = self._monitor.ends
        return {p: max(0, ends[p] - c.acknowledged) for p, c in self.assigned.items() if p in ends}

    def read(self) -> list[PartitionBatch]:
        """Return the next batch, or nothing after a short wait."""
        if self._consumer is None:
            self._connect()
        if self._joined:
            self._last_joined = time.monotonic()
        elif time.monotonic() - self._last_joined > JOIN_SECONDS:
            raise KafkaUnavailable(f"cannot join group {self._kafka.group_id}")
        with kafka_errors("read from Kafka"):
            if self._joined and not self._placed:
                self._place()
            polled = self._poll()
            if not self._placed:
                return []
            if polled:
                return [self._slice(p, found[-1].offset + 1, found) for p, found in polled.items()]
            # Transaction markers and aborted records move a position without being returned.
            positions = {p: self._consumer.position(p, timeout_ms=0) for p in self.assigned}
        return [self._slice(p, at, []) for p, at in positions.items() if at > self.assigned[p].read]

    def verify(self) -> None:
        """Catch up with the journal, and go back if it lost writes or a topic was replaced."""
        self._monitor.check()
        assigned = self.assigned if self._placed else {}
        behind = self._replica.resume({cursor.key: cursor.read for cursor in assigned.values()})
        ids = self._monitor.topic_ids
        if behind or any(ids[p.topic] != cursor.topic_id for p, cursor in assigned.items()):
            self.rewind()

    def rewind(self) -> None:
        """Read again whatever has not been acknowledged."""
        self._placed = False
        for cursor in self.assigned.values():
            cursor.owed = max(cursor.owed, cursor.read)

    def commit(self) -> Any:
        """Step 6, without waiting. After a failure the next call commits the same offsets."""
        if offsets := self._uncommitted():
            with kafka_errors("commit offsets"):
                return self._consumer.commit_async(offsets, partial(_note_commit, self.assigned))
        return None

    def leave(self) -> None:
        """Commit if possible, and hand the partitions to other replicas. `read` joins again."""
        if self._consumer is None:
            return
        try:
            offsets = self._uncommitted()
            self._consumer.commit(offsets, BRIEF_WAIT_MS)
            _note_commit(self.assigned, offsets, None)
        except KafkaError as error:
            log.warning("the last offsets were not committed", extra={"cause": str(error)})
        self._joined = self._placed = False
        with suppress(KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=BRIEF_WAIT_MS)
        self._consumer = None

    # The client calls these three on its own thread, while ours waits in `poll` or `close`.

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._joined, self._placed, self.assigned = True, False, {}
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # any position will do until it is placed

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        if self._joined:
            self._finish()
            with suppress(KafkaError, KafkaUnavailable):
                if committing := self.commit():
                    await committing
        await self.on_partitions_lost(revoked)

    async def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self._joined = self._placed = False
        # kafka-python 3.0 drops a rejoin that new metadata began, if `poll` times out during it.
        self._consumer._coordinator.request_rejoin()

    def _connect(self) -> None:
        kafka = self._kafka
        # With no reset policy the client reports a vanished offset instead of jumping.
        self._consumer = connect_consumer(kafka, group_id=kafka.group_id, auto_offset_reset="none")
        self._last_joined = time.monotonic()
        self._consumer.subscribe(kafka.topics.consumed, listener=self)
        # Any question loads the topics' metadata, without which the first assignment is empty.
        with suppress(KafkaError):
            firsts = [TopicPartition(topic, 0) for topic in kafka.topics.consumed]
            self._consumer.beginning_offsets(firsts, BRIEF_WAIT_MS)

    def _poll(self) -> dict[TopicPartition, list[Any]]:
        try:
            return dict(self._consumer.poll(POLL_MS, self._batch_size))
        except OffsetOutOfRangeError:
            self.rewind()
            return {}
        except UnicodeDecodeError:
            raise KafkaUnavailable("a record has a header whose name is not UTF-8") from None

    def _place(self) -> None:
        self._finish()
        ids = self._monitor.refresh_topic_ids()
        assigned = {}
        for partition in sorted(self._consumer.assignment()):
            key = f"{ids[partition.topic]}:{partition.partition}"
            assigned[partition] = self._cursors.setdefault(
                key, PartitionProgress(ids[partition.topic], key)
            )
        self.assigned = self._monitor.partitions = assigned
        place(self._consumer, assigned, self._replica, self._kafka)
        self._placed = True
        offsets = {f"{p.topic}:{p.partition}": cursor.read for p, cursor in assigned.items()}
        log.info("reading", extra={"offsets": offsets})

    def _slice(self, partition: TopicPartition, end: int, records: list[Any]) -> PartitionBatch:
        cursor = self.assigned[partition]
        start, cursor.read = cursor.read, end
        return PartitionBatch(cursor, start, end, records)

    def _uncommitted(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return {
            partition: OffsetAndMetadata(cursor.acknowledged, TOPIC_ID + cursor.topic_id, -1)
            for partition, cursor in self.assigned.items()
            if self._joined and cursor.acknowledged != cursor.committed
        }


def _note_commit(
    cursors: Mapping[TopicPartition, PartitionProgress],
    offsets: Mapping[TopicPartition, OffsetAndMetadata],
    outcome: object,
) -> None:
    if not isinstance(outcome, Exception):
        for partition, committed in offsets.items():
            cursors[partition].committed = committed.offset
