"""Reads records by their offsets, with clients of its own that are in no group."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetSpec, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.clients import connect_admin, connect_consumer, kafka_errors
from knnstream_daemon.kafka.options import consumer_options
from knnstream_daemon.kafka.topics import describe_topics, list_offsets, partition_name

_POLL_MS = 100
# Most reads want one record. A broker sends the producer's whole batch, even if that is larger.
_FETCH_BYTES = 32 * 1024


class RecordReader:
    """Connects when it is first used, and again after `close`, which must follow a failure."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._isolation = consumer_options(config)["isolation_level"]
        self._admin: KafkaAdminClient = None
        self._consumer: KafkaConsumer = None

    def offsets(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, range]:
        """The offsets that each partition holds now, if it has a leader that answers."""
        self._admin = self._admin or connect_admin(self._config)
        topics = sorted({partition.topic for partition in partitions})
        leaders = describe_topics(self._admin, topics, self._config.timeout_seconds).leaders
        firsts, ends = (
            list_offsets(self._admin, self._isolation, leaders, partitions, at)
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
