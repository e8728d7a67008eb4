"""Reads dead letters, and works out what they still teach, given the input's other records."""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from knnstream.events import Forget, Learn, Relabel, Teaching
from knnstream.messages.message import Message, TableRow, erases_text, withdrawal
from knnstream.model.model import Model
from knnstream.pipeline.labels_by_id import whole_example
from knnstream.pipeline.plan import as_journalled
from knnstream_daemon.kafka.producing.records import HEADER_PREFIX, TRUNCATED, row_of, row_record

Place = tuple[str, int, int, int | None]  # topic, partition, offset and row


class Letter(NamedTuple):
    source: Any  # a consumed record
    reason: str
    is_truncated: bool
    is_dated: bool  # if not, `source` has the later timestamp of the dead letter itself


def place_of(record: Any) -> Place:
    return record.topic, record.partition, record.offset, row_of(record)


def read_letter(record: Any) -> Letter | None:
    """None for a record that knnstream did not write."""
    notes = {
        name.removeprefix(HEADER_PREFIX): (content or b"").decode(errors="replace")
        for name, content in record.headers
        if name.startswith(HEADER_PREFIX)
    }
    try:
        source = record._replace(
            topic=notes["topic"],
            partition=int(notes["partition"]),
            offset=int(notes["offset"]),
            timestamp=int(notes.get("timestamp", record.timestamp)),
        )
        if "row" in notes:
            source = row_record(source, source.value, int(notes["row"]))
        return Letter(source, notes["reason"], TRUNCATED in record.headers, "timestamp" in notes)
    except (KeyError, ValueError):
        return None


def order_in_partition(record: Any) -> tuple[int, int]:
    return record.offset, row_of(record) or 0


def precedes(first: Any, second: Any) -> bool:
    """Whether one record was sent before another. Within a partition the offsets tell."""
    if (first.topic, first.partition) == (second.topic, second.partition):
        return order_in_partition(first) < order_in_partition(second)
    return bool(first.timestamp < second.timestamp)


@dataclass(eq=False)
class LateLabel:
    """The label or forget of a dead letter. `source` is the record that was refused."""

    source: Any
    event: Teaching
    row: TableRow | None = None  # as in its message
    has_label: bool = True  # If not, the row decides whether its example is withdrawn or moved.
    is_superseded: bool = False

    @property
    def message(self) -> Message:
        return Message(None, self.event if self.has_label else None, table_row=self.row)

    def compare(self, related: Sequence[tuple[Any, Message]], refused: Container[Place]) -> None:
        """Take in the input's records with this id, oldest first. The `refused` taught nothing."""
        earlier_text = None
        for record, message in related:  # Only the record itself is sure to have its timestamp.
            if place_of(record) == place_of(self.source) and message.teaching:
                self.source, self.event = record, message.teaching
        later = []
        for record, message in related:
            if precedes(record, self.source):
                if erases_text(message.teaching):
                    earlier_text = None
                elif message.document:
                    earlier_text = message.document, record.timestamp
            elif place_of(record) in refused:
                continue
            elif message.teaching:
                later.append(message.teaching)
            elif message.table_row and message.table_row.gives_label:  # It has none any more.
                later.append(withdrawal(message.table_row.id))
        if isinstance(self.event, Relabel) and earlier_text:
            text, sent_at = earlier_text
            self.event = whole_example(self.event, text, sent_at)
        for event in later:
            self._apply_later(event)

    def _apply_later(self, later: Teaching) -> None:
        """A later label by id changes an example's labels, and has no effect on a forget."""
        if not isinstance(later, Relabel) or isinstance(self.event, Relabel):
            self.is_superseded = True
        elif isinstance(self.event, Learn):
            self.event = replace(self.event, labels=later.labels, origin=later.origin)


def in_order(labels: Iterable[LateLabel]) -> Iterable[LateLabel]:
    """The order in which they were sent."""
    partitions = defaultdict(list)
    for label in sorted(labels, key=lambda label: order_in_partition(label.source)):
        partitions[label.source.topic, label.source.partition].append(label)
    return heapq.merge(*partitions.values(), key=lambda label: label.source.timestamp)


def by_id(labels: Iterable[LateLabel]) -> dict[str, list[LateLabel]]:
    grouped = defaultdict(list)
    for label in in_order(labels):
        grouped[label.row.name if label.row else label.event.id].append(label)
    return dict(grouped)


def is_in_effect(events: list[Teaching], model: Model) -> bool:
    """Whether one id's events would leave its example as it is."""
    last = events[-1]
    if model.is_superseded(as_journalled(model, last)):
        return True
    example = model.examples.get(last.id)
    if isinstance(last, Forget) or example is None:
        return isinstance(last, Forget) and example is None and model.is_forgotten(last.id)
    texts = [(event.text, event.title) for event in events if isinstance(event, Learn)]
    has_text = not texts or texts[-1] == (example.text, example.title)
    return has_text and set(map(model.resolve, last.labels)) == set(example.labels)
