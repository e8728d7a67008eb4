"""Divide items into batches: full ones, or for a pipe whatever has arrived."""

import queue
import threading
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 1.0


def full_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Batches of `size` items, and a smaller last one."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def ready_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """For a pipe: each batch holds what has arrived, be it a single item.

    While nothing arrives, an empty batch each second lets the caller do what is due.
    """
    arrived: queue.Queue[tuple[T] | Exception | None] = queue.Queue(maxsize=size)

    def read() -> None:
        try:
            for item in items:
                arrived.put((item,))
        except Exception as error:
            arrived.put(error)
        else:
            arrived.put(None)

    threading.Thread(target=read, name="pipe reader", daemon=True).start()
    batch: list[T] = []
    while True:
        try:
            entry = arrived.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            yield []
            continue
        if not isinstance(entry, tuple):
            break
        batch.append(entry[0])
        if len(batch) == size or arrived.empty():
            yield batch
            batch = []
    if batch:
        yield batch
    if entry:
        raise entry
