"""A run of messages whose labels can all be journalled ahead of its novel texts."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from knnstream.errors import InputError, TryLater
from knnstream.events import Event, Forget, Learn, Observe, Relabel, Teaching
from knnstream.journal import Mark, Marks
from knnstream.messages import BadMessage, Message
from knnstream.replica import Replica
from knnstream.results import Category, Result

STAGES = ("journal", "tag", "learn", "discover")


class Span(NamedTuple):
    """The offsets that a batch covers: where the last one ended, and where the next will start."""

    start: int
    end: int


class Gap(TryLater):
    """A batch starts beyond the store's marks. `Replica.resume` says where to read again."""


class Outdated(TryLater):
    """Another version of knnstream has taken over the state."""


class Outcome(Struct):
    """What became of a batch. Positions are those of its messages.

    `results` has None for a message that is refused or asks for no result. `taught` lists the
    messages whose events were journalled now, which leaves out redelivered ones.
    """

    results: list[Result | None]
    refused: dict[int, BadMessage] = {}
    taught: list[int] = []
    births: list[Category] = []
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))


class Part:
    """Starts at `messages[first]`. `spans` is what earlier parts left of the batch's spans."""

    def __init__(
        self,
        replica: Replica,
        messages: Sequence[Message],
        first: int,
        spans: Mapping[str, Span],
        outcome: Outcome,
        explain: bool,
    ) -> None:
        self.first = first
        self.unlabelled: set[str] = set()
        self._replica = replica
        self._messages = messages
        self._spans = spans
        self._outcome = outcome
        self._explain = explain
        self._teaching: dict[int, Teaching] = {}
        self._latest: dict[str, Teaching] = {}
        self._labels: set[str] = set()
        self._novel: dict[int, Observe] = {}

    def must_end_before(self, event: Teaching) -> bool:
        model = self._replica.model
        evicting = model.settings.max_examples is not None
        if not isinstance(event, Learn):
            # A relabel is checked now, so its example must not vanish before it is applied.
            return bool(self.unlabelled) or (
                isinstance(event, Relabel)
                and (evicting or isinstance(self._latest.get(event.id), Forget))
            )
        # It would overtake the novel texts, so it must not change what becomes of them.
        return bool(self.unlabelled) and (
            event.id in self.unlabelled
            or model.is_clustered(event.id)
            or (
                evicting
                and any(id in model.examples or id in self._latest for id in self.unlabelled)
            )
        )

    def refusal(self, event: Teaching) -> BadMessage | None:
        model = self._replica.model
        try:
            model.check(event, self._labels)
        except InputError as error:
            stored = event.id in model.examples or model.is_clustered(event.id)
            absent = isinstance(event, Relabel) and not stored
            return BadMessage("unknown_id" if absent else "not_teachable", str(error))
        return None

    def admit(self, index: int, event: Teaching) -> None:
        self._teaching[index] = self._latest[event.id] = event
        if not isinstance(event, Forget):
            self._labels.update(event.labels)

    def cut(self, stop: int) -> "Part":
        """Run the messages before `stop`, and return the part that starts there."""
        if stop == self.first:
            return self
        rest = dict(self._spans)
        spans = {
            message.partition: Span(rest[message.partition].start, message.offset + 1)
            for message in self._messages[self.first : stop]
            if message.partition in rest
        }
        self._run(stop, spans)
        rest |= {key: Span(span.end, rest[key].end) for key, span in spans.items()}
        return Part(self._replica, self._messages, stop, rest, self._outcome, self._explain)

    def finish(self) -> None:
        self._run(len(self._messages), self._spans)

    def _run(self, stop: int, spans: Mapping[str, Span]) -> None:
        if self._teaching:
            self._teach(stop, spans)
        else:
            self._tag(self.first, stop)
        if self.unlabelled or not self._teaching:
            self._observe(spans)

    def _teach(self, stop: int, spans: Mapping[str, Span]) -> None:
        """Steps 2 and 3."""
        fresh: dict[int, Event] = {}

        def draft(marks: Marks) -> tuple[list[Event], Marks]:
            nonlocal fresh
            before = self._marks_before(spans, marks)
            fresh = self._unseen(self._teaching, {key: m.taught for key, m in before.items()})
            return list(fresh.values()), _moved(before, spans, observed=not self.unlabelled)

        with self._replica.appending(draft):
            untagged = self.first
            due: list[Event] = []  # events with no text between them are applied together
            for index in range(self.first, stop):
                if due and self._messages[index].document is not None:
                    self._learn(due)
                    due = []
                if index in fresh:
                    self._tag(untagged, index + 1)
                    due.append(fresh[index])
                    untagged = index + 1
            self._learn(due)
            self._tag(untagged, stop)
        self._outcome.taught += fresh

    def _learn(self, events: list[Event]) -> None:
        started = time.perf_counter()
        self._replica.model.apply(events)
        self._outcome.seconds["learn"] += time.perf_counter() - started

    def _tag(self, start: int, stop: int) -> None:
        documents = {
            index: message.document
            for index, message in enumerate(self._messages[start:stop], start)
            if message.document is not None
        }
        if not documents:
            return
        started = time.perf_counter()
        model, indexes = self._replica.model, list(documents)
        results, novel = model.judge(list(documents.values()), self._explain)
        for index, result in zip(indexes, results, strict=True):
            self._outcome.results[index] = result
        for place, observe in novel.items():
            if indexes[place] in self._teaching and not self._novel:
                model.place(results[place], model.look_up(observe))
            else:
                self._novel[indexes[place]] = observe
        self._outcome.seconds["tag"] += time.perf_counter() - started

    def _observe(self, spans: Mapping[str, Span]) -> None:
        """Step 4. A labelled or redelivered text is only looked up, in its turn."""
        unlabelled = {i: event for i, event in self._novel.items() if i not in self._teaching}
        fresh: dict[int, Event] = {}

        def draft(marks: Marks) -> tuple[list[Event], Marks]:
            nonlocal fresh
            before = self._marks_before(spans, marks)
            if self._teaching and any(m.taught < spans[key].end for key, m in before.items()):
                raise Gap("the store lost the labels of this batch")
            fresh = self._unseen(unlabelled, {key: m.observed for key, m in before.items()})
            return list(fresh.values()), _moved(before, spans, observed=True)

        with self._replica.appending(draft):
            started = time.perf_counter()
            model = self._replica.model
            for index, observe in self._novel.items():
                placement = (
                    self._replica.apply([observe])[0] if index in fresh else model.look_up(observe)
                )
                if result := self._outcome.results[index]:
                    model.place(result, placement)
            self._outcome.seconds["discover"] += time.perf_counter() - started

    def _marks_before(self, spans: Mapping[str, Span], marks: Marks) -> Marks:
        """The marks of these partitions, if this replica may go on from them."""
        if self._replica.model.outdated:
            raise Outdated("another version of knnstream has taken over the state")
        before = {
            key: marks.get(key) or self._replica.first_mark(key, span.start)
            for key, span in spans.items()
        }
        for key, mark in before.items():
            if mark.observed < spans[key].start:
                raise Gap(f"the store has read {key} only up to offset {mark.observed}")
        return before

    def _unseen(self, events: Mapping[int, Event], marks: Mapping[str, int]) -> dict[int, Event]:
        messages = self._messages
        return {
            index: event
            for index, event in events.items()
            if messages[index].offset >= marks.get(messages[index].partition, 0)
        }


def _moved(marks: Marks, spans: Mapping[str, Span], observed: bool) -> Marks:
    """Marks never move back, so that a rewound partition is tagged again but not learned again."""
    return {
        key: Mark(
            max(mark.taught, spans[key].end),
            max(mark.observed, spans[key].end) if observed else mark.observed,
        )
        for key, mark in marks.items()
    }
