"""One row of a record that holds many, made to stand as a record of its own."""

from typing import Any, NamedTuple


class RowRecord(NamedTuple):
    """`value` holds only this row. So a row's dead letter is small, and repeats no other row."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    headers: list[tuple[str, bytes]]
    value: bytes | None
    row: int  # its place in the record that was consumed, from 0


def row_record(record: Any, value: bytes | None, row: int) -> RowRecord:
    place = record.topic, record.partition, record.offset
    return RowRecord(*place, record.timestamp, record.key, record.headers, value, row)


def row_of(record: Any) -> int | None:
    return record.row if isinstance(record, RowRecord) else None
