"""The journal: the ordered events that a model is a function of.

A store keeps a snapshot, the entries after it, and marks that say how far each partition of the
input has been read. It offers one atomic step, `exchange`. The rules that make learning
exactly-once are built on that step in `replica.py` and `pipeline/`, once for all stores.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec import Struct

from knnstream.events import Event
from knnstream.state.text_memory import TextMemory

if TYPE_CHECKING:
    from knnstream.model.model import Model


class Position(NamedTuple):
    """An entry's place. Lost writes make sequence numbers repeat; an id is never used twice."""

    sequence: int
    id: str


class Mark(NamedTuple):
    """The first offsets of a partition whose labels, and whose novel texts, are not journalled."""

    taught: int
    observed: int


Marks = dict[str, Mark]


class JournalEntry(Struct, frozen=True):
    """Events that are appended together, and the marks that move with them."""

    id: str
    events: list[Event]
    marks: Marks


class Checkpoint(Struct, frozen=True):
    """How much of the journal and of the input a model holds. It is stored with a snapshot."""

    position: Position
    marks: Marks


class Reply(Struct, frozen=True):
    """The entries after a position, oldest first, and the store as it stood after the exchange.

    `head` is the sequence number of its last entry and `saved` that of its snapshot, which is
    None if the snapshot has gone missing. `epoch` changes whenever marks are dropped on purpose.
    A long backlog comes in several replies.
    """

    accepted: bool
    entries: list[JournalEntry]
    marks: Marks
    head: int
    saved: int | None
    epoch: str


class PositionLost(Exception):
    """The journal does not lead on from a position: it was trimmed, lost writes or was replaced."""


class Journal(Protocol):
    """Any method may raise TryLater, StateMissing or StateDamaged."""

    def load(self) -> tuple[Model, Checkpoint]:
        """Read the snapshot."""

    def exchange(self, position: Position, entry: JournalEntry | None, expected: Marks) -> Reply:
        """Append `entry` and read what follows `position`, in one atomic step.

        The entry is accepted only if the reply reaches the end of the journal, and each mark
        that it moves is as in `expected` or absent from both. One without events only moves
        marks. One that is in the journal already counts as accepted. Raises PositionLost.
        """

    def seed(self, model: Model, checkpoint: Checkpoint) -> None:
        """Make this the state, unless there is one."""

    def drop_recent(self, ids: Collection[str]) -> None:
        """Forget these ids' recent messages, which the store remembers for labels by id."""


class ScratchJournal:
    """The journal of a run without a store. It has one reader, so it keeps no entries."""

    def __init__(self, model: Model, memory: TextMemory | None = None) -> None:
        self._model = model
        self._memory = memory
        self._marks: Marks = {}

    def load(self) -> tuple[Model, Checkpoint]:
        return self._model, Checkpoint(Position(0, ""), self._marks)

    def exchange(self, position: Position, entry: JournalEntry | None, expected: Marks) -> Reply:
        if entry and entry.marks:
            self._marks = self._marks | entry.marks
        entries = [entry] if entry and entry.events else []
        head = position.sequence + len(entries)
        return Reply(entry is not None, entries, self._marks, head, saved=head, epoch="")

    def seed(self, model: Model, checkpoint: Checkpoint) -> None:
        """It is never empty."""

    def drop_recent(self, ids: Collection[str]) -> None:
        if self._memory is not None:
            self._memory.update(dict.fromkeys(ids))
