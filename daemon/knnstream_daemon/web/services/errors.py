"""Failures that only the services have."""

from knnstream.errors import InputError, TryLater
from knnstream.messages.message import BadMessage


class Forbidden(InputError):
    """The person's role does not allow it."""


class NotFound(InputError):
    """What was asked for does not exist, or no longer does."""


class TooLarge(InputError):
    """A request is past a stated limit on its size."""


class Busy(TryLater):
    """A queue is at its stated limit."""


class CannotTeach(TryLater):
    """The store is unavailable. Tagging goes on."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot teach now, though tagging goes on: {cause}")


class RefusedMessage(InputError):
    """The message at `index` of a request cannot be used."""

    def __init__(self, index: int, problem: BadMessage, consequence: str = "") -> None:
        super().__init__(f"{problem}{consequence}")
        self.index = index
        self.reason = problem.reason
