"""Decides where reading starts: at the earlier of the group's offset and the store's marks."""

import logging
from collections.abc import Mapping

from kafka import KafkaConsumer, TopicPartition

from knnstream.replica import Replica
from knnstream_daemon.config import KafkaConfig
from knnstream_daemon.kafka.progress import PartitionProgress

log = logging.getLogger("knnstream")

# A committed offset's metadata says which topic of that name it belongs to.
TOPIC_ID = "topic_id="


def place(
    consumer: KafkaConsumer,
    cursors: Mapping[TopicPartition, PartitionProgress],
    replica: Replica,
    config: KafkaConfig,
) -> None:
    """Move each cursor, and the consumer, to the first record that still needs work."""
    if not cursors:
        return
    timeout_ms = int(config.timeout_seconds * 1000)
    firsts = consumer.beginning_offsets(list(cursors), timeout_ms)
    ends = consumer.end_offsets(list(cursors), timeout_ms)
    skips_backlog = config.consumer_options.get("auto_offset_reset") == "latest"
    for partition, cursor in cursors.items():
        committed = _committed(consumer, partition, cursor.topic_id, timeout_ms)
        cursor.restart(committed, ends[partition] if skips_backlog else firsts[partition])
        if cursor.read > ends[partition]:
            _warn("the group's offset is past the end: going on from there", partition, cursor.read)
            cursor.move_to(ends[partition])

    marks = replica.resume({cursor.key: cursor.read for cursor in cursors.values()})
    for partition, cursor in cursors.items():
        if cursor.key in marks:
            _warn(
                "the state has not seen all that the group has read: going back "
                "(to skip messages on purpose, run `knnstream state skip`)",
                partition,
                marks[cursor.key],
            )
            cursor.move_to(marks[cursor.key])
        if cursor.read < firsts[partition]:
            _warn("records expired before they were read", partition, cursor.read)
            replica.skip_to({cursor.key: firsts[partition]})
            cursor.move_to(firsts[partition])
        cursor.owed = min(cursor.owed, ends[partition])
        consumer.seek(partition, cursor.read)
    consumer.resume(*cursors)


def _committed(
    consumer: KafkaConsumer, partition: TopicPartition, topic_id: str, timeout_ms: int
) -> int | None:
    found = consumer.committed(partition, metadata=True, timeout_ms=timeout_ms)
    if found is None:
        return None
    note = found.metadata or ""
    return None if note.startswith(TOPIC_ID) and note != TOPIC_ID + topic_id else int(found.offset)


def _warn(message: str, partition: TopicPartition, offset: int) -> None:
    log.warning(message, extra={**partition._asdict(), "offset": offset})
