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
