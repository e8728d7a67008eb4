"""How a batch moves the marks, so that a redelivered message is not journalled twice.

A partition's mark is two offsets, stored with the journal: `taught`, up to which its labels are
journalled, and `observed`, up to which its novel texts are.

A batch can be cut inside a record of many rows. So this module counts in *places*, which number
the rows of a partition, and a partition of such records has a second mark that is kept in places.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from knnstream.errors import TryLater
from knnstream.messages.message import MAX_ROWS, Message
from knnstream.state.journal import Mark, Marks
from knnstream.state.replica import Replica

ROWS_SUFFIX = "/rows"  # of the second mark's key


class Span(NamedTuple):
    """The offsets of one partition that a batch covers, from `start` up to but not with `end`.

    If records there have rows, it begins and ends at those rows of these two records.
    """

    start: int
    end: int
    has_rows: bool = False
    start_row: int = 0
    end_row: int = 0

    @property
    def start_place(self) -> int:
        return self.start * MAX_ROWS + self.start_row

    @property
    def stop_place(self) -> int:
        return self.end * MAX_ROWS + self.end_row


Spans = Mapping[str, Span]


class Gap(TryLater):
    """The store has lost messages before this batch. `Replica.resume` says where to read again."""


def place_of(message: Message) -> int:
    return message.offset * MAX_ROWS + (message.row or 0)


def split_spans(
    spans: Spans, messages: Sequence[Message], start: int, stop: int
) -> tuple[Spans, Spans]:
    """The spans that cover the messages from `start` up to `stop`, and those for the rest."""
    cuts = {m.partition: (m.offset + 1, 0) for m in messages[start:stop] if m.partition in spans}
    following = messages[stop]
    if cuts.get(following.partition) == (following.offset + 1, 0):  # inside a record
        cuts[following.partition] = following.offset, following.row or 0
    first = {key: spans[key]._replace(end=at, end_row=row) for key, (at, row) in cuts.items()}
    rest = {key: spans[key]._replace(start=at, start_row=row) for key, (at, row) in cuts.items()}
    return first, {**spans, **rest}


def starting_marks(replica: Replica, spans: Spans, marks: Marks) -> Marks:
    """The marks of the spans' partitions, in places. Raises if this replica may not go on."""
    before = {}
    for key, span in spans.items():
        whole = marks.get(key) or replica.first_mark(key, span.start)
        rows = marks.get(key + ROWS_SUFFIX, (0, 0))
        mark = before[key] = Mark(*map(max, (offset * MAX_ROWS for offset in whole), rows))
        if mark.observed < span.start_place:
            raise Gap(f"the store has read {key} only up to offset {whole.observed}")
    return before


def moved_marks(before: Marks, spans: Spans, observed: bool) -> Marks:
    """Marks never move back, so that a rewound partition is tagged again but not learned again."""
    moved = {}
    for key, mark in before.items():
        stop = spans[key].stop_place
        mark = Mark(max(mark.taught, stop), max(mark.observed, stop) if observed else mark.observed)
        moved[key] = Mark(mark.taught // MAX_ROWS, mark.observed // MAX_ROWS)
        # Written every time, because the store compares only the marks that an entry moves.
        if spans[key].has_rows:
            moved[key + ROWS_SUFFIX] = mark
    return moved
