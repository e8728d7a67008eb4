"""How a batch moves the marks, so that a redelivered message is not journalled twice.

A partition's mark is two offsets, stored with the journal: `taught`, up to which its labels are
journalled, and `observed`, up to which its novel texts are.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from knnstream.errors import TryLater
from knnstream.messages.message import Message
from knnstream.state.journal import Mark, Marks
from knnstream.state.replica import Replica


class Span(NamedTuple):
    """The offsets of one partition that a batch covers, from `start` up to but not with `end`."""

    start: int
    end: int


Spans = Mapping[str, Span]


class Gap(TryLater):
    """The store has lost messages before this batch. `Replica.resume` says where to read again."""


def split_spans(spans: Spans, messages: Sequence[Message]) -> tuple[Spans, Spans]:
    """The spans that cover a batch's first `messages`, and those that cover the rest of it."""
    first = {
        message.partition: Span(spans[message.partition].start, message.offset + 1)
        for message in messages
        if message.partition in spans
    }
    return first, {**spans, **{key: Span(span.end, spans[key].end) for key, span in first.items()}}


def starting_marks(replica: Replica, spans: Spans, marks: Marks) -> Marks:
    """The marks of the spans' partitions. Raises if this replica may not go on from them."""
    before = {
        key: marks.get(key) or replica.first_mark(key, span.start) for key, span in spans.items()
    }
    for key, mark in before.items():
        if mark.observed < spans[key].start:
            raise Gap(f"the store has read {key} only up to offset {mark.observed}")
    return before


def moved_marks(marks: Marks, spans: Spans, observed: bool) -> Marks:
    """Marks never move back, so that a rewound partition is tagged again but not learned again."""
    return {
        key: Mark(
            max(mark.taught, spans[key].end),
            max(mark.observed, spans[key].end) if observed else mark.observed,
        )
        for key, mark in marks.items()
    }
