"""Decides what the change of a row tags, teaches or forgets.

It looks at nothing but the change, so a record that is read again gives the same messages. What
the change leaves out, and whether it is news, is decided later: see `knnstream/pipeline/rows.py`.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from knnstream.events import Forget, Learn, Relabel
from knnstream.messages.changes.change import UNAVAILABLE, Change, Row
from knnstream.messages.fields import FieldNames
from knnstream.messages.files.mapping import list_names
from knnstream.messages.ids import id_in_key, read_id
from knnstream.messages.message import BadMessage, Message, TableRow, withdrawal
from knnstream.messages.origins import now
from knnstream.messages.parser import Parser, is_marked, joined
from knnstream.messages.paths import Several, find, listed, starts_in


class RowParser:
    """With `teaches` false the label's column is ignored. A delete forgets all the same."""

    def __init__(
        self, parser: Parser, fields: FieldNames, id_from_key: bool, teaches: bool
    ) -> None:
        self._parser = parser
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
        if before is not None and (old_id := self._names(change, before, change.key)[0]) != id:
            if old_id:
                yield self._forget(TableRow(old_id))
            before = None
        elif before is not None and self._is_marked_deleted(before):
            before = None
        yield from self._of_row(state, change, before)

    def lacks_text(self, row: Row) -> bool:
        """Whether a row that is not deleted has Debezium's placeholder in a column of the text."""
        return _is_unavailable(self._values(row, self._texts)) and not self._is_marked_deleted(row)

    def _of_delete(self, change: Change, id: str, key: str) -> Iterator[Message]:
        # Of a deleted row, PostgreSQL gives only the replica identity, which is the primary key
        # unless it was set to an index or to the whole row. The other columns hold fillers.
        is_by_index = False
        if key and find(change.row, self._fields.id) is not None:
            key_values = id_in_key(change.key, "", or_all_fields=True)
            if is_by_index := _is_filler(key_values) and not _is_filler(id):
                key = ""
            elif _is_filler(id) or not any(self._columns(change.row)):
                id = ""
        if change.new_key is not None:
            names = self._names(change, dict.fromkeys(change.row), change.new_key)
            yield Message(None, table_row=TableRow(*names, earlier_name=key or id))
        # A moved example keeps its id until the insert that follows has told the new one.
        if change.new_key is None or (id and not is_by_index):
            yield self._forget(TableRow(id, key))

    def _forget(self, state: TableRow, is_news: bool = True) -> Message:
        if not state.name:
            raise BadMessage("missing_id", f"a deleted row has no {self._fields.id!r}")
        state.is_news = is_news
        return Message(None, Forget(state.id, now(), from_row=True), table_row=state)

    def _of_row(self, state: TableRow, change: Change, before: Row | None) -> Iterator[Message]:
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

    def _read(self, id: str, row: Row, hidden: tuple[str, ...]) -> Message:
        """Parse the row as if it had nothing at the `hidden` paths, nor a mark of deletion."""
        hidden += (self._fields.forget,)
        blanks = {path: None for path in hidden if find(row, path) is not None}
        message = self._parser.parse_fields(row | blanks, id=id)
        message.record = row
        return message

    def _names(self, change: Change, row: Row, key: Any) -> tuple[str, str]:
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
            id = id_in_key(key, path, or_all_fields=True)
        if has_id or self._id_from_key or change.key_columns is not None:
            return id, ""
        return id, change.table + msgspec.json.encode(key).decode()

    def _columns(self, row: Row) -> list[str | None]:
        return [_column(find(row, path), path) for path in self._texts]

    def _is_marked_deleted(self, row: Row) -> bool:
        return is_marked(find(row, self._fields.forget), self._fields.forget)

    @staticmethod
    def _values(row: Row | None, paths: tuple[str, ...]) -> list[Any]:
        return [find(row, path) for path in paths]


def _column(value: Any, path: str) -> str | None:
    if _is_unavailable(value):
        return None
    if type(value) is str or value is None:
        return value or ""
    return joined(value if isinstance(value, Several) else Several([value]), path)


def _is_unavailable(value: Any) -> bool:
    return any(map(_is_unavailable, value)) if isinstance(value, list) else value == UNAVAILABLE


def _is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def _is_filler(id: str) -> bool:
    """Empty, zero, or a UUID of zeros."""
    return not id.strip("0-:")
