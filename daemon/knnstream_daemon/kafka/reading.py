"""Reads topics without joining a group: a stretch of them, the latest messages, or one record."""

import heapq
import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import dropwhile, takewhile
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetSpec, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from knnstream.events import Document
from knnstream.messages.message import Message
from knnstream_daemon.config.schema import Config, KafkaConfig
from knnstream_daemon.kafka.clients import (
    KafkaUnavailable,
    connect_admin,
    connect_consumer,
    kafka_errors,
)
from knnstream_daemon.kafka.parsing import RecordParser
from knnstream_daemon.kafka.topics import (
    TopicMetadata,
    describe_topics,
    list_offsets,
    mark_key,
    partition_name,
)

Offsets = dict[TopicPartition, int]

log = logging.getLogger("knnstream")

FOLLOWED_RECORDS = 100_000  # among which `send` looks for the partition of an id

_POLL_MS = 100
# Most reads want one record. A broker sends the producer's whole batch, even if that is larger.
_FETCH_BYTES = 32 * 1024


@dataclass(frozen=True)
class Latest:
    """Where the last `count` offsets start, shared as evenly as can be between the partitions."""

    count: int

    def starts(self, oldest: Offsets, newest: Offsets) -> Offsets:
        sizes = {each: newest[each] - oldest[each] for each in oldest.keys() & newest.keys()}
        starts, left = {}, self.count
        for done, partition in enumerate(sorted(sizes, key=sizes.__getitem__)):
            share = min(sizes[partition], left // (len(sizes) - done))
            starts[partition], left = newest[partition] - share, left - share
        return starts


# An offset of each partition of the first topic, a time, the latest records, or no bound.
Bound = int | datetime | Latest | None

_BUFFERED_RECORDS = 2000


class TopicScan(ExitStack):
    """The committed records from `start` up to but not including `end`, merged by timestamp.

    Offsets mean nothing in the topics after the first, so where a bound is an offset those are
    read for the span of time that the first one's records cover. `on_offline` is given a sentence
    about each partition that has no leader; unless it raises, the others are read all the same.
    """

    def __init__(
        self,
        config: KafkaConfig,
        topics: Sequence[str],
        bounds: tuple[Bound, Bound],
        on_offline: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._config = config
        self._topics = topics
        self._bounds = bounds
        self._on_offline = on_offline
        with ExitStack() as clients, kafka_errors(f"read {', '.join(topics)}"):
            self._admin = clients.enter_context(closing(connect_admin(config)))
            self._find_offsets()
            # Records that expire while they are being read must not be skipped unseen.
            consumer = connect_consumer(config, auto_offset_reset="none", fetch_max_wait_ms=50)
            self._consumer = clients.enter_context(closing(consumer))
            consumer.assign(list(self._positions))
            for partition, position in self._positions.items():
                consumer.seek(partition, position)
            self.push(clients.pop_all())
        self._buffers: dict[TopicPartition, deque[Any]] = {p: deque() for p in self._positions}
        self._unfinished = {p for p in self._positions if p.topic == topics[0]}
        # An upper bound: markers, aborted records and compaction take offsets too.
        self.size = sum(max(self.ends[p] - at, 0) for p, at in self._positions.items())

    def __iter__(self) -> Iterator[Any]:
        first = self._topics[0]
        start, end = self._bounds
        # Of records with one timestamp, the earlier topic's come first, then by partition.
        records: Iterator[Any] = heapq.merge(
            *map(self._records, self._buffers), key=lambda record: record.timestamp
        )
        if isinstance(start, int):
            records = dropwhile(lambda record: record.topic != first, records)
        if isinstance(end, int):
            records = takewhile(lambda _: self._unfinished, records)
        return records

    def _describe(self) -> TopicMetadata:
        return describe_topics(self._admin, self._topics, self._config.timeout_seconds)

    def _find_offsets(self) -> None:
        """A leader that has died is still named for some seconds, so ask until all answer."""
        deadline = time.monotonic() + self._config.timeout_seconds
        start, end = self._bounds
        while True:
            metadata = self._describe()
            oldest = self._list(metadata, OffsetSpec.EARLIEST)
            newest = self._list(metadata, OffsetSpec.LATEST)
            starts = self._offsets_at(start, metadata, oldest, newest)
            self.ends = self._offsets_at(end, metadata, newest, newest)
            online = oldest.keys() & starts.keys() & self.ends.keys()
            if online == metadata.leaders.keys() or time.monotonic() > deadline:
                break
            time.sleep(0.2)
        if not online:
            raise KafkaUnavailable(f"no partition of {', '.join(self._topics)} has a leader")
        self.topic_ids = metadata.ids
        self._positions = {p: max(starts[p], oldest[p]) for p in metadata.partitions if p in online}
        for partition in metadata.partitions:
            if partition not in online:
                self._on_offline(f"{partition_name(partition)} has no leader and cannot be read")

    def _list(self, metadata: TopicMetadata, at: int) -> Offsets:
        return list_offsets(self._admin, self._config, metadata.leaders, metadata.partitions, at)

    def _offsets_at(
        self, bound: Bound, metadata: TopicMetadata, unbounded: Offsets, newest: Offsets
    ) -> Offsets:
        wanted = dict(unbounded)
        if isinstance(bound, int):
            wanted |= {p: bound for p in newest if p.topic == self._topics[0]}
        elif isinstance(bound, Latest):
            wanted = bound.starts(unbounded, newest)
        elif bound:
            wanted = self._list(metadata, max(round(bound.timestamp() * 1000), 0))
        return {
            partition: offset if 0 <= (offset := wanted[partition]) < end else end
            for partition, end in newest.items()
            if partition in wanted
        }

    def _records(self, partition: TopicPartition) -> Iterator[Any]:
        buffer = self._buffers[partition]
        while buffer or self._positions[partition] < self.ends[partition]:
            if buffer:
                yield buffer.popleft()
            else:
                with kafka_errors(f"read {partition.topic}"):
                    self._fetch(partition)
        self._unfinished.discard(partition)

    def _fetch(self, needed: TopicPartition) -> None:
        """Poll until this partition's position moves, by records or by transaction markers."""
        deadline = time.monotonic() + self._config.timeout_seconds
        before = self._positions[needed]
        while self._positions[needed] == before:
            if time.monotonic() > deadline:
                self._give_up(needed)
                return
            for partition, buffer in self._buffers.items():
                ended = self._positions[partition] >= self.ends[partition]
                full = ended or len(buffer) >= _BUFFERED_RECORDS
                (self._consumer.pause if full else self._consumer.resume)(partition)
            for partition, records in self._consumer.poll(100, _BUFFERED_RECORDS).items():
                end = self.ends[partition]
                self._buffers[partition].extend(record for record in records if record.offset < end)
                self._positions[partition] = records[-1].offset + 1
            self._positions[needed] = self._consumer.position(needed, 100) or before

    def _give_up(self, partition: TopicPartition) -> None:
        name, offset = partition_name(partition), self._positions[partition]
        if partition in self._describe().leaders:
            raise KafkaUnavailable(
                f"Kafka sent nothing from {name} at offset {offset} "
                f"for {self._config.timeout_seconds:g} s (kafka.timeout_seconds)"
            )
        self._on_offline(f"{name} has lost its leader and cannot be read from offset {offset} on")
        self.ends[partition] = offset


def read_recent(
    config: Config, separator: str, count: int, on_offline: Callable[[str], None] = log.warning
) -> list[Document]:
    """The input's texts in about `count` records, oldest first, with the daemon's ids for them.

    The texts that a record in this stretch labels or forgets are left out.
    """
    documents: dict[str, list[Document]] = {}  # Two producers may number their messages alike.
    for _, message in _latest(config, config.kafka.topics.input, separator, count, on_offline):
        row = message.table_row
        if row and (message.teaching or row.earlier_name):
            documents.pop(row.earlier_name or row.name, None)
        elif message.teaching:
            documents.pop(message.teaching.id, None)
        elif message.document and row:  # A row has one text.
            documents[row.name] = [message.document]
        elif message.document:
            documents.setdefault(message.document.id, []).append(message.document)
    return [document for same_id in documents.values() for document in same_id]


def recent_partitions(
    config: Config, topic: str, on_offline: Callable[[str], None]
) -> dict[str, int]:
    """The partition of each recent id. It cannot be computed: clients hash keys differently."""
    latest = _latest(config, topic, config.model_settings().separator, FOLLOWED_RECORDS, on_offline)
    return {it.id: number for number, m in latest if (it := m.document or m.teaching)}


def _latest(
    config: Config, topic: str, separator: str, count: int, on_offline: Callable[[str], None]
) -> Iterator[tuple[int, Message]]:
    """Each message with the number of its partition. Bad records are passed over."""
    parser = RecordParser(config, lambda: separator)
    with TopicScan(config.kafka, [topic], (Latest(count), None), on_offline) as scan:
        for record in scan:
            key = mark_key(scan.topic_ids[topic], record.partition)
            for _, message in parser.parse([record], key):
                if isinstance(message, Message):
                    yield record.partition, message


class RecordReader:
    """Reads records by their offsets. It connects on first use. After a failure, `close` it."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._admin: KafkaAdminClient = None
        self._consumer: KafkaConsumer = None

    def offsets(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, range]:
        """The offsets that each partition holds now, if it has a leader that answers."""
        self._admin = self._admin or connect_admin(self._config)
        topics = sorted({partition.topic for partition in partitions})
        leaders = describe_topics(self._admin, topics, self._config.timeout_seconds).leaders
        firsts, ends = (
            list_offsets(self._admin, self._config, leaders, partitions, at)
            for at in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        return {each: range(firsts[each], ends[each]) for each in firsts.keys() & ends.keys()}

    def read(self, partition: TopicPartition, offsets: range, count: int = 1) -> list[Any]:
        """Up to `count` of the first records among these offsets; none if they have expired."""
        deadline = time.monotonic() + self._config.timeout_seconds
        with kafka_errors(f"read {partition_name(partition)}"), suppress(OffsetOutOfRangeError):
            consumer = self._seek(partition, offsets.start)
            # The first poll may only clear out an earlier fetch, and would sleep through a wait.
            polled = consumer.poll(0, count)
            while not (records := (polled or consumer.poll(_POLL_MS, count)).get(partition)):
                # A position also passes markers, aborted records and what was compacted.
                end = self.offsets([partition]).get(partition, offsets).stop
                if consumer.position(partition, timeout_ms=0) >= min(end, offsets.stop):
                    return []
                if time.monotonic() > deadline:
                    raise KafkaError(f"no answer for offset {offsets.start}")
            return [record for record in records if record.offset in offsets]
        return []

    def close(self) -> None:
        admin, consumer, self._admin, self._consumer = self._admin, self._consumer, None, None
        if admin is not None:
            admin.close()
        if consumer is not None:
            with suppress(KafkaError):
                consumer.close(autocommit=False, timeout_ms=_POLL_MS)

    def _seek(self, partition: TopicPartition, offset: int) -> KafkaConsumer:
        """Partitions stay assigned, and paused, so that the client keeps their metadata."""
        consumer = self._consumer = self._consumer or connect_consumer(
            self._config,
            auto_offset_reset="none",
            max_partition_fetch_bytes=_FETCH_BYTES,
            fetch_min_bytes=1,
            fetch_max_wait_ms=10,  # a fetch that waits holds up the next
            enable_incremental_fetch_sessions=False,
        )
        if partition not in (assigned := consumer.assignment()):
            consumer.assign([*assigned, partition])
            for other in assigned:
                consumer.seek(other, 0)  # any position will do while it is paused
        consumer.pause(*assigned)
        consumer.seek(partition, offset)
        consumer.resume(partition)
        return consumer
