"""Keeps background work and Python's garbage collector from delaying answers."""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

REFIT_REST_SECONDS = 0.1  # Between slices of refitting, each of which blocks all replicas.
_REST_PER_WORK = 3
_LONGEST_REST_SECONDS = 0.05  # A step that took longer was mostly waiting.

# More than the batches or requests in flight hold, so their objects are gone before a collection.
YOUNG_OBJECTS = 30_000


class Pacer:
    """Holds a background thread to a quarter of a core. It calls `rest` after each short step."""

    def __init__(self) -> None:
        self._hurry = threading.Event()
        self.start()

    def start(self) -> None:
        self._rested_at = time.monotonic()

    def rest(self) -> None:
        worked = time.monotonic() - self._rested_at
        self._hurry.wait(min(_REST_PER_WORK * worked, _LONGEST_REST_SECONDS))
        self.start()

    @contextmanager
    def hurrying(self) -> Iterator[None]:
        """Skip the rests during this block, because another thread is waiting for the work."""
        self._hurry.set()
        try:
            yield
        finally:
            self._hurry.clear()


def collect_seldom() -> None:
    """Call it after start-up: a full collection would otherwise walk all that has been loaded."""
    gc.collect()
    gc.freeze()
