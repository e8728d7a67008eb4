"""Keeps a change stream to one table, since the rows of two may have the same ids."""

import secrets
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct, msgpack

from knnstream.messages.fields import FieldNames
from knnstream.messages.message import BadMessage
from knnstream.messages.paths import listed, starts_in
from knnstream_daemon.stores.records import Record, RecordTable


class _Tables(Struct, frozen=True):
    """Those that a topic has been seen to hold."""

    first: str = ""  # with the text's column, while the config named none
    others: frozenset[str] = frozenset()


class TableChoice:
    """The table is the `wanted` one, or else the first that has the text's column.

    The state remembers that, so every replica makes the same choice, also after a restart.
    """

    def __init__(
        self, topic: str, wanted: str | None, fields: FieldNames, records: RecordTable
    ) -> None:
        self._name = f"tables:{topic}"
        self._wanted = wanted
        self._text = listed(fields.text)
        self._records = records
        self._tables = _Tables()

    def is_read(self, table: str, row: Any) -> bool:
        """Whether to read a change of this table. Raises BadMessage if the config has to say."""
        if not table or (self._wanted and self._is_chosen(table)):
            return True
        is_settled = self._wanted or self._tables.first
        if not (is_settled and (self._is_chosen(table) or table in self._tables.others)):
            self._note(table, has_text=isinstance(row, dict) and starts_in(row, self._text))
        if self._wanted:
            return False
        if self._is_chosen(table) or (not self._tables.first and len(self._tables.others) == 1):
            return True
        known = self._tables.first or min(self._tables.others - {table})
        raise BadMessage(
            "other_table",
            f"the topic holds the tables {known} and {table}, whose ids may clash: "
            "name the one to read in messages.table",
        )

    def is_alone(self) -> bool:
        """Whether the topic has no other table, so that a record that names none is of this one."""
        self._load()
        tables = self._tables.others | {self._tables.first} - {""}
        return all(map(self._is_chosen, tables)) if self._wanted else len(tables) < 2

    def _is_chosen(self, table: str) -> bool:
        """A wanted name may stand alone, or after those of its schema and database."""
        if self._wanted is None:
            return table == self._tables.first
        return fnmatchcase(f".{table.lower()}", f"*.{self._wanted.lower()}")

    def _note(self, table: str, has_text: bool) -> None:
        while True:
            version, before = self._load(), self._tables
            first = before.first or (table if has_text and not self._wanted else "")
            after = _Tables(first, (before.others | {table}) - {first})
            record = Record(secrets.token_hex(8), msgpack.encode(after))
            if after == before or self._records.write(self._name, record, version):
                self._tables = after
                return

    def _load(self) -> str:
        version, body = self._records.read(self._name, known="")
        self._tables = msgpack.decode(body, type=_Tables) if body else _Tables()
        return version
