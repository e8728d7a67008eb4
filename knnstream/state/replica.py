"""One process's copy of a model, kept current by following the journal and appending to it.

Events reach the model from the journal only, in its order.
"""

from __future__ import annotations

import itertools
import logging
import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from knnstream.errors import StateMissing
from knnstream.events import (
    Erasure,
    Event,
    Learn,
    Observe,
    Refit,
    Teaching,
    TermVectors,
    Undo,
    Vectors,
)
from knnstream.model.pauses import is_shared, pause
from knnstream.results import Category, Placement
from knnstream.settings import ModelSettings
from knnstream.state.journal import (
    Checkpoint,
    Journal,
    JournalEntry,
    Mark,
    Marks,
    Position,
    PositionLost,
    Reply,
    ScratchJournal,
)
from knnstream.state.text_memory import TextMemory, superseded_ids

if TYPE_CHECKING:
    from knnstream.model.model import Model

log = logging.getLogger("knnstream")

# A bulk import is cut into entries that neither block the store nor stall a follower.
ENTRY_EVENTS = 1000
ENTRY_CHARS = 500_000
_EVENTS_BETWEEN_PAUSES = 25

# Given the store's marks, returns the events to append and the marks to move.
EntryDraft = Callable[[Marks], tuple[list[Event], Marks]]


class Replica:
    """Writes events to the journal before it applies them, so that all replicas see one order.

    `model` is another object after a reload, so do not hold on to it. With `reseed`, a store
    that comes back empty is filled again from this replica. `needs_rebuild` says that the store's
    snapshot, as this replica loaded it, has no index for this version and the present settings.
    """

    def __init__(self, journal: Journal, *, reseed: bool = False) -> None:
        self.journal = journal
        self.lag = 0  # entries that the last exchange found waiting
        self.reloads = 0
        self.saved: int | None = None  # the sequence number of the store's snapshot
        self.journal_seconds = 0.0
        self.refitted_at = -math.inf  # when any replica's last `Refit` was applied here
        self.undone_at = -math.inf  # and its last `Undo`
        self._reseed = reseed
        self._own_settings: Mapping[str, Any] = {}
        self._writer = secrets.token_hex(8)  # The ids of this replica's entries begin with it.
        self._entry_numbers = itertools.count()
        self._births: list[Category] = []
        self._epoch = ""
        self._first_offsets: dict[str, int] = {}
        self._start_from(*journal.load())
        self.catch_up()

    @classmethod
    def scratch(cls, model: Model, memory: TextMemory | None = None) -> Self:
        """A replica that changes `model` and stores nothing."""
        return cls(ScratchJournal(model, memory))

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
            self._append_entry(self.model.with_vectors(part))
            self.encode_missing(_example_ids(part))

    def encode_missing(self, ids: Iterable[str] | None = None) -> None:
        """Journal vectors for those of these examples, or of all, that have none.

        One that was just taught has none if the encoder changed meanwhile.
        """
        for event in self.model.missing_vectors(ids):
            self._append_entry([event])

    def refit(self, rest: float = 0.0) -> bool:
        """Journal a slice of the fitting that is due. Return whether there was any to do.

        It waits its turn if any replica has done one in the last `rest` seconds.
        """
        if not self.model.is_fitted:
            self.catch_up()
        if self.model.is_fitted:
            return False
        if time.monotonic() - self.refitted_at >= rest:
            self._append_entry([Refit()])
        return True

    def renew(self, vectors: TermVectors) -> None:
        """Journal new term vectors, unless another replica was quicker."""
        self.catch_up()
        if vectors.generation > self.model.traffic.generation:
            self._append_entry([self.model.without_forgotten(vectors)])

    def place(self) -> None:
        """Journal the placings that are due in splits."""
        for work in self.model.assignings():
            for event in work():
                self._append_entry([event])

    def configure(self, settings: ModelSettings) -> bool:
        """Make these the settings of every replica. Returns whether anything changed.

        Examples that lack a vector get one. Until nearly all have, answers come from the words.
        """
        event = self.model.configure(settings)
        if event:
            self.append([event])
        self.encode_missing()
        return event is not None

    def resume(self, positions: Mapping[str, int]) -> dict[str, int]:
        """Catch up, and return the partitions that must be read again from an earlier offset.

        `positions` holds the next offset to be read. It becomes the mark where there is none.
        """
        self.move_marks(
            lambda marks: {
                key: self.first_mark(key, at) for key, at in positions.items() if key not in marks
            }
        )
        if not positions.keys() <= self.marks.keys():  # some turned out to be dropped or lost
            return self.resume(positions)
        read = {key: self.marks[key].observed for key in positions}
        return {key: offset for key, offset in read.items() if offset < positions[key]}

    def first_mark(self, partition: str, offset: int) -> Mark:
        """Where a partition without a mark starts. It is kept, in case the store loses it."""
        first = self._first_offsets.setdefault(partition, offset)
        return Mark(first, first)

    def skip_to(self, offsets: Mapping[str, int]) -> None:
        """Move marks forward over records that will never be read, such as expired ones."""
        self.move_marks(
            lambda marks: {
                key: Mark(*(max(at, mark) for mark in marks.get(key, (at, at))))
                for key, at in offsets.items()
            }
        )

    @contextmanager
    def appending(self, draft: EntryDraft) -> Iterator[None]:
        """Append an entry and catch up to just before it. The caller then applies its events.

        The entry is drafted again whenever the store's marks turn out to differ from ours.
        """
        while True:
            entry = JournalEntry(f"{self._writer}-{next(self._entry_numbers)}", *draft(self.marks))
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
            with self._applying(entry):
                yield
            self._follow(reply, reply.entries[own + 1 :])
        else:
            yield

    def apply(self, events: Sequence[Event]) -> list[Placement]:
        """Apply events of an entry that this replica wrote, and note the births they cause."""
        placements = _apply_with_pauses(self.model, events)
        self._births += [placement.born for placement in placements if placement.born]
        return placements

    def take_births(self) -> list[Category]:
        """The categories born of this replica's own entries since the last call."""
        births, self._births = self._births, []
        return births

    def move_marks(self, moves: Callable[[Marks], Marks]) -> None:
        """`moves` is given the store's marks, and returns those to change."""
        with self.appending(lambda marks: ([], moves(marks))):
            pass

    def _append_entry(self, events: list[Event]) -> None:
        with self.appending(lambda _: (events, {})):
            self.apply(events)

    def _exchange(self, entry: JournalEntry | None) -> Reply | None:
        """One round trip. Returns None if the state had to be reloaded or reseeded instead."""
        started = time.monotonic()
        try:
            try:
                reply = self.journal.exchange(self.position, entry, self.marks)
            except PositionLost:
                log.warning("the journal was trimmed, replaced or lost writes: reloading the state")
                self._start_from(*self.journal.load())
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
        if reply.saved != self.saved:
            self.saved, self.unsaved_events, self.unsaved_chars = reply.saved, 0, 0
        if reply.epoch != self._epoch:
            self._epoch, self._first_offsets = reply.epoch, {}
        return reply

    def _follow(self, reply: Reply, entries: list[JournalEntry]) -> None:
        for entry in entries:
            with self._applying(entry):
                if entry.id.startswith(self._writer):  # The reply to its append was lost.
                    self.apply(entry.events)
                else:
                    _apply_with_pauses(self.model, entry.events)
        if self.position.sequence == reply.head:
            self.marks = reply.marks

    @contextmanager
    def _applying(self, entry: JournalEntry) -> Iterator[None]:
        """Wraps the applying of an entry. If that is interrupted, the next exchange reloads."""
        self.position = Position(self.position.sequence, "interrupted")
        yield
        self.position = Position(self.position.sequence + 1, entry.id)
        self.marks = self.marks | entry.marks
        self.needs_rebuild |= not self.model.engine_fits
        self.unsaved_events += len(entry.events)
        self.unsaved_chars += sum(map(_event_chars, entry.events))
        if entry.events == [Refit()]:
            self.refitted_at = time.monotonic()
            if self.model.is_fitted:
                log.info("the fit has caught up with the latest changes")
        elif entry.events and isinstance(entry.events[0], Undo):
            self.undone_at = time.monotonic()
        # A writer that had not seen a forget yet may have journalled the text again.
        if any(isinstance(each, Erasure) or self.model.is_late_copy(each) for each in entry.events):
            self.last_erasure = self.position.sequence


