"""Debezium's change events: one row a record, in `before` and `after`, or flattened to the row."""

import re
from typing import Any

from knnstream.messages.changes.change import (
    Change,
    Kind,
    Row,
    TableFilter,
    not_a_change,
    table_name,
    table_truncated,
)
from knnstream.messages.codecs.lookalikes import unwrap
from knnstream.messages.decoding import decode_record
from knnstream.messages.message import BadMessage
from knnstream.messages.paths import find

NEW_KEY_HEADER, OLD_KEY_HEADER = "__debezium.newkey", "__debezium.oldkey"
DELETED = "__deleted"  # the column that ExtractNewRecordState adds in its rewrite mode

_MONGODB_ID = re.compile(r'\{\s*"\$\w+"\s*:.*\}|".*"')


def read_flattened(row: Row | None, key: Any, topic: str) -> Change:
    """Such a record does not say whether its row is new, and only its topic names the table."""
    kind: Kind = "delete" if row is None or row.get(DELETED) in ("true", True) else "update"
    return Change(kind, row or {}, key=key, table=topic, is_tombstone=row is None)


def read_change(record: Row | None, key: Any, is_read: TableFilter) -> Change | None:
    """None for a record that is about no row that is read. Raises BadMessage."""
    if isinstance(key, dict) and len(key) == 1 and _MONGODB_ID.fullmatch(str(key.get("id"))):
        key = _plain(decode_record(f'{{"id":{key["id"]}}}'))
    if record is None:
        return Change("delete", {}, key=key, is_tombstone=True)
    event = unwrap(record)
    if not isinstance(event, dict) or "op" not in event:
        if isinstance(event, dict) and _is_housekeeping(event):
            return None
        raise not_a_change(record, "debezium", "it has no 'op'")
    source = event["source"] if isinstance(event.get("source"), dict) else {}
    name = source.get("table") or source.get("collection")
    table = table_name(source.get("db"), source.get("schema"), name)
    before, after = _row(event, "before"), _row(event, "after")
    if event["op"] == "m" or not is_read(table):
        return None
    if source.get("collection") and isinstance(key, dict) and "id" in key:
        key = {"_id": key["id"]}  # as the document calls it
    match event["op"]:
        case "t":
            raise table_truncated()
        case "d":
            return Change("delete", before or {}, key=key, table=table)
        case "c" | "r" | "u" if after is None:
            raise BadMessage("not_change", "the change has no 'after'")
        case "c" | "r" if after is not None:  # "r" is a row that a snapshot has read
            return Change("insert", after, key=key, table=table)
        case "u" if after is not None:
            is_whole = before is not None and before.keys() >= after.keys()
            # Protobuf and MongoDB leave out a column that has become null.
            removed = [*(before or ()), *(find(event, "updateDescription.removedFields") or ())]
            after = after | {name: None for name in removed if name not in after}
            return Change("update", after, before if is_whole else None, key=key, table=table)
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
        return _plain(decode_record(row))
    if not isinstance(row, dict | None):
        raise BadMessage("not_change", f"{name!r} is not a row")
    return row


def _plain(value: Any) -> Any:
    """MongoDB's extended JSON names a value's type, as in `{"$oid": "65f0"}`. This drops it."""
    if isinstance(value, list):
        return [*map(_plain, value)]
    if not isinstance(value, dict):
        return value
    plain = {name: _plain(each) for name, each in value.items()}
    first = next(iter(plain), "")
    return plain[first] if first.startswith("$") and first != "$ref" else plain
