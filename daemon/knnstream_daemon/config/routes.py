"""A route of `kafka.topics.routes`: which results go to a topic of their own."""

from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from knnstream.results import Status

TOPIC_NAME = r"^[A-Za-z0-9._-]{1,249}$"
Topic = Annotated[str, Meta(pattern=TOPIC_NAME)]

T = TypeVar("T", bound=str)


class Route(Struct, frozen=True, forbid_unknown_fields=True):
    """A `label` stands for its whole subtree. With both keys, a result must fit both."""

    topic: Topic
    label: str | tuple[str, ...] = ()
    status: Status | tuple[Status, ...] = ()

    def __post_init__(self) -> None:
        if not self.labels and not self.statuses:
            raise ValueError("a route needs a label or a status")
        if any(label.endswith("*") for label in self.labels):
            raise ValueError("a label stands for all below it too: leave out the *")
        if self.labels and "unknown" in self.statuses:
            raise ValueError("an unknown result has no label: give `unknown` a route of its own")

    @property
    def labels(self) -> tuple[str, ...]:
        return _listed(self.label)

    @property
    def statuses(self) -> tuple[str, ...]:
        return _listed(self.status)


def _listed(value: T | tuple[T, ...]) -> tuple[T, ...]:
    return value if isinstance(value, tuple) else (value,)
