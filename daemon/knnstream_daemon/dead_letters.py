"""Learns the labels of the dead letters that today's config and model accept, each once.

The state keeps a mark in each partition of the dead-letter topic, as it does for the input.
Letters that are still refused are written to the topic again before the marks pass them.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from knnstream.batches import full_batches
from knnstream.events import Forget, Learn, Relabel, Teaching, labels_by_question, with_labels
from knnstream.messages.message import BadMessage, Message, TableRow, erases_text, withdrawal
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.pipeline.labels_by_id import whole_example
from knnstream.pipeline.plan import as_journalled
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.clients import KafkaUnavailable
from knnstream_daemon.kafka.parsing import Parsed, RecordParser
from knnstream_daemon.kafka.producing.producer import Producer
from knnstream_daemon.kafka.producing.records import (
    HEADER_PREFIX,
    TRUNCATED,
    dead_letter,
    row_of,
    row_record,
)
from knnstream_daemon.kafka.reading import TopicScan
from knnstream_daemon.kafka.topics import Cluster, mark_key

Address = tuple[str, int, int, int | None]  # topic, partition, offset and row

BATCH_SIZE = 500

# Given an activity and its size, shows a progress bar and yields a function that advances it.
ProgressBar = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


def address_of(record: Any) -> Address:
    return record.topic, record.partition, record.offset, row_of(record)


def refused_record(letter: Any, topics: Container[str]) -> Any:
    """The record that a dead letter stands for. None unless it is of these topics and untaught."""
    notes = {
        name.removeprefix(HEADER_PREFIX): (content or b"").decode(errors="replace")
        for name, content in letter.headers
        if name.startswith(HEADER_PREFIX)
    }
    with suppress(KeyError, ValueError):  # Another program wrote it.
        if notes["topic"] in topics and notes["reason"] != "result_refused":
            source = letter._replace(
                topic=notes["topic"],
                partition=int(notes["partition"]),
                offset=int(notes["offset"]),
                timestamp=int(notes.get("timestamp", 1)),  # Without one, all others are later.
            )
            return row_record(source, source.value, int(notes["row"])) if "row" in notes else source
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

    def compare(self, related: Sequence[tuple[Any, Message]], refused: Container[Address]) -> None:
        """Take in the input's records with this id, oldest first. The `refused` taught nothing."""
        earlier_text, later = None, []
        for record, message in related:
            if self.row and message.table_row and message.table_row.question != self.row.question:
                continue
            if precedes(record, self.source):
                if erases_text(message.teaching):
                    earlier_text = None
                elif message.document:
                    earlier_text = message.document, record.timestamp
            elif address_of(record) in refused:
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
        own, newer = labels_by_question(self.event), labels_by_question(later)
        if newer and (rest := {name: own[name] for name in own if name not in newer}):
            self.event = with_labels(self.event, rest)  # It answers other questions.
        elif not isinstance(later, Relabel) or isinstance(self.event, Relabel):
            self.is_superseded = True
        elif isinstance(self.event, Learn):
            self.event = replace(with_labels(self.event, newer), origin=later.origin)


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
    if isinstance(last, Forget):
        return last.id not in model.all_examples() and model.is_forgotten(last.id)
    texts = [event.document for event in events if isinstance(event, Learn)]
    latest = {name: own for event in events for name, own in labels_by_question(event).items()}
    return all(
        (example := (own := model.of(name)).examples.get(last.id))
        and texts[-1:] in ([], [example.document])
        and set(map(own.resolve, labels)) == set(example.labels)
        for name, labels in latest.items()
    )


@dataclass
class Summary:
    """What became of the dead letters. Repeats of one record count once."""

    learned: int = 0
    superseded: int = 0  # by a later message with the same id, or by being in effect already
    unlabelled: int = 0
    refused: Counter[str] = field(default_factory=Counter)  # by reason


