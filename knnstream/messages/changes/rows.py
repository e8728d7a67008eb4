"""Decides what the change of a row tags, teaches or forgets.

It looks at nothing but the change, so a record that is read again gives the same messages. What
the change leaves out, and whether it is news, is decided later: see `knnstream/pipeline/rows.py`.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from knnstream.events import Forget, Learn, Relabel
from knnstream.messages.changes.envelopes import UNAVAILABLE, Change, Columns
from knnstream.messages.fields import FieldNames
from knnstream.messages.files.mapping import list_names
from knnstream.messages.files.row_fields import text_of
from knnstream.messages.ids import id_in_key, read_id
from knnstream.messages.message import BadMessage, Message, TableRow, withdrawal
from knnstream.messages.numerals import as_written
from knnstream.messages.origins import now
from knnstream.messages.parser import Parser, is_marked
from knnstream.messages.paths import find, listed, starts_in

# That of a number, a UUID or a composite id; of a time; of a decimal in Base64; and of JSON.
_ZERO = re.compile(r"[-0:.]*|1970-01-01T00:00:00[.0]*Z|AA==|\{\}")


class RowParser:
    """With `teaches` false the label's column is ignored. A delete forgets all the same."""

    def __init__(
        self,
        fields: FieldNames,
        separator: str,
        copy: tuple[str, ...],
        id_from_key: bool,
        teaches: bool,
    ) -> None:
        self._parser = Parser(fields, separator, "on" if teaches else "off", copy)
        self._fields = fields
        self._id_from_key = id_from_key
        self._texts = (*listed(fields.title), *listed(fields.text))
        self._labels = (fields.label, fields.labels) if teaches else ()

    def parse(self, change: Change, fallback_id: str) -> Iterator[Message]:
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

    def _of_delete(self, change: Change, id: str, key: str) -> Iterator[Message]:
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
        """The label is left out, since the converter may have given it its column's default."""
        ignored = (self._fields.label, self._fields.labels, self._fields.forget)
        others = (value for name, value in row.items() if name not in ignored and name[:2] != "__")
        return not all(map(is_filler, others))

    def _forget(self, state: TableRow, is_news: bool = True) -> Message:
        if not state.name:
            raise BadMessage("missing_id", f"a deleted row has no {self._fields.id!r}")
        state.is_news = is_news
        return Message(None, Forget(state.id, now(), from_row=True), table_row=state)

    def _of_row(self, state: TableRow, change: Change, before: Columns | None) -> Iterator[Message]:
        row = change.row
        if before is not None:
            row = {k: (before[k] or v) if _is_unavailable(v) else v for k, v in row.items()}
            state.columns = self._columns(row)
        text, labels = self._values(row, self._texts), self._values(row, self._labels)
        old_labels = self._values(before, self._labels)
        same_text = before is not None and text == self._values(before, self._texts)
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
            message.teaching = Relabel(state.id, whole.labels, origin=whole.origin)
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
        hidden += (self._fields.forget,)
        blanks = {path: None for path in hidden if find(row, path) is not None}
        message = self._parser.parse_fields(row | blanks, id=id)
        message.record = row
        return message

    def _names(self, change: Change, row: Columns, key: Any) -> tuple[str, str]:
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
    if _is_unavailable(value):
        return None
    return "" if value is None else text_of(value, (path,))


def _is_unavailable(value: Any) -> bool:
    return any(map(_is_unavailable, value)) if isinstance(value, list) else value == UNAVAILABLE


def _is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def is_filler(value: Any) -> bool:
    """Whether it is what Debezium writes for a column that it was not told: its type's zero."""
    return not value or bool(_ZERO.fullmatch(as_written(value)))
