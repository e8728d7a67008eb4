"""Reads records by their offsets, with a client of its own that is in no group."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from knnstream_daemon.config import KafkaConfig
from knnstream_daemon.kafka.clients import KafkaUnavailable, connect_consumer, kafka_errors

_POLL_MS = 100
# Most reads want one record. A broker sends the producer's whole batch, even if that is larger.
_FETCH_BYTES = 32 * 1024


class RecordReader:
    """Connects when it is first used, and again after a failure."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._timeout_ms = int(config.timeout_seconds * 1000)
        self._consumer: KafkaConsumer = None

    def offsets(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, range]:
        """The offsets that each partition holds now."""
        with self._connected("list offsets") as consumer:
            firsts = consumer.beginning_offsets(list(partitions), self._timeout_ms)
            ends = consumer.end_offsets(list(partitions), self._timeout_ms)
        return {partition: range(firsts[partition], ends[partition]) for partition in partitions}

    def read(self, partition: TopicPartition, offsets: range, count: int = 1) -> list[Any]:
        """Up to `count` of the first records among these offsets; none if they have expired."""
        deadline = time.monotonic() + self._config.timeout_seconds
        with self._connected(f"read {partition.topic}:{partition.partition}") as consumer:
            if consumer.assignment() != {partition}:
                consumer.assign([partition])
            consumer.seek(partition, offsets.start)
            with suppress(OffsetOutOfRangeError):
                while not (records := consumer.poll(_POLL_MS, count).get(partition)):
                    # A position also passes markers, aborted records and what was compacted.
                    end = consumer.end_offsets([partition], self._timeout_ms)[partition]
                    if consumer.position(partition, self._timeout_ms) >= min(end, offsets.stop):
                        return []
                    if time.monotonic() > deadline:
                        raise KafkaError(f"no answer for offset {offsets.start}")
                return [record for record in records if record.offset in offsets]
        return []

    def close(self) -> None:
        if self._consumer is not None:
            with suppress(KafkaError):
                self._consumer.close(autocommit=False, timeout_ms=_POLL_MS)
            self._consumer = None

    @contextmanager
    def _connected(self, purpose: str) -> Iterator[KafkaConsumer]:
        if self._consumer is None:
            self._consumer = connect_consumer(
                self._config,
                auto_offset_reset="none",
                max_partition_fetch_bytes=_FETCH_BYTES,
                fetch_min_bytes=1,
                fetch_max_wait_ms=10,  # a fetch that waits holds up the next
                enable_incremental_fetch_sessions=False,
            )
        try:
            with kafka_errors(purpose):
                yield self._consumer
        except KafkaUnavailable:
            self.close()  # the brokers may come back elsewhere
            raise
