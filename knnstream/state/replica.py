"""A model that follows a journal. Events reach the model from the journal only, in its order."""

from __future__ import annotations

import itertools
import logging
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from knnstream.errors import StateMissing
from knnstream.events import Erasure, Event, Learn, Observe
from knnstream.results import Category, Placement
from knnstream.settings import ModelSettings
from knnstream.state.journal import (
    Checkpoint,
    Entry,
    Journal,
    Mark,
    Marks,
    Position,
    PositionLost,
    Reply,
    ScratchJournal,
)
from knnstream.state.text_memory import superseded_ids

if TYPE_CHECKING:
    from knnstream.model.model import Model

log = logging.getLogger("knnstream")

# A bulk import is cut into entries that neither block the store nor stall a follower.
ENTRY_EVENTS = 1000
ENTRY_CHARS = 500_000

# Given the store's marks, returns the events to append and the marks to move.
Draft = Callable[[Marks], tuple[list[Event], Marks]]


class Replica:
    """Loads a journal's model and keeps it current.

    `model` is another object after a reload, so do not hold on to it. With `reseed`, a store
    that comes back empty is filled again from this replica. `needs_rebuild` says that the store's
    snapshot, as this replica loaded it, has no index for this version and the present settings.
    """

    def __init__(self, journal: Journal, *, reseed: bool = False) -> None:
        self.journal = journal
        self.lag = 0  # entries that the last exchange found waiting
        self.reloads = 0
        self.saved: int | None = None  # the sequence number of the store's snapshot
        self.unsaved_events = self.unsaved_chars = 0
        self.last_erasure = 0  # the sequence number of the last forget or delete
        self.journal_seconds = 0.0
        self._reseed = reseed
        self._writer = secrets.token_hex(8)
        self._entry_numbers = itertools.count()
        self._births: list[Category] = []
        self._epoch = ""
        self._origins: dict[str, int] = {}
        self._own_settings: Mapping[str, Any] = {}
        self._load()
        self.catch_up()

    @classmethod
    def scratch(cls, model: Model) -> Self:
        """A replica that changes `model` and stores nothing."""
        return cls(ScratchJournal(model))

    def _load(self) -> None:
        self._start_from(*self.journal.load())

    def _start_from(self, model: Model, checkpoint: Checkpoint) -> None:
        self.model = model
        model.answer_with(self._own_settings)
        self.needs_rebuild = not model.engine_fits
        self.position: Position = checkpoint.position
        self.marks: Marks = checkpoint.marks
        self.unsaved_events = self.unsaved_chars = self.last_erasure = 0

    def continue_from(self, other: Replica) -> None:
        """Take over the model of another replica of this journal, which is of no further use."""
        other.catch_up()
        self._start_from(other.model, other.checkpoint())
        self.needs_rebuild, self.saved = other.needs_rebuild, other.saved
        self.unsaved_events, self.unsaved_chars = other.unsaved_events, other.unsaved_chars
        self.last_erasure = other.last_erasure
        self.reloads += 1

    def answer_with(self, own_settings: Mapping[str, Any]) -> None:
        """Let these answer settings win over the stored ones, in this replica alone."""
        self._own_settings = own_settings
        self.model.answer_with(own_settings)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.position, self.marks)

    def catch_up(self) -> None:
        """Apply whatever others have appended."""
        while True:
            if reply := self._exchange(None):
                self._follow(reply, reply.entries)
                if self.position.sequence == reply.head:
                    return

    def append(self, events: Sequence[Event]) -> None:
        """Journal and apply events that come from no partition: curation or a bulk import."""
        for part in _cut(events):
            self.journal.drop_recent(set(superseded_ids(self.model, part)))
            self._append_entry(part)

    def configure(self, settings: ModelSettings) -> bool:
        """Make these the settings of every replica. Returns whether anything changed."""
        event = self.model.configure(settings)
        if event:
            self.append([event])
        return event is not None

    def resume(self, positions: Mapping[str, int]) -> dict[str, int]:
        """Catch up, and return the partitions that must be read again from an earlier offset.

        `positions` holds the next offset to be read. It becomes the mark where there is none.
        """
        self._move_marks(
            lambda marks: {
                key: self.first_mark(key, at) for key, at in positions.items() if key not in marks
            }
        )
        if not positions.keys() <= self.marks.keys():  # some turned out to be dropped or lost
            return self.resume(positions)
        read = {key: self.marks[key].observed for key in positions}
        return {key: offset for key, offset in read.items() if offset < positions[key]}

    def first_mark(self, partition: str, offset: int) -> Mark:
        """Where a partition without a mark starts. Remembered, as that write can be lost too."""
        origin = self._origins.setdefault(partition, offset)
        return Mark(origin, origin)

    def skip_to(self, offsets: Mapping[str, int]) -> None:
        """Move marks forward over records that will never be read, such as expired ones."""
        self._move_marks(
            lambda marks: {
                key: Mark(*(max(at, mark) for mark in marks.get(key, (at, at))))
                for key, at in offsets.items()
            }
        )

    @contextmanager
    def appending(self, draft: Draft) -> Iterator[None]:
        """Append an entry and catch up to just before it. The caller then applies its events.

        The entry is drafted again whenever the store's marks turn out to differ from ours.
        """
        while True:
            entry = Entry(f"{self._writer}-{next(self._entry_numbers)}", *draft(self.marks))
            if (reply := self._exchange(entry)) is None:
                self.catch_up()
            elif reply.accepted:
                break
            else:
                self._follow(reply, reply.entries)
        ids = [other.id for other in reply.entries]
        own = ids.index(entry.id) if entry.events else len(ids)
        self._follow(reply, reply.entries[:own])
        if entry.events:
            with self._passing(entry):
                yield
            self._follow(reply, reply.entries[own + 1 :])
        else:
            yield

    def apply(self, events: Sequence[Event]) -> list[Placement]:
        """Apply events of an entry that this replica wrote, and note the births they cause."""
        placements = self.model.apply(events)
        self._births += [placement.born for placement in placements if placement.born]
        return placements

    def take_births(self) -> list[Category]:
        """The categories born of this replica's own entries since the last call."""
        births, self._births = self._births, []
        return births

    def _move_marks(self, moves: Callable[[Marks], Marks]) -> None:
        with self.appending(lambda marks: ([], moves(marks))):
            pass

    def _append_entry(self, events: list[Event]) -> None:
        with self.appending(lambda _: (events, {})):
            self.apply(events)

    def _exchange(self, entry: Entry | None) -> Reply | None:
        """One round trip. Returns None if the state had to be reloaded or reseeded instead."""
        started = time.monotonic()
        try:
            try:
                reply = self.journal.exchange(self.position, entry, self.marks)
            except PositionLost:
                log.warning("the journal was trimmed, replaced or lost writes: reloading the state")
                self._load()
                self.reloads += 1
                return None
        except StateMissing:
            if not self._reseed:
                raise
            log.warning("the store is empty: filling it again from this replica")
            self.journal.seed(self.model, self.checkpoint())
            return None
        self.journal_seconds += time.monotonic() - started
        written = bool(entry and entry.events and reply.accepted)
        self.lag = reply.head - self.position.sequence - written
        if reply.epoch != self._epoch:
            self._epoch, self._origins = reply.epoch, {}
        if reply.saved != self.saved:
            self.saved, self.unsaved_events, self.unsaved_chars = reply.saved, 0, 0
        return reply

    def _follow(self, reply: Reply, entries: list[Entry]) -> None:
        for entry in entries:
            ours = entry.id.startswith(self._writer)  # its reply was lost
            with self._passing(entry):
                (self if ours else self.model).apply(entry.events)
        if self.position.sequence == reply.head:
            self.marks = reply.marks

    @contextmanager
    def _passing(self, entry: Entry) -> Iterator[None]:
        """Half an entry matches no position, so an interruption in here forces a reload."""
        self.position = Position(self.position.sequence, "interrupted")
        yield
        self.position = Position(self.position.sequence + 1, entry.id)
        self.marks = self.marks | entry.marks
        self.needs_rebuild |= not self.model.engine_fits
        self.unsaved_events += len(entry.events)
        self.unsaved_chars += sum(map(_chars, entry.events))
        # A writer that had not seen a forget yet may have journalled the text again.
        if any(isinstance(each, Erasure) or self.model.is_late_copy(each) for each in entry.events):
            self.last_erasure = self.position.sequence


def _chars(event: Event) -> int:
    return len(event.text) + len(event.title) if isinstance(event, Learn | Observe) else 0


def _cut(events: Sequence[Event]) -> Iterator[list[Event]]:
    part: list[Event] = []
    chars = 0
    for event in events:
        part.append(event)
        chars += _chars(event)
        if len(part) == ENTRY_EVENTS or chars >= ENTRY_CHARS:
            yield part
            part, chars = [], 0
    if part:
        yield part
