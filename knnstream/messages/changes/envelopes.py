"""Reads and writes what happened to one row, in the envelope of the program that reported it.

Debezium gives one row a record, in `before` and `after` or flattened to the row. Canal gives the
rows of one statement in `data`, and their earlier values in `old`.
"""

import re
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from knnstream.messages.codecs.decoder import shape_advice, unwrap, with_advice
from knnstream.messages.decoding import decode_record
from knnstream.messages.message import MAX_ROWS, BadMessage
from knnstream.messages.paths import find

Envelope = Literal["debezium", "flattened", "canal"]
Kind = Literal["insert", "update", "delete"]
Columns = dict[str, Any]
TableFilter = Callable[[str], bool]  # Given a table's name, says whether its changes are read.

# What Debezium writes for a large value that an update left alone, and the log therefore omits.
UNAVAILABLE = "__debezium_unavailable_value"

NEW_KEY_HEADER, OLD_KEY_HEADER = "__debezium.newkey", "__debezium.oldkey"
DELETED = "__deleted"  # the column that ExtractNewRecordState adds in its rewrite mode

_MONGODB_ID = re.compile(r'\{\s*"\$\w+"\s*:.*\}|".*"')

_CANAL_KINDS: dict[str, Kind] = {
    "INSERT": "insert",
    "INIT": "insert",  # a row of a first full load
    "UPDATE": "update",
    "DELETE": "delete",
}


class Change(Struct, gc=False):
    """`row` is the row as it is now, or as much as is known of one that was deleted.

    `before` is the whole row before an update, or None if the database does not tell.
    `key_columns` names the primary key. Where it is None, `key` is the record's, or the reason why
    that cannot be read. A change of key is a delete with `new_key` and an insert that `is_rekeyed`.
    """

    kind: Kind
    row: Columns
    before: Columns | None = None
    key_columns: tuple[str, ...] | None = None
    key: Any = None
    table: str = ""
    new_key: Any = None
    is_rekeyed: bool = False
    is_tombstone: bool = False
    omits_nulls: bool = False  # A column that is absent is null, and not missing from the table.


def _not_a_change(record: Columns, envelope: Envelope, detail: str) -> BadMessage:
    problem = BadMessage("not_change", f"not a {envelope.title()} change event: {detail}")
    return with_advice(problem, shape_advice(record, envelope))


def _table_truncated() -> BadMessage:
    return BadMessage(
        "table_truncated",
        "a truncate names no rows, so the examples stay: forget them by id if they should go too",
    )


def _table_name(*names: Any) -> str:
    """A table's name, after those of its database and schema. It is empty if none is given."""
    return ".".join(str(name) for name in names if name) if names[-1] else ""


def read_flattened(row: Columns | None, key: Any, topic: str) -> Change:
    """Such a record does not say whether its row is new, and only its topic names the table."""
    kind: Kind = "delete" if row is None or row.get(DELETED) in ("true", True) else "update"
    return Change(kind, row or {}, key=key, table=topic, is_tombstone=row is None)


def read_debezium(record: Columns | None, key: Any, is_read: TableFilter) -> Change | None:
    """None for a record that is about no row that is read. Raises BadMessage."""
    if isinstance(key, dict) and len(key) == 1 and _MONGODB_ID.fullmatch(str(key.get("id"))):
        key = _plain(decode_record(f'{{"id":{key["id"]}}}'))
    if record is None:
        return Change("delete", {}, key=key, is_tombstone=True)
    event = unwrap(record)
    if not isinstance(event, dict) or "op" not in event:
        if isinstance(event, dict) and _is_housekeeping(event):
            return None
        raise _not_a_change(record, "debezium", "it has no 'op'")
    source = event["source"] if isinstance(event.get("source"), dict) else {}
    name = source.get("table") or source.get("collection")
    table = _table_name(source.get("db"), source.get("schema"), name)
    before, after = _row(event, "before"), _row(event, "after")
    if event["op"] == "m" or not is_read(table):
        return None
    if source.get("collection") and isinstance(key, dict) and "id" in key:
        key = {"_id": key["id"]}  # as the document calls it
    match event["op"]:
        case "t":
            raise _table_truncated()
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


def write_debezium(change: Change, table: str | None) -> Columns:
    is_delete = change.kind == "delete"
    database, _, name = (table or "").rpartition(".")
    return {
        "before": change.row if is_delete else None,
        "after": None if is_delete else change.row,
        "source": {"db": database, "table": name},
        "op": {"insert": "c", "update": "u"}.get(change.kind, "d"),
    }


def _is_housekeeping(event: Columns) -> bool:
    """A heartbeat, a change of a table's schema, or the start or end of a transaction."""
    is_heartbeat = event.keys() == {"ts_ms"}
    return is_heartbeat or "ddl" in event or event.keys() >= {"status", "event_count"}


def _row(event: Columns, name: str) -> Any:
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


def split_canal(record: Columns, is_read: TableFilter) -> list[Columns]:
    """For each row, the record as it would be if it held only that one. Raises BadMessage."""
    kind, rows, old = record.get("type"), record.get("data"), record.get("old")
    if not isinstance(kind, str) or not record.keys() & {"data", "isDdl"}:
        raise _not_a_change(record, "canal", "it has no 'type' and 'data'")
    is_truncate = kind.upper() == "TRUNCATE"
    is_about_rows = record.get("isDdl") is not True and (kind.upper() in _CANAL_KINDS or rows)
    table = _table_name(record.get("database"), record.get("table"))
    if not ((is_truncate or is_about_rows) and is_read(table)):
        return []
    if is_truncate:
        raise _table_truncated()
    if kind.upper() not in _CANAL_KINDS:
        raise BadMessage("not_change", f"'type' is {kind[:20]!r}, not INSERT, UPDATE or DELETE")
    if not isinstance(rows, list):
        raise _not_a_change(record, "canal", "'data' is not a list of rows")
    if len(rows) >= MAX_ROWS:
        raise BadMessage("too_large", f"the record has {MAX_ROWS:,} rows or more")
    # Unless there is one for each row, it cannot be told which row an item belongs to.
    olds = old if isinstance(old, list) and len(old) == len(rows) else [None] * len(rows)
    return [
        record | {"data": [row], "old": None if earlier is None else [earlier]}
        for row, earlier in zip(rows, olds, strict=True)
    ]


def read_canal(record: Columns) -> Change:
    """The change in a record of one row. Raises BadMessage."""
    (row,), (old,) = record["data"], record["old"] or [None]
    if not isinstance(row, dict):
        raise BadMessage("not_change", "an item of 'data' is not a row")
    kind, names = _CANAL_KINDS[record["type"].upper()], record.get("pkNames")
    before = row | old if kind == "update" and old and isinstance(old, dict) else None
    return Change(kind, row, before, tuple(map(str, names)) if isinstance(names, list) else ())


def write_canal(change: Change, table: str | None) -> dict[str, Any]:
    database, _, name = (table or "").rpartition(".")
    return {
        "data": [change.row],
        "database": database,
        "isDdl": False,
        "old": None,
        "pkNames": change.key_columns,
        "table": name,
        "type": change.kind.upper(),
    }