class DeadLetterLearning:
    def __init__(self, config: Config, replica: Replica, progress: ProgressBar) -> None:
        self._config, self._topics = config, config.kafka.topics
        self._replica = replica
        self._progress = progress
        self._parser = RecordParser(config, lambda: replica.model.settings)
        self._letters: dict[Address, Any] = {}  # the records that were refused
        self._refused: dict[Address, tuple[Any, BadMessage]] = {}  # with the record or row
        self._summary = Summary()
        with closing(Cluster(config.kafka)) as cluster:
            self._topic_ids = cluster.describe(self._topics.consumed).ids

    def run(self) -> Summary:
        ends = self._read_letters()
        if labels := by_id(self._late_labels()):
            self._compare_with_input(labels)
            self._teach(labels)
        summary = self._summary
        summary.refused.update(problem.reason for _, problem in self._refused.values())
        if summary.learned or summary.superseded:
            self._write_refused_again()
            self._replica.skip_to(ends)
        return summary

    def _read_letters(self) -> dict[str, int]:
        """Keep the letters past the marks, and return where the marks will move to."""
        with TopicScan(self._config.kafka, [self._topics.dead_letter], _refuse_to_go_on) as scan:
            for letter in self._with_progress("Reading dead letters", scan):
                mark = self._replica.marks.get(scan.key(letter))
                is_new = not mark or letter.offset >= mark.taught
                if is_new and (record := refused_record(letter, self._topics.consumed)):
                    self._letters[address_of(record)] = record
        return {scan.key(partition): offsets.stop for partition, offsets in scan.offsets.items()}

    def _late_labels(self) -> Iterator[LateLabel]:
        for record in list(self._letters.values()):
            parsed = self._parse(record)
            self._summary.unlabelled += not parsed
            for source, message in parsed:
                # Each row of a record that was refused whole now counts as a letter.
                if self._letters.setdefault(address_of(source), record) is not record:
                    continue
                if isinstance(message, BadMessage):
                    self._refused[address_of(source)] = source, message
                elif message.teaching:
                    yield LateLabel(source, message.teaching, message.table_row)
                else:
                    self._summary.unlabelled += 1
                    if (row := message.table_row) and (row.gives_label or row.earlier_name):
                        yield LateLabel(source, withdrawal(row.id), row, has_label=False)

    def _compare_with_input(self, labels: dict[str, list[LateLabel]]) -> None:
        """Find the later messages that supersede a label, and the texts of labels by id."""
        start, related = self._scan_start(labels), defaultdict(list)
        with TopicScan(self._config.kafka, self._topics.consumed, _refuse_to_go_on, start) as scan:
            for record in self._with_progress("Reading the input", scan):
                for source, message in self._parse(record):
                    if isinstance(message, Message):
                        subject, row = message.document or message.teaching, message.table_row
                        names = {subject.id if subject else "", row.name if row else ""}
                        for name in names & labels.keys():
                            related[name].append((source, message))
        for id, messages in related.items():
            for label in labels[id]:
                label.compare(messages, self._letters)

    def _scan_start(self, labels: dict[str, list[LateLabel]]) -> datetime | None:
        """From when to read the input. None is its start: a text may be far before its label."""
        examples = self._replica.model.examples
        for first, *_ in labels.values():
            if isinstance(first.event, Relabel) and first.event.id not in examples:
                return None
        earliest = min(label.source.timestamp for group in labels.values() for label in group)
        return datetime.fromtimestamp(max(earliest, 0) / 1000, UTC)

    def _teach(self, labels: dict[str, list[LateLabel]]) -> None:
        self._replica.catch_up()
        due = []
        for group in labels.values():
            current = [label for label in group if not label.is_superseded]
            if current and not is_in_effect([x.event for x in current], self._replica.model):
                due += current
        pipeline = Pipeline(self._replica)
        unlearned = sum(label.has_label for group in labels.values() for label in group)
        # A change of key gives a move and a forget of the old id. The move must come first.
        for batch in full_batches(in_order(sorted(due, key=lambda x: x.has_label)), BATCH_SIZE):
            outcome = pipeline.process([label.message for label in batch])
            for index, problem in outcome.refused.items():
                self._refused[address_of(batch[index].source)] = batch[index].source, problem
            self._summary.learned += len(outcome.taught)
            unlearned -= sum(batch[at].has_label for at in (*outcome.taught, *outcome.refused))
        self._summary.superseded = unlearned

    def _write_refused_again(self) -> None:
        letters = (
            dead_letter(self._topics.dead_letter, source, problem)
            for source, problem in self._refused.values()
            if TRUNCATED not in source.headers  # nothing can mend it
        )
        producer = Producer(self._config, lambda: None)
        try:
            for batch in full_batches(letters, BATCH_SIZE):
                producer.send(batch, lambda _: None)
                producer.wait_for_capacity()
            producer.finish()
            producer.wait_for_capacity()
        finally:
            producer.abandon()

    def _parse(self, record: Any) -> list[Parsed]:
        key = mark_key(self._topic_ids[record.topic], record.partition)
        return self._parser.parse([record], key)

    def _with_progress(self, activity: str, scan: TopicScan) -> Iterator[Any]:
        with self._progress(activity, scan.size) as advance:
            for records in full_batches(scan, BATCH_SIZE):
                yield from records
                advance(len(records))


def _refuse_to_go_on(why: str) -> None:
    raise KafkaUnavailable(f"{why}, so nothing was learned")
