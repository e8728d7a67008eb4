"""Small named records that a store keeps beside its journal."""

from typing import NamedTuple, Protocol


class Record(NamedTuple):
    version: str  # Empty if there is no record.
    body: bytes


class RecordTable(Protocol):
    """Each method is one atomic step, and may be repeated after a lost reply."""

    def read(self, name: str, known: str) -> Record:
        """The body may be left out if the version is the `known` one."""

    def write(self, name: str, record: Record, replaces: str | None) -> bool:
        """Write it, unless `replaces` is given and is not the present version."""


class ScratchRecords:
    """For a command that changes nothing: it reads the `stored` ones, and writes to memory."""

    def __init__(self, stored: RecordTable | None = None) -> None:
        self._stored = stored
        self._written: dict[str, Record] = {}

    def read(self, name: str, known: str) -> Record:
        if self._stored is None or name in self._written:
            return self._written.get(name, Record("", b""))
        return self._stored.read(name, known)

    def write(self, name: str, record: Record, replaces: str | None) -> bool:
        self._written[name] = record
        return True
