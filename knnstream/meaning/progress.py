"""Lets a caller count the texts that are encoded anywhere below it, to show its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

on_encoded: ContextVar[Callable[[], object]] = ContextVar("on_encoded", default=lambda: None)


@contextmanager
def watching_encoding(note: Callable[[], object]) -> Iterator[None]:
    """Calls `note` after each text that this thread has encoded within the block."""
    token = on_encoded.set(note)
    try:
        yield
    finally:
        on_encoded.reset(token)
