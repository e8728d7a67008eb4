"""What a store keeps of the review queue: the texts that wait, and who was handed which.

It keeps no text from Kafka. A server reads those from the input topic again.
"""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from msgspec import Struct, msgpack
from msgspec.structs import replace

from knnstream.batches import full_batches
from knnstream.errors import TryLater
from knnstream.events import Document
from knnstream.review.pool import MAX_TRAFFIC, Kind, id_of, name_of
from knnstream.state.text_memory import room_taken
from knnstream_daemon.stores.interface import Tables, TextRow, TextTable, Versioned
from knnstream_daemon.stores.records import SharedRecord

_TABLES: dict[Kind, TextTable] = {"traffic": "waiting", "upload": "uploaded"}
_AT_ONCE = 500
_NO_LIMIT = 2**50  # An upload pushes nothing out: the queue refuses what has no room.


class Handout(Struct, frozen=True, gc=False, array_like=True):
    """A message that someone holds or has skipped."""

    token: str  # It says whose this is, names it in an action, and becomes its label's token.
    name: str  # Of the message: see `name_of`.
    key: int  # Of the message's entry in the pool.
    is_random: bool
    at: float  # When they last asked for it, or skipped it.
    is_skipped: bool = False


class Handouts(Struct, frozen=True):
    turn: int = 0  # How many there have ever been, which decides when a random pick is due.
    latest: tuple[Handout, ...] = ()


class ReviewStore:
    def __init__(self, tables: Tables, recent_texts: int) -> None:
        self.handouts = SharedRecord(tables, "handouts", Handouts, Handouts())
        self._tables = tables
        self._limits = {"traffic": min(MAX_TRAFFIC, recent_texts), "upload": _NO_LIMIT}

    def revisions(self) -> tuple[str, ...]:
        """The first differs after new traffic, and the second after an upload or an erasure."""
        return tuple(self._tables.read(f"{e}-revision", known="").version for e in _TABLES.values())

    def names(self) -> dict[str, Kind]:
        ids = self._tables.text_ids
        return {name: kind for kind, table in _TABLES.items() for name in ids(table)}

    def read(self, kind: Kind, names: Iterable[str]) -> Iterator[Document]:
        for part in full_batches(names, _AT_ONCE):
            for name, body in self._tables.read_texts(_TABLES[kind], part).items():
                yield Document(id_of(name), *msgpack.decode(body))

    def write(self, kind: Kind, documents: Collection[Document]) -> list[str]:
        """Return the names of those that were stored."""
        if not (documents and self._limits[kind]):
            return []
        rows = [
            TextRow(name_of(d), room_taken(d), msgpack.encode((d.text, d.title))) for d in documents
        ]
        for part in full_batches(rows, _AT_ONCE):
            self._tables.write_texts(_TABLES[kind], part, self._limits[kind])
        self._revise(kind)
        return [row.id for row in rows]

    def delete(self, names: Iterable[str]) -> None:
        for part in full_batches(names, _AT_ONCE):
            for table in _TABLES.values():
                self._tables.delete_texts(table, part)

    def erase(self, is_due: Callable[[str], bool]) -> None:
        """Drop the texts and the hand-outs of the messages with such a name."""

        def kept(old: Handouts) -> Handouts:
            return replace(old, latest=tuple(each for each in old.latest if not is_due(each.name)))

        self.delete(filter(is_due, self.names()))
        with suppress(TryLater):  # A full store takes no record, and erasing must make room.
            self.handouts.change(kept)
            self._revise("upload")

    def _revise(self, kind: Kind) -> None:
        revision = Versioned(secrets.token_hex(8), b"")
        self._tables.write(f"{_TABLES[kind]}-revision", revision, replaces=None)
