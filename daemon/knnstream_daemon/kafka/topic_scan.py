"""Read what topics hold now, in the same order every time, without joining a group."""

import heapq
import time
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import dropwhile, takewhile
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from knnstream_daemon.kafka.clients import KafkaUnavailable

# An offset of each partition of the first topic, a time, or no bound.
Bound = int | datetime | None

_BUFFERED_RECORDS = 2000


class TopicScan:
    """The committed records from `start` up to but not including `end`, merged by timestamp.

    Offsets mean nothing in the topics after the first, so where a bound is an offset those are
    read for the span of time that the first one's records cover.
    """

    def __init__(
        self,
        consumer: KafkaConsumer,
        topics: Sequence[str],
        bounds: tuple[Bound, Bound],
        timeout_seconds: float,
    ) -> None:
        self._consumer = consumer
        self._topics = topics
        self._bounds = start, end = bounds
        self._timeout_seconds = timeout_seconds
        partitions = [partition for topic in topics for partition in self._partitions(topic)]
        consumer.assign(partitions)
        oldest = consumer.beginning_offsets(partitions, timeout_seconds * 1000)
        newest = consumer.end_offsets(partitions, timeout_seconds * 1000)
        starts = self._offsets(start, oldest, newest)
        self._ends = self._offsets(end, newest, newest)
        self._positions = {p: max(starts[p], oldest[p]) for p in partitions}
        self._buffers: dict[TopicPartition, deque[Any]] = {p: deque() for p in partitions}
        self._unfinished = {p for p in partitions if p.topic == topics[0]}
        for partition, position in self._positions.items():
            consumer.seek(partition, position)
        # An upper bound: markers, aborted records and compaction take offsets too.
        self.offsets = sum(max(self._ends[p] - self._positions[p], 0) for p in partitions)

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

    def _partitions(self, topic: str) -> list[TopicPartition]:
        numbers = self._consumer.partitions_for_topic(topic)
        if not numbers:
            raise KafkaUnavailable(f"topic {topic} has no partition that can be read")
        return [TopicPartition(topic, number) for number in sorted(numbers)]

    def _offsets(
        self, bound: Bound, unbounded: dict[TopicPartition, int], newest: dict[TopicPartition, int]
    ) -> dict[TopicPartition, int]:
        wanted = dict(unbounded)
        if isinstance(bound, int):
            wanted |= {p: bound for p in newest if p.topic == self._topics[0]}
        elif bound:
            times = dict.fromkeys(newest, max(bound.timestamp() * 1000, 0))
            found = self._consumer.offsets_for_times(times, self._timeout_seconds * 1000)
            wanted = {p: found[p].offset if found.get(p) else newest[p] for p in newest}
        return {partition: min(offset, newest[partition]) for partition, offset in wanted.items()}

    def _records(self, partition: TopicPartition) -> Iterator[Any]:
        buffer = self._buffers[partition]
        while buffer or self._positions[partition] < self._ends[partition]:
            if buffer:
                yield buffer.popleft()
            else:
                self._fetch(partition)
        self._unfinished.discard(partition)

    def _fetch(self, needed: TopicPartition) -> None:
        """Poll until this partition moves on. Its position also passes what is never delivered."""
        deadline = time.monotonic() + self._timeout_seconds
        before = self._positions[needed]
        while self._positions[needed] == before:
            if time.monotonic() > deadline:
                raise KafkaUnavailable(
                    f"Kafka sent nothing from {needed.topic}:{needed.partition} at offset "
                    f"{before} for {self._timeout_seconds:g} s (kafka.timeout_seconds)"
                )
            for partition, buffer in self._buffers.items():
                ended = self._positions[partition] >= self._ends[partition]
                full = ended or len(buffer) >= _BUFFERED_RECORDS
                (self._consumer.pause if full else self._consumer.resume)(partition)
            for partition, records in self._consumer.poll(100, _BUFFERED_RECORDS).items():
                end = self._ends[partition]
                self._buffers[partition].extend(record for record in records if record.offset < end)
                self._positions[partition] = records[-1].offset + 1
            self._positions[needed] = self._consumer.position(needed, 100) or before
