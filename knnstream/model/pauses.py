"""The moments at which a thread that is changing a model can let another thread read it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Pause = Callable[[], AbstractContextManager[object]]

# A thread that shares its model sets this to what gives up its lock for a while.
on_pause: ContextVar[Pause] = ContextVar("on_pause", default=nullcontext)


def is_shared() -> bool:
    """Whether another thread may be waiting for a pause."""
    return on_pause.get() is not nullcontext


def pause() -> AbstractContextManager[object]:
    """Wrap a stretch in which the model is whole and is not touched, such as a wait for a store."""
    return on_pause.get()()
