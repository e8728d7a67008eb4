"""A small value in the store that any process reads and changes, outside the journal."""

import secrets
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import msgpack

from knnstream_daemon.stores.interface import Tables, Versioned

Value = TypeVar("Value")


class SharedRecord(Generic[Value]):
    """Until the first change it holds `empty`. Values are shared, so never change one in place."""

    def __init__(self, tables: Tables, name: str, type: type[Value], empty: Value) -> None:
        self._tables = tables
        self._name = name
        self._decoder = msgpack.Decoder(type)
        self._empty = empty
        self._known = ("", empty)  # The version that was last read, and its value.

    def read(self) -> Value:
        return self._read()[1]

    def change(self, changed: Callable[[Value], Value]) -> Value:
        """Store and return what `changed` makes of it, trying again if another process wrote."""
        while True:
            version, old = self._read()
            if (new := changed(old)) == old:
                return old
            record = Versioned(secrets.token_hex(8), msgpack.encode(new))
            if self._tables.write(self._name, record, replaces=version):
                self._known = (record.version, new)
                return new

    def _read(self) -> tuple[str, Value]:
        known = self._known
        version, body = self._tables.read(self._name, known[0])
        if version != known[0]:
            self._known = known = (version, self._decoder.decode(body) if body else self._empty)
        return known
