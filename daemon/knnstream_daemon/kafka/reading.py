"""Reads topics without joining a group: a stretch of them, the latest messages, or one record."""

import heapq
import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple, Self

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from knnstream.events import Document
from knnstream.messages.message import Message, is_partly_labelled
from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import Config, KafkaConfig
from knnstream_daemon.kafka.clients import (
    KafkaUnavailable,
    connect_consumer,
    kafka_errors,
)
from knnstream_daemon.kafka.parsing import RecordParser
from knnstream_daemon.kafka.topics import (
    Cluster,
    Offsets,
    mark_key,
    partition_name,
)

log = logging.getLogger("knnstream")

FOLLOWED_RECORDS = 100_000  # among which `send` looks for the partition of an id

_POLL_MS = 100
# Most reads want one record. A broker sends the producer's whole batch, even if that is larger.
_FETCH_BYTES = 32 * 1024
_SCAN_BYTES = 256 * 1024  # A scan holds one such fetch of each partition.
_ALL_FETCHED = 2**31


class RecordReader:
    """Reads records by their offsets. It connects on first use. After a failure, `close` it."""

    def __init__(self, config: KafkaConfig, fetch_bytes: int = _FETCH_BYTES) -> None:
        self._config, self._fetch_bytes = config, fetch_bytes
        self._cluster = Cluster(config)
        self._consumer: KafkaConsumer = None

    def offsets(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, range]:
        """The offsets that each partition holds now, if it has a leader that answers."""
        topics = sorted({partition.topic for partition in partitions})
        return self._cluster.held(self._cluster.describe(topics), partitions)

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
                    raise KafkaError(f"offset {offsets.start} did not come in time")
            return [record for record in records if record.offset in offsets]
        return []

    def close(self) -> None:
        self._cluster.close()
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            with suppress(KafkaError):
                consumer.close(autocommit=False, timeout_ms=_POLL_MS)

    def _seek(self, partition: TopicPartition, offset: int) -> KafkaConsumer:
        """Partitions stay assigned, and paused, so that the client keeps their metadata."""
        consumer = self._consumer = self._consumer or connect_consumer(
            self._config,
            auto_offset_reset="none",
            max_partition_fetch_bytes=self._fetch_bytes,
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


class Latest(NamedTuple):
    """The last `offsets`, shared as evenly as can be between the partitions."""

    offsets: int

    def starts(self, held: dict[TopicPartition, range]) -> Offsets:
        starts, left = {}, self.offsets
        for done, partition in enumerate(sorted(held, key=lambda each: len(held[each]))):
            share = min(len(held[partition]), left // (len(held) - done))
            starts[partition], left = held[partition].stop - share, left - share
        return starts


# An offset of each partition of the first topic, a time, the latest records, or no bound.
Bound = int | datetime | Latest | None


@dataclass
class TopicScan:
    """The committed records from `start` up to but not including `end`, merged by timestamp.

    Offsets mean nothing in the topics after the first, so where a bound is an offset those are
    read for the span of time that the first one's records cover. `on_offline` is given a sentence
    about each partition that has no leader; unless it raises, the others are read all the same.
    """

    config: KafkaConfig
    topics: Sequence[str]
    on_offline: Callable[[str], None]
    start: Bound = None
    end: Bound = None

    def __enter__(self) -> Self:
        with closing(Cluster(self.config)) as cluster:
            self.offsets = self._find_offsets(cluster)
        self._reader = RecordReader(self.config, _SCAN_BYTES)
        self._unfinished = {each for each in self.offsets if each.topic == self.topics[0]}
        # An upper bound: markers, aborted records and compaction take offsets too.
        self.size = sum(map(len, self.offsets.values()))
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def __iter__(self) -> Iterator[Any]:
        # Of records with one timestamp, the earlier topic's come first, then by partition.
        records: Iterator[Any] = heapq.merge(
            *map(self._records, self.offsets), key=lambda record: record.timestamp
        )
        if isinstance(self.start, int):
            records = dropwhile(lambda record: record.topic != self.topics[0], records)
        if isinstance(self.end, int):
            records = takewhile(lambda _: self._unfinished, records)
        return records

    def key(self, record: Any) -> str:
        """The name in the state's marks of a record's partition."""
        return mark_key(self._topic_ids[record.topic], record.partition)

    def _find_offsets(self, cluster: Cluster) -> dict[TopicPartition, range]:
        """A leader that has died is still named for some seconds, so ask until all answer."""

        def at(bound: Bound, unbounded: Offsets) -> Offsets:
            if isinstance(bound, Latest):
                return bound.starts(held)
            if isinstance(bound, datetime):
                found = cluster.offsets(metadata, held, max(round(bound.timestamp() * 1000), 0))
                return {p: held[p].stop if offset < 0 else offset for p, offset in found.items()}
            first = self.topics[0]
            return unbounded | {p: bound for p in held if bound is not None and p.topic == first}

        deadline = time.monotonic() + self.config.timeout_seconds
        while True:
            metadata = cluster.describe(self.topics)
            held = cluster.held(metadata, metadata.partitions)
            starts = at(self.start, {p: offsets.start for p, offsets in held.items()})
            ends = at(self.end, {p: offsets.stop for p, offsets in held.items()})
            online = [each for each in held if each in starts and each in ends]
            if len(online) == len(metadata.leaders) or time.monotonic() > deadline:
                break
            time.sleep(0.2)
        if not online:
            raise KafkaUnavailable(f"no partition of {', '.join(self.topics)} has a leader")
        self._topic_ids = metadata.ids
        for partition in sorted({*metadata.partitions} - {*online}):
            self.on_offline(f"{partition_name(partition)} has no leader and cannot be read")
        return {p: range(max(starts[p], held[p].start), min(ends[p], held[p].stop)) for p in online}

    def _records(self, partition: TopicPartition) -> Iterator[Any]:
        unread, name = self.offsets[partition], partition_name(partition)
        try:
            while unread and (records := self._reader.read(partition, unread, _ALL_FETCHED)):
                yield from records
                unread = range(records[-1].offset + 1, unread.stop)
        except KafkaUnavailable:
            if partition in self._reader.offsets([partition]):
                raise
            self.on_offline(f"{name} has lost its leader: nothing from {unread.start} on is read")
        if unread and unread.start not in self._reader.offsets([partition]).get(partition, unread):
            raise KafkaUnavailable(f"records of {name} expired or were lost during the reading")
        self._unfinished.discard(partition)


def read_recent(
    config: Config,
    model: ModelSettings,
    count: int,
    on_offline: Callable[[str], None] = log.warning,
) -> list[Document]:
    """The input's texts in about `count` records, oldest first, with the daemon's ids for them.

    The texts that a record in this stretch labels or forgets are left out.
    """
    documents: dict[str, list[Document]] = {}  # Two producers may number their messages alike.
    for _, message in _latest(config, config.kafka.topics.input, model, count, on_offline):
        row = message.table_row
        if row and row.question:
            continue
        if row and (message.teaching or row.earlier_name):
            documents.pop(row.earlier_name or row.name, None)
        elif message.teaching and not is_partly_labelled(message, model):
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
    latest = _latest(config, topic, config.model_settings(), FOLLOWED_RECORDS, on_offline)
    return {it.id: number for number, m in latest if (it := m.document or m.teaching)}


def _latest(
    config: Config, topic: str, model: ModelSettings, count: int, on_offline: Callable[[str], None]
) -> Iterator[tuple[int, Message]]:
    """Each message with the number of its partition. Bad records are passed over."""
    parser = RecordParser(config, lambda: model)
    with TopicScan(config.kafka, [topic], on_offline, Latest(count)) as scan:
        for record in scan:
            for _, message in parser.parse([record], scan.key(record)):
                if isinstance(message, Message):
                    yield record.partition, message
