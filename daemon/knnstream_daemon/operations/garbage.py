"""Keeps Python's garbage collector out of the latency of a process that serves."""

import gc

# More than the batches or requests in flight hold, so their objects are gone before a collection.
YOUNG_OBJECTS = 30_000


def collect_seldom() -> None:
    """Call it after start-up: a full collection would otherwise walk all that has been loaded."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
