"""Decides when a replica writes a snapshot, and writes it beside the work, on a thread.

The thread first reserves memory. The replica copies its model there between two batches, which is
all that it waits for. The thread then encodes, compresses and uploads the copy. It rests
between short steps, since the loop, the broker and the store may have few cores between them.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial

from knnstream.errors import KnnstreamError
from knnstream.model.saved import Memory, Rest, no_rest, reserve_memory
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.pacing import Pacer
from knnstream_daemon.operations.rebuilding import may_write_snapshot
from knnstream_daemon.stores.store import Store

log = logging.getLogger("knnstream")

RETRY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 300.0
PURGE_RETRY_SECONDS = 30.0
# Long texts would fill the store well before there are `snapshot_events` of them.
JOURNAL_CHARS = 50_000_000
# A smaller model is copied in a moment, even to fresh memory.
RESERVE_FROM_BYTES = 16_000_000
_EXAMPLES_AN_EVENT = 10  # Writing so many takes as long as applying one event at two starts.
_GROWTH = 1.05  # Room for the model to grow between reserving the memory and copying into it.


class SnapshotPolicy:
    """Keeps the journal short, and forgotten text in the store only briefly. Does no I/O."""

    def __init__(self, config: StateConfig) -> None:
        self._config = config
        self._saved: int | None = None
        self._erased_at: float | None = None  # The first erasure seen since that snapshot.
        self._retry_at = 0.0
        self._retry_seconds = RETRY_SECONDS

    def is_due(self, replica: Replica, age: float, now: float) -> bool:
        if replica.saved != self._saved:
            # Erasures that came during the upload wait their full time, or a trickle of them
            # would make each snapshot due as the last one ends.
            self._saved, self._erased_at = replica.saved, None
            self._retry_at, self._retry_seconds = 0.0, RETRY_SECONDS
        if has_unsaved_erasure(replica) and self._erased_at is None:
            self._erased_at = now
        if now < self._retry_at:
            return False
        if replica.saved is None:
            return True
        config = self._config
        return replica.position.sequence > replica.saved and (
            replica.unsaved_events >= config.snapshot_events
            or replica.unsaved_chars >= JOURNAL_CHARS
            or age >= config.snapshot_seconds
            or (
                self._erased_at is not None
                and now - self._erased_at >= config.snapshot_after_forget_seconds
            )
        )

    def note_failure(self, now: float) -> None:
        """An attempt copies the whole model, so each failure in a row doubles the wait."""
        self._retry_at = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)


class Snapshotter:
    """A failed snapshot is logged and counted, not raised: the journal still has everything."""

    def __init__(self, store: Store, replica: Replica, config: StateConfig) -> None:
        self.written = 0
        self.failed = 0
        self._store = store
        self._replica = replica
        self._patience = 2 * config.snapshot_seconds
        self._policy = SnapshotPolicy(config)
        self._purge_seconds = config.purge_seconds
        self._next_purge = 0.0
        self._thread: threading.Thread | None = None
        self._memory: Memory | None = None
        self._pacer = Pacer()
        self._not_before = 0.0
        self._written_at = time.time()
        self._timed_snapshot: tuple[int, int | None] | None = None

    def age(self) -> float:
        """Seconds since any replica wrote the store's snapshot."""
        return max(0.0, time.time() - self._written_at)

    def poll(self) -> None:
        """Start a snapshot if one is due. Call it between batches."""
        now = time.monotonic()
        if now < self._not_before or (self._thread and self._thread.is_alive()):
            return
        if now >= self._next_purge:
            self._purge(self._purge_seconds)
        memory, self._memory = self._memory, None
        try:
            if self._is_due(now):
                self._not_before = now + RETRY_SECONDS
                self._replica.catch_up()  # Another replica may have just written one.
                if self._is_due(now) and self._may_write():
                    self._take_next_step(memory)
        except KnnstreamError as error:
            self._fail(error)

    def save(self, if_worthwhile: bool = False) -> None:
        """Finish a snapshot under way, then write one more if the journal holds anything."""
        if self._thread:
            with self._pacer.hurrying():
                self._thread.join()
        memory, self._memory = self._memory, None
        try:
            self._replica.catch_up()
            is_wanted = not if_worthwhile or _is_worthwhile(self._replica)
            if is_wanted and self._may_write() and (upload := self._begin(memory, no_rest)):
                self._upload(upload)
        except KnnstreamError as error:
            self._fail(error)
        else:
            self._purge(min_interval=0)  # This may be the last process to use the store.

    def _is_due(self, now: float) -> bool:
        self._read_written_at()
        return self._policy.is_due(self._replica, self.age(), now)

    def _purge(self, min_interval: float) -> None:
        self._next_purge = time.monotonic() + RETRY_SECONDS
        try:
            self._store.purge_files(min_interval)
        except KnnstreamError as error:
            self._next_purge += PURGE_RETRY_SECONDS
            log.warning("erased text may still be in the store's files: %s", error)

    def _read_written_at(self) -> None:
        snapshot = (self._replica.reloads, self._replica.saved)
        if snapshot != self._timed_snapshot and (manifest := self._store.manifest()):
            self._timed_snapshot, self._written_at = snapshot, manifest.written_at

    def _may_write(self) -> bool:
        replica = self._replica
        has_news = replica.saved != replica.position.sequence
        return has_news and may_write_snapshot(self._store, replica, self._patience)

    def _take_next_step(self, memory: Memory | None) -> None:
        if memory is None and (size := self._replica.model.saved_size()) >= RESERVE_FROM_BYTES:
            self._not_before = 0.0
            self._start(partial(self._reserve, int(_GROWTH * size)))
        elif upload := self._begin(memory, self._pacer.rest):
            self._start(partial(self._upload, upload))

    def _start(self, work: Callable[[], None]) -> None:
        self._pacer.start()
        self._thread = threading.Thread(target=work, name="snapshot", daemon=True)
        self._thread.start()

    def _reserve(self, size: int) -> None:
        try:
            self._memory = reserve_memory(size, self._pacer.rest)
        except MemoryError:
            self._fail(KnnstreamError("there is no memory for a copy of the model"))

    def _begin(self, memory: Memory | None, rest: Rest) -> Callable[[], bool] | None:
        replica = self._replica
        if replica.saved is None:
            log.warning("%s has lost its key 'snapshot': writing it again", self._store.name)
        return self._store.begin_save(
            replica.model,
            replica.checkpoint(),
            erases=has_unsaved_erasure(replica),
            memory=memory,
            rest=rest,
        )

    def _upload(self, upload: Callable[[], bool]) -> None:
        started = time.monotonic()
        try:
            if upload():
                self.written += 1
                self._written_at = time.time()
                log.info("wrote a snapshot in %.1f s", time.monotonic() - started)
            else:
                self._policy.note_failure(time.monotonic())
        except KnnstreamError as error:
            self._fail(error)

    def _fail(self, error: KnnstreamError) -> None:
        self.failed += 1
        self._not_before = time.monotonic() + RETRY_SECONDS
        self._policy.note_failure(time.monotonic())
        log.warning("no snapshot was written: %s", error)


def _is_worthwhile(replica: Replica) -> bool:
    """Not if it would write a large model anew only to save the next start a few events."""
    is_long = _EXAMPLES_AN_EVENT * replica.unsaved_events >= len(replica.model.examples)
    has_fitting = replica.refitted_at > -math.inf  # One such event is the work of very many.
    return is_long or has_fitting or replica.saved is None or has_unsaved_erasure(replica)


def has_unsaved_erasure(replica: Replica) -> bool:
    return replica.last_erasure > (replica.saved or 0)
