"""Lets a text be read once, though it is sampled, tagged for each question, and learned."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# What analyzers have made of texts, by the analyzer's settings, the title and the text.
readings = ContextVar[dict[tuple[str, str, str], str] | None]("readings", default=None)


@contextmanager
def reading_once() -> Iterator[None]:
    """Keep the readings until the end of this block, and so no forgotten text for longer."""
    token = readings.set({})
    try:
        yield
    finally:
        readings.reset(token)