def _event_chars(event: Event) -> int:
    if isinstance(event, TermVectors):
        return sum(len(each.terms) + len(each.position) for each in event.messages.values())
    if isinstance(event, Vectors):
        return sum(len(vector) for _, vector in event.by_id.values())
    return len(event.text) + len(event.title) if isinstance(event, Learn | Observe) else 0


def _apply_with_pauses(model: Model, events: Sequence[Event]) -> list[Placement]:
    if not is_shared():
        return model.apply(events)
    placements = model.apply(events[:_EVENTS_BETWEEN_PAUSES])
    for start in range(_EVENTS_BETWEEN_PAUSES, len(events), _EVENTS_BETWEEN_PAUSES):
        with pause():
            part = events[start : start + _EVENTS_BETWEEN_PAUSES]
        placements += model.apply(part)
    return placements


def _example_ids(events: Sequence[Event]) -> Iterator[str]:
    for event in events:
        if isinstance(event, Teaching):
            yield event.id
        elif isinstance(event, Undo):
            yield from event.ids


def _cut(events: Sequence[Event]) -> Iterator[list[Event]]:
    part: list[Event] = []
    chars = 0
    for event in events:
        part.append(event)
        chars += _event_chars(event)
        if len(part) == ENTRY_EVENTS or chars >= ENTRY_CHARS:
            yield part
            part, chars = [], 0
    if part:
        yield part
