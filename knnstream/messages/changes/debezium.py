"""Debezium's change events: one row a record, in `before` and `after`."""

from typing import Any

from knnstream.messages.changes.change import (
    Change,
    Row,
    TableFilter,
    not_a_change,
    table_name,
    table_truncated,
)
from knnstream.messages.codecs.lookalikes import unwrap
from knnstream.messages.decoding import decode_record
from knnstream.messages.message import BadMessage


def read_change(record: Row | None, is_read: TableFilter) -> Change | None:
    """None for a record that is about no row that is read. Raises BadMessage."""
    event = unwrap(record)
    if record is None or event is None:
        return Change("tombstone", {})
    if not isinstance(event, dict) or "op" not in event:
        if isinstance(event, dict) and _is_housekeeping(event):
            return None
        raise not_a_change(record, "debezium", "it has no 'op'")
    source = event["source"] if isinstance(event.get("source"), dict) else {}
    name = source.get("table") or source.get("collection")
    table = table_name(source.get("db"), source.get("schema"), name)
    before, after = _row(event, "before"), _row(event, "after")
    if event["op"] == "m" or not is_read(table, after or before):
        return None
    match event["op"]:
        case "t":
            raise table_truncated()
        case "d":
            return Change("delete", before or {})
        case "c" | "r" | "u" if after is None:
            raise BadMessage("not_change", "the change has no 'after'")
        case "c" | "r" if after is not None:  # "r" is a row that a snapshot has read
            return Change("insert", after)
        case "u" if after is not None:
            is_whole = before is not None and before.keys() >= after.keys()
            # Protobuf and MongoDB leave out a column that has become null.
            after = after | {name: None for name in before or () if name not in after}
            return Change("update", after, before if is_whole else None)
    raise BadMessage("not_change", f"'op' is {str(event['op'])[:20]!r}, not c, r, u, d, t or m")


def write_change(change: Change, table: str | None) -> Row:
    is_delete = change.kind == "delete"
    database, _, name = (table or "").rpartition(".")
    return {
        "before": change.row if is_delete else None,
        "after": None if is_delete else change.row,
        "source": {"db": database, "table": name},
        "op": {"insert": "c", "update": "u"}.get(change.kind, "d"),
    }


def _is_housekeeping(event: Row) -> bool:
    """A heartbeat, a change of a table's schema, or the start or end of a transaction."""
    is_heartbeat = event.keys() == {"ts_ms"}
    return is_heartbeat or "ddl" in event or event.keys() >= {"status", "event_count"}


def _row(event: Row, name: str) -> Any:
    row = event.get(name)
    if isinstance(row, str):  # as from MongoDB
        return decode_record(row)
    if not isinstance(row, dict | None):
        raise BadMessage("not_change", f"{name!r} is not a row")
    return row
