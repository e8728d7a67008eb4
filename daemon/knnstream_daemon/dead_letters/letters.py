"""Reads a dead letter back into the record that it was made from."""

from typing import Any, NamedTuple

from knnstream_daemon.kafka.producing.records import HEADER_PREFIX, TRUNCATED, row_of, row_record

Place = tuple[str, int, int, int | None]  # topic, partition, offset and row


class Letter(NamedTuple):
    source: Any  # a consumed record
    reason: str
    is_truncated: bool
    is_dated: bool  # if not, `source` has the later timestamp of the dead letter itself


def place_of(record: Any) -> Place:
    return record.topic, record.partition, record.offset, row_of(record)


def read_letter(record: Any) -> Letter | None:
    """None for a record that knnstream did not write."""
    notes = {
        name.removeprefix(HEADER_PREFIX): (content or b"").decode(errors="replace")
        for name, content in record.headers
        if name.startswith(HEADER_PREFIX)
    }
    try:
        source = record._replace(
            topic=notes["topic"],
            partition=int(notes["partition"]),
            offset=int(notes["offset"]),
            timestamp=int(notes.get("timestamp", record.timestamp)),
        )
        if "row" in notes:
            source = row_record(source, source.value, int(notes["row"]))
        return Letter(source, notes["reason"], TRUNCATED in record.headers, "timestamp" in notes)
    except (KeyError, ValueError):
        return None


def order_in_partition(record: Any) -> tuple[int, int]:
    return record.offset, row_of(record) or 0


def precedes(first: Any, second: Any) -> bool:
    """Whether one record was sent before another. Within a partition the offsets tell."""
    if (first.topic, first.partition) == (second.topic, second.partition):
        return order_in_partition(first) < order_in_partition(second)
    return bool(first.timestamp < second.timestamp)
