"""Change streams: what the inserts, updates and deletes of a table tag, teach or forget.

Debezium gives one row a record, in `before` and `after` or flattened to the row. Canal gives the
rows of one statement in `data`, and their earlier values in `old`. Each is read into a `RowChange`.

`RowParser` looks at nothing but that, so a record that is read again gives the same messages. What
the change leaves out, and whether it is news, is decided later: see `knnstream/pipeline/plan.py`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from knnstream.events import FIRST, Forget, Learn, Relabel
from knnstream.messages.codecs.decoder import shape_advice, unwrap, with_advice
from knnstream.messages.fields import FieldNames, find, listed, starts_in, with_side_fields
from knnstream.messages.message import MAX_ROWS, BadMessage, Message, TableRow, withdrawal
from knnstream.messages.origins import now
from knnstream.messages.parser import Parser, decode_record, id_in_key, is_marked, read_id, text_of
from knnstream.messages.values import as_written, list_names
from knnstream.settings import ModelSettings

Envelope = Literal["debezium", "flattened", "canal"]
ChangeKind = Literal["insert", "update", "delete"]
Columns = dict[str, Any]
TableFilter = Callable[[str], bool]  # Given a table's name, says whether its changes are read.

# What Debezium writes for a large value that an update left alone, and the log therefore omits.
UNAVAILABLE = "__debezium_unavailable_value"

NEW_KEY_HEADER, OLD_KEY_HEADER = "__debezium.newkey", "__debezium.oldkey"
DELETED = "__deleted"  # the column that ExtractNewRecordState adds in its rewrite mode

_MONGODB_ID = re.compile(r'\{\s*"\$\w+"\s*:.*\}|".*"')

_CANAL_KINDS: dict[str, ChangeKind] = {
    "INSERT": "insert",
    "INIT": "insert",  # a row of a first full load
    "UPDATE": "update",
    "DELETE": "delete",
}

# The zero value of a number, a UUID or a composite id; of a time; of a Base64 decimal; of JSON.
_ZERO = re.compile(r"[-0:.]*|1970-01-01T00:00:00[.0]*Z|AA==|\{\}")


class RowChange(Struct, gc=False):
    """`row` is the row as it is now, or as much as is known of one that was deleted.

    `before` is the whole row before an update, or None if the database does not tell.
    `key_columns` names the primary key. Where it is None, `key` is the record's, or the reason why
    that cannot be read. A change of key is a delete with `new_key` and an insert that `is_rekeyed`.
    """

    kind: ChangeKind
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


def read_flattened(row: Columns | None, key: Any, topic: str) -> RowChange:
    """Such a record does not say whether its row is new, and only its topic names the table."""
    kind: ChangeKind = "delete" if row is None or row.get(DELETED) in ("true", True) else "update"
    return RowChange(kind, row or {}, key=key, table=topic, is_tombstone=row is None)


def read_debezium(record: Columns | None, key: Any, is_read: TableFilter) -> RowChange | None:
    """None for a record that is about no row that is read. Raises BadMessage."""
    if isinstance(key, dict) and len(key) == 1 and _MONGODB_ID.fullmatch(str(key.get("id"))):
        key = _plain(decode_record(f'{{"id":{key["id"]}}}'))
    if record is None:
        return RowChange("delete", {}, key=key, is_tombstone=True)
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
            return RowChange("delete", before or {}, key=key, table=table)
        case "c" | "r" | "u" if after is None:
            raise BadMessage("not_change", "the change has no 'after'")
        case "c" | "r" if after is not None:  # "r" is a row that a snapshot has read
            return RowChange("insert", after, key=key, table=table)
        case "u" if after is not None:
            is_whole = before is not None and before.keys() >= after.keys()
            # Protobuf and MongoDB leave out a column that has become null.
            removed = [*(before or ()), *(find(event, "updateDescription.removedFields") or ())]
            after = after | {name: None for name in removed if name not in after}
            return RowChange("update", after, before if is_whole else None, key=key, table=table)
    raise BadMessage("not_change", f"'op' is {str(event['op'])[:20]!r}, not c, r, u, d, t or m")


def write_debezium(change: RowChange, table: str | None) -> Columns:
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


def read_canal(record: Columns) -> RowChange:
    """The change in a record of one row. Raises BadMessage."""
    (row,), (old,) = record["data"], record["old"] or [None]
    if not isinstance(row, dict):
        raise BadMessage("not_change", "an item of 'data' is not a row")
    kind, names = _CANAL_KINDS[record["type"].upper()], record.get("pkNames")
    before = row | old if kind == "update" and old and isinstance(old, dict) else None
    return RowChange(kind, row, before, tuple(map(str, names)) if isinstance(names, list) else ())


def write_canal(change: RowChange, table: str | None) -> dict[str, Any]:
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


class RowParser:
    """With `teaches` false the label's column is ignored. A delete forgets all the same.

    The row is read once more for each further question, as if that column were its only label.
    """

    def __init__(
        self,
        fields: FieldNames,
        model: ModelSettings,
        copy: tuple[str, ...],
        id_from_key: bool,
        teaches: bool,
        question: str = FIRST,
    ) -> None:
        self._parser = Parser(fields, model, "on" if teaches else "off", copy)
        self._fields, self._side_fields = fields, model.fields
        self._id_from_key = id_from_key
        self._texts = (*listed(fields.title), *listed(fields.text))
        own = (question,) if question else (fields.label, fields.labels)
        self._labels = own if teaches else ()
        self._all_labels = (fields.label, fields.labels, *model.questions)
        self._others = {
            name: RowParser(fields, model, (), id_from_key, teaches, name)
            for name in (model.questions if teaches and not question else ())
        }

    def parse(self, change: RowChange, fallback_id: str) -> Iterator[Message]:
        """Raises BadMessage."""
        yield from self._messages(change, fallback_id)
        for name, parser in self._others.items():
            for message in parser.parse(change, fallback_id):
                assert message.table_row
                message.document, message.table_row.question = None, name
                yield message

    def _messages(self, change: RowChange, fallback_id: str) -> Iterator[Message]:
        """None, one, or two messages if the row's id or key has changed. Raises BadMessage."""
        row, before = change.row, change.before
        id, key = self._names(change, row, change.key)
        if change.kind == "delete":
            yield from self._of_delete(change, id, key)
            return
        state = TableRow(id or fallback_id, key, titles=len(listed(self._fields.title)))
        if not starts_in(row, listed(self._fields.text)):
            if change.omits_nulls and change.kind == "update":
                yield Message(None, table_row=TableRow(state.id, key, gives_label=True))
            missing = f"the row has no {self._fields.text!r} among {list_names(row)}"
            raise BadMessage("missing_text", f"{missing}: check messages.fields")
        state.columns, state.is_rekeyed = self._columns(row), change.is_rekeyed
        if self._is_marked_deleted(row):
            yield self._forget(replace(state, id=id))
            return
        # A row that has a new id, or is no longer marked as deleted, counts as inserted.
        if before is not None and (old_id := self._names(change, before, change.key)[0]) != id:
            if old_id:
                yield self._forget(TableRow(old_id))
            before = None
        elif before is not None and self._is_marked_deleted(before):
            before = None
        yield from self._of_row(state, change, before)

    def lacks_text(self, row: Columns) -> bool:
        """Whether a row that is not deleted has Debezium's placeholder in a column of the text."""
        return _is_unavailable(self._values(row, self._texts)) and not self._is_marked_deleted(row)

    def _of_delete(self, change: RowChange, id: str, key: str) -> Iterator[Message]:
        # Of a deleted row, PostgreSQL gives only the replica identity: the primary key, an index
        # or the whole row. Debezium puts fillers in the other columns, even in the record's key.
        is_whole = any(self._columns(change.row))
        lacks_key = isinstance(change.key, dict) and all(map(is_filler, change.key.values()))
        if lacks_key and is_filler(id) and not is_whole and self._has_other_values(change.row):
            raise BadMessage(
                "missing_id",
                f"a deleted row has neither {self._fields.id!r} nor its primary key: forget it by "
                "id, and set the table's REPLICA IDENTITY to DEFAULT or FULL",
            )
        is_by_index = False
        if key and find(change.row, self._fields.id) is not None:
            if is_by_index := lacks_key and not is_filler(id):
                key = ""
            elif is_filler(id) or not is_whole:
                id = ""
        if change.new_key is not None:  # Not a real delete: the example moves to the new key.
            names = self._names(change, dict.fromkeys(change.row), change.new_key)
            yield Message(None, table_row=TableRow(*names, earlier_name=key or id))
        # After a change of key whose record lacks the id, the insert that follows gives the id.
        if change.new_key is None or (id and not is_by_index):
            yield self._forget(TableRow(id, key))

    def _has_other_values(self, row: Columns) -> bool:
        """Whether any column is more than a filler. The label's is ignored: it may be a default."""
        ignored = (*self._all_labels, self._fields.forget)
        others = (value for name, value in row.items() if name not in ignored and name[:2] != "__")
        return not all(map(is_filler, others))

    def _forget(self, state: TableRow, is_news: bool = True) -> Message:
        if not state.name:
            raise BadMessage("missing_id", f"a deleted row has no {self._fields.id!r}")
        state.is_news = is_news
        return Message(None, Forget(state.id, now(), from_row=True), table_row=state)

    def _of_row(
        self, state: TableRow, change: RowChange, before: Columns | None
    ) -> Iterator[Message]:
        row = change.row
        if before is not None:
            row = {k: (before[k] or v) if _is_unavailable(v) else v for k, v in row.items()}
            state.columns = self._columns(row)
        text, labels = self._values(row, self._texts), self._values(row, self._labels)
        old_labels = self._values(before, self._labels)
        same_text = before is not None and text == self._values(before, self._texts)
        state.side_fields = with_side_fields("", row, self._side_fields)
        same_text &= state.side_fields == with_side_fields("", before or {}, self._side_fields)
        if same_text and labels == old_labels:
            return
        if change.kind == "update" and all(map(_is_blank, text)):  # erased, or never there
            is_news = before is not None and not same_text
            yield self._forget(replace(state, columns=[]), is_news)
            return
        if all(value is None for value in text):
            raise BadMessage("missing_text", f"the row's {self._fields.text!r} is null")

        lacks_labels = _is_unavailable(labels)
        message = self._read(state.id, row, self._labels if lacks_labels else ())
        if None in state.columns and isinstance(whole := message.teaching, Learn):
            message.teaching = Relabel(
                state.id, whole.labels, origin=whole.origin, answers=whole.answers
            )
        if None in state.columns or same_text:  # A correction has no result.
            message.document = None
        has_column = starts_in(row, self._labels) or (change.omits_nulls and bool(self._labels))
        state.gives_label, state.is_news = has_column and not lacks_labels, same_text
        if state.gives_label and not message.teaching and not all(map(_is_blank, old_labels)):
            message.teaching, state.is_news = withdrawal(state.id), True
        message.table_row = state
        yield message

    def _read(self, id: str, row: Columns, hidden: tuple[str, ...]) -> Message:
        """Parse the row as if it had nothing at the `hidden` paths, nor a mark of deletion."""
        hidden += (self._fields.forget, *(x for x in self._all_labels if x not in self._labels))
        blanks = {path: None for path in hidden if find(row, path) is not None}
        message = self._parser.parse_fields(row | blanks, id=id)
        message.record = row
        return message

    def _names(self, change: RowChange, row: Columns, key: Any) -> tuple[str, str]:
        """The row's id, and its primary key unless that gives the id. Either may be empty.

        The id is its column, or the primary key if the row has none that is called `id`.
        """
        path = self._fields.id
        if change.key_columns is not None:
            key = {name: row.get(name) for name in change.key_columns}
        own = None if self._id_from_key else find(row, path)
        if isinstance(key, BadMessage):
            if own is None:
                raise key
            key = None
        id = read_id(own, path, forgetting=change.kind == "delete")
        if isinstance(key, dict):
            has_id = find(key, path) is not None
        else:
            has_id = key is None or path == "id" or str(key) == id
        is_keyless = path == "id" and path not in row and not change.is_tombstone
        if not id and (has_id or is_keyless or self._id_from_key):
            id = id_in_key(key, path)
        if has_id or self._id_from_key or change.key_columns is not None:
            return id, ""
        return id, change.table + msgspec.json.encode(key).decode()

    def _columns(self, row: Columns) -> list[str | None]:
        return [_column(find(row, path), path) for path in self._texts]

    def _is_marked_deleted(self, row: Columns) -> bool:
        return is_marked(find(row, self._fields.forget), self._fields.forget)

    @staticmethod
    def _values(row: Columns | None, paths: tuple[str, ...]) -> list[Any]:
        return [find(row, path) for path in paths]


def _column(value: Any, path: str) -> str | None:
    return None if _is_unavailable(value) else text_of(value, path, may_be_number=True)


def _is_unavailable(value: Any) -> bool:
    return any(map(_is_unavailable, value)) if isinstance(value, list) else value == UNAVAILABLE


def _is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def is_filler(value: Any) -> bool:
    """Whether it is what Debezium writes for a column that it was not told: its type's zero."""
    return not value or bool(_ZERO.fullmatch(as_written(value)))
