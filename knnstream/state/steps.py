"""Long work in short steps, between which the thread that owns a model can do other things."""

from collections.abc import Callable, Generator
from typing import TypeVar

Answer = TypeVar("Answer")

# Yields how much is done and how much there is, and returns the answer. The model may change
# between two steps.
Steps = Generator[tuple[int, int], None, Answer]


def finish(steps: Steps[Answer], progress: Callable[[int, int], None] | None = None) -> Answer:
    """Take all the steps now."""
    while True:
        try:
            done, total = next(steps)
        except StopIteration as stop:
            answer: Answer = stop.value
            return answer
        if progress:
            progress(done, total)
