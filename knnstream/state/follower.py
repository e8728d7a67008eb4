"""A model that follows a journal. Events reach the model from the journal only, in its order."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from knnstream.errors import StateMissing
from knnstream.events import Erasure, Event, Learn, Observe, Refit, Vectors
from knnstream.state.journal import Checkpoint, Entry, Journal, Marks, Position, PositionLost, Reply

if TYPE_CHECKING:
    from knnstream.model.model import Model

log = logging.getLogger("knnstream")


class Follower:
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
        self.journal_seconds = 0.0
        self.refitted_at = -math.inf  # when any replica's last `Refit` was applied here
        self._reseed = reseed
        self._own_settings: Mapping[str, Any] = {}
        self._load()
        self.catch_up()

    def _load(self) -> None:
        self._start_from(*self.journal.load())

    def _start_from(self, model: Model, checkpoint: Checkpoint) -> None:
        self.model = model
        model.answer_with(self._own_settings)
        self.needs_rebuild = not model.engine_fits
        self.position: Position = checkpoint.position
        self.marks: Marks = checkpoint.marks
        self.unsaved_events = self.unsaved_chars = self.last_erasure = 0

    def continue_from(self, other: Follower) -> None:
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
        if reply.saved != self.saved:
            self.saved, self.unsaved_events, self.unsaved_chars = reply.saved, 0, 0
        return reply

    def _follow(self, reply: Reply, entries: list[Entry]) -> None:
        for entry in entries:
            with self._passing(entry):
                self._apply_entry(entry)
        if self.position.sequence == reply.head:
            self.marks = reply.marks

    def _apply_entry(self, entry: Entry) -> None:
        self.model.apply(entry.events)

    @contextmanager
    def _passing(self, entry: Entry) -> Iterator[None]:
        """Half an entry matches no position, so an interruption in here forces a reload."""
        self.position = Position(self.position.sequence, "interrupted")
        yield
        self.position = Position(self.position.sequence + 1, entry.id)
        self.marks = self.marks | entry.marks
        self.needs_rebuild |= not self.model.engine_fits
        self.unsaved_events += len(entry.events)
        self.unsaved_chars += sum(map(event_chars, entry.events))
        if entry.events == [Refit()]:
            self.refitted_at = time.monotonic()
            if self.model.is_fitted:
                log.info("the fit has caught up with the latest changes")
        # A writer that had not seen a forget yet may have journalled the text again.
        if any(isinstance(each, Erasure) or self.model.is_late_copy(each) for each in entry.events):
            self.last_erasure = self.position.sequence


def event_chars(event: Event) -> int:
    if isinstance(event, Vectors):
        return sum(len(vector) for _, vector in event.by_id.values())
    return len(event.text) + len(event.title) if isinstance(event, Learn | Observe) else 0
