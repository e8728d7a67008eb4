"""Canal's flat messages: the rows of one statement in `data`, and their earlier values in `old`."""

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
from knnstream.messages.message import MAX_ROWS, BadMessage

_KINDS: dict[str, Kind] = {
    "INSERT": "insert",
    "INIT": "insert",  # a row of a first full load
    "UPDATE": "update",
    "DELETE": "delete",
}


def split_rows(record: Row, is_read: TableFilter) -> list[Row]:
    """For each row, the record as it would be if it held only that one. Raises BadMessage."""
    kind, rows, old = record.get("type"), record.get("data"), record.get("old")
    if not isinstance(kind, str) or not record.keys() & {"data", "isDdl"}:
        raise not_a_change(record, "canal", "it has no 'type' and 'data'")
    is_truncate = kind.upper() == "TRUNCATE"
    is_about_rows = record.get("isDdl") is not True and (kind.upper() in _KINDS or rows)
    table = table_name(record.get("database"), record.get("table"))
    if not ((is_truncate or is_about_rows) and is_read(table)):
        return []
    if is_truncate:
        raise table_truncated()
    if kind.upper() not in _KINDS:
        raise BadMessage("not_change", f"'type' is {kind[:20]!r}, not INSERT, UPDATE or DELETE")
    if not isinstance(rows, list):
        raise not_a_change(record, "canal", "'data' is not a list of rows")
    if len(rows) >= MAX_ROWS:
        raise BadMessage("too_large", f"the record has {MAX_ROWS:,} rows or more")
    # Unless there is one for each row, it cannot be told which row an item belongs to.
    olds = old if isinstance(old, list) and len(old) == len(rows) else [None] * len(rows)
    return [
        record | {"data": [row], "old": None if earlier is None else [earlier]}
        for row, earlier in zip(rows, olds, strict=True)
    ]


def read_change(record: Row) -> Change:
    """The change in a record of one row. Raises BadMessage."""
    (row,), (old,) = record["data"], record["old"] or [None]
    if not isinstance(row, dict):
        raise BadMessage("not_change", "an item of 'data' is not a row")
    kind, names = _KINDS[record["type"].upper()], record.get("pkNames")
    before = row | old if kind == "update" and old and isinstance(old, dict) else None
    return Change(kind, row, before, tuple(map(str, names)) if isinstance(names, list) else ())


def write_change(change: Change, table: str | None) -> dict[str, Any]:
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
