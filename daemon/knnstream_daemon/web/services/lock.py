"""Lets two threads take turns with one model."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# How long the writer lets reads go first, each time that it wants the model.
_COURTESY_SECONDS = 0.01


class ModelLock:
    """One reader and one writer. Reads go first, and the writer lets go whenever it pauses."""

    def __init__(self) -> None:
        self.no_reads = threading.Event()  # Clear while any read is queued.
        self.no_reads.set()
        self._model = threading.Lock()
        # Whoever waits holds this, so that the other cannot let go and take the model right back.
        self._next = threading.Lock()
        self._paused_at: float | None = None

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._acquire()
        try:
            yield
        finally:
            self._model.release()

    @contextmanager
    def reading_if_free(self) -> Iterator[bool]:
        """Never waits. Yields whether it has the model."""
        is_ours = not self._next.locked() and self._model.acquire(blocking=False)
        try:
            yield is_ours
        finally:
            if is_ours:
                self._model.release()

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.no_reads.wait(_COURTESY_SECONDS)
        with self.reading():
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For the writer, inside `writing`. Pauses may be nested."""
        if self._paused_at is not None:
            yield
            return
        self._paused_at = time.monotonic()
        self._model.release()
        try:
            yield
        finally:
            self._paused_at = None
            self.no_reads.wait(_COURTESY_SECONDS)
            self._acquire()

    def seconds_paused(self) -> float:
        since = self._paused_at
        return 0.0 if since is None else time.monotonic() - since

    def _acquire(self) -> None:
        with self._next:
            self._model.acquire()
