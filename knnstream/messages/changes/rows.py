"""Decides what the change of a row tags, teaches or forgets.

It looks at nothing but the change, so a record that is read again gives the same messages. Whether
a label is news to the model is decided later, in `knnstream/pipeline/rows.py`.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from knnstream.events import Forget, Learn, Relabel
from knnstream.messages.changes.change import UNAVAILABLE, Change, Row
from knnstream.messages.fields import FieldNames
from knnstream.messages.files.mapping import list_names
from knnstream.messages.ids import id_in_key, read_id
from knnstream.messages.message import BadMessage, Message, withdrawal
from knnstream.messages.parser import Parser
from knnstream.messages.paths import find, listed, starts_in

# Databases have many ways to say "true", and Canal makes a string of each.
_TRUE = (True, "1", "t", "true")
_OTHER_TABLE = "check messages.fields, or name the one table to read in messages.table"

ReadKey = Callable[[], Any]  # Decodes the record's key, which most changes have no need of.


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

    def parse(self, change: Change, key: ReadKey, fallback_id: str) -> Iterator[Message]:
        """None, one, or two messages if the row's id has changed. Raises BadMessage."""
        row, before = change.row, change.before
        # A record with a list of key columns has whole rows, and may be of any table.
        if change.key_columns is not None or change.kind in ("insert", "update"):
            self._check_has_text(row)
        id = self._id(change, row, key)
        if change.kind in ("delete", "tombstone") or self._is_marked_deleted(row):
            if id:
                yield _forget(id)
            elif change.kind != "tombstone":  # A tombstone follows a delete, which has told.
                raise BadMessage("missing_id", f"a deleted row has no {self._fields.id!r}")
            return
        if before is not None and (old_id := self._id(change, before, key)) != id:
            if old_id:
                yield _forget(old_id)
            before = None
        elif before is not None and self._is_marked_deleted(before):
            before = None
        if message := self._of_row(id or fallback_id, row, before, change.kind == "update"):
            yield message

    def _of_row(self, id: str, row: Row, before: Row | None, is_update: bool) -> Message | None:
        if before is not None:
            row = {k: (before[k] or v) if _is_unavailable(v) else v for k, v in row.items()}
        text, labels = self._values(row, self._texts), self._values(row, self._labels)
        old_labels = self._values(before, self._labels)
        same_text = before is not None and text == self._values(before, self._texts)
        if same_text and labels == old_labels:
            return None
        lacks_text, lacks_labels = _is_unavailable(text), _is_unavailable(labels)
        if is_update and all(map(_is_blank, text)):  # The text was erased, or never there.
            may_be_no_news = before is None or same_text
            return replace(_forget(id), row_id=id if may_be_no_news else "")
        if all(value is None for value in text):
            raise BadMessage("missing_text", f"the row's {self._fields.text!r} is null")

        message = self._read(id, row, self._labels if lacks_labels else ())
        if isinstance(learn := message.teaching, Learn):
            # Without its text it is a label by id, and an earlier record has to give that.
            message.teaching = Relabel(id, learn.labels) if lacks_text else learn
        if lacks_text or same_text:  # A correction has no result.
            message.document = None
        if lacks_labels or not starts_in(row, self._labels):
            return message if message.document else None
        if message.teaching is None and not all(map(_is_blank, old_labels)):
            message.teaching = withdrawal(id)
        else:
            message.row_id, message.row_changed = id, same_text
        return message

    def _read(self, id: str, row: Row, hidden: tuple[str, ...]) -> Message:
        """Parse the row as if it had nothing at the `hidden` paths, nor a mark of deletion."""
        hidden += (self._fields.forget,)
        blanks = {path: None for path in hidden if find(row, path) is not None}
        message = self._parser.parse_fields(row | blanks, id=id)
        message.record = row
        return message

    def _id(self, change: Change, row: Row, read_key: ReadKey) -> str:
        """The id's column, or the primary key if the row has none that is called `id`."""
        path = self._fields.id
        if not self._id_from_key and (value := find(row, path)) is not None:
            return read_id(value, path, forgetting=change.kind == "delete")
        columns = change.key_columns
        key = read_key() if columns is None else {name: row.get(name) for name in columns}
        is_keyless = path == "id" and change.kind != "tombstone" and path not in row
        return id_in_key(key, path, or_all_fields=self._id_from_key or is_keyless)

    def _check_has_text(self, row: Row) -> None:
        if not starts_in(row, listed(self._fields.text)):
            missing = f"the row has no {self._fields.text!r} among {list_names(row)}"
            raise BadMessage("missing_text", f"{missing}: {_OTHER_TABLE}")

    def _is_marked_deleted(self, row: Row) -> bool:
        return find(row, self._fields.forget) in _TRUE

    @staticmethod
    def _values(row: Row | None, paths: tuple[str, ...]) -> list[Any]:
        return [find(row, path) for path in paths]


def _forget(id: str) -> Message:
    return Message(None, Forget(id, sent_at=time.time_ns() // 1_000_000))


def _is_unavailable(value: Any) -> bool:
    return any(map(_is_unavailable, value)) if isinstance(value, list) else value == UNAVAILABLE


def _is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())
