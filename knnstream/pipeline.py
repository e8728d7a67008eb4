"""Messages in, results out: the steps of a batch that every command shares.

1. Check the teaching messages, and cut the batch wherever order would otherwise matter.
2. Append the teaching events as one entry, moving the partitions' taught marks.
3. Walk the batch, tagging each message just before its own event is applied.
4. Append the novel texts, moving the observed marks, and place them in their clusters.

How a stream is divided into batches changes no result.
"""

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

# A batch without labels is tagged before the store is asked, if it was asked this recently.
FRESH_SECONDS = 0.05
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


class Pipeline:
    def __init__(self, replica: Replica, *, explain: bool = False) -> None:
        self.replica = replica
        self._explain = explain

    def process(
        self, messages: Sequence[Message], spans: Mapping[str, Span] | None = None
    ) -> Outcome:
        """Tag and learn a batch. After TryLater, processing it again is safe if it has spans.

        `spans` covers every partition that was read, records that did not parse included.
        """
        replica = self.replica
        journal_seconds = replica.journal_seconds
        if time.monotonic() - replica.synced_at > FRESH_SECONDS:
            replica.catch_up()
        batch = _Batch(replica, messages, spans or {}, self._explain)
        batch.run()
        batch.outcome.births = replica.take_births()
        batch.outcome.seconds["journal"] = replica.journal_seconds - journal_seconds
        return batch.outcome


class _Batch:
    """Gathers messages into a part that can be journalled at once, runs it, and starts the next."""

    def __init__(
        self,
        replica: Replica,
        messages: Sequence[Message],
        spans: Mapping[str, Span],
        explain: bool,
    ) -> None:
        self.outcome = Outcome([None] * len(messages))
        self._replica = replica
        self._messages = messages
        self._spans = dict(spans)  # what is left of them
        self._explain = explain
        self._start_part(0)

    def _start_part(self, first: int) -> None:
        self._first = first
        self._teaching: dict[int, Teaching] = {}
        self._labels: set[str] = set()
        self._forgotten: set[str] = set()
        self._unlabelled: set[str] = set()
        self._novel: dict[int, Observe] = {}

    def run(self) -> None:
        for index, message in enumerate(self._messages):
            if message.teaching is not None:
                self._admit(index, message.teaching)
            elif message.document is not None:
                self._unlabelled.add(message.document.id)
        self._run_part(len(self._messages), self._spans)

    def _admit(self, index: int, event: Teaching) -> None:
        """Step 1."""
        if self._must_cut_before(event):
            self._cut(index)
        if self._refusal(event):
            # What it needs may be waiting in this part, or in the journal.
            self._cut(index)
            self._replica.catch_up()
            if refusal := self._refusal(event):
                self.outcome.refused[index] = refusal
                self._start_part(index + 1)
                return
        self._teaching[index] = event
        if isinstance(event, Forget):
            self._forgotten.add(event.id)
        else:
            self._labels.update(event.labels)

    def _must_cut_before(self, event: Teaching) -> bool:
        model = self._replica.model
        # A part's teaching is applied ahead of its novel texts, so it must not touch clusters.
        if self._unlabelled and (
            not isinstance(event, Learn)
            or event.id in self._unlabelled
            or model.is_clustered(event.id)
        ):
            return True
        # A relabel is checked now, so its example must not vanish before it is applied.
        return isinstance(event, Relabel) and (
            event.id in self._forgotten or model.settings.max_examples is not None
        )

    def _refusal(self, event: Teaching) -> BadMessage | None:
        model = self._replica.model
        try:
            model.check(event, self._labels)
        except InputError as error:
            absent = isinstance(event, Relabel) and not (
                event.id in model.examples or model.is_clustered(event.id)
            )
            return BadMessage("unknown_id" if absent else "not_teachable", str(error))
        return None

    def _cut(self, stop: int) -> None:
        if stop == self._first:
            return
        spans = {
            message.partition: Span(self._spans[message.partition].start, message.offset + 1)
            for message in self._messages[self._first : stop]
            if message.partition in self._spans
        }
        self._run_part(stop, spans)
        for key, span in spans.items():
            self._spans[key] = Span(span.end, self._spans[key].end)
        self._start_part(stop)

    def _run_part(self, stop: int, spans: Mapping[str, Span]) -> None:
        if self._teaching:
            self._teach(stop, spans)
        else:
            self._tag(self._first, stop)
        if self._unlabelled or not self._teaching:
            self._observe(spans)

    def _teach(self, stop: int, spans: Mapping[str, Span]) -> None:
        """Steps 2 and 3."""
        fresh: dict[int, Event] = {}

        def draft(marks: Marks) -> tuple[list[Event], Marks]:
            nonlocal fresh
            before = self._marks_before(spans, marks)
            fresh = self._unseen(self._teaching, {key: m.taught for key, m in before.items()})
            moved = {
                key: Mark(
                    max(mark.taught, spans[key].end),
                    mark.observed if self._unlabelled else max(mark.observed, spans[key].end),
                )
                for key, mark in before.items()
            }
            return list(fresh.values()), moved

        with self._replica.appending(draft):
            start = self._first
            due: list[Event] = []
            for index in range(start, stop):
                if due and self._messages[index].document is not None:
                    self._learn(due)
                    due = []
                if index in fresh:
                    if not due:
                        self._tag(start, index + 1)
                    due.append(fresh[index])
                    start = index + 1
            self._learn(due)
            self._tag(start, stop)
        self.outcome.taught += fresh

    def _learn(self, events: list[Event]) -> None:
        started = time.perf_counter()
        self._replica.model.apply(events)
        self.outcome.seconds["learn"] += time.perf_counter() - started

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
            self.outcome.results[index] = result
        for place, observe in novel.items():
            if indexes[place] in self._teaching and not self._novel:
                model.place(results[place], model.look_up(observe))
            else:
                self._novel[indexes[place]] = observe
        self.outcome.seconds["tag"] += time.perf_counter() - started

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
            moved = {
                key: Mark(max(mark.taught, spans[key].end), max(mark.observed, spans[key].end))
                for key, mark in before.items()
            }
            return list(fresh.values()), moved

        with self._replica.appending(draft):
            started = time.perf_counter()
            model = self._replica.model
            for index, observe in self._novel.items():
                result = self.outcome.results[index]
                assert result is not None
                if index in fresh:
                    model.place(result, self._replica.apply([observe])[0])
                else:
                    model.place(result, model.look_up(observe))
            self.outcome.seconds["discover"] += time.perf_counter() - started

    def _marks_before(self, spans: Mapping[str, Span], marks: Marks) -> Marks:
        """The marks of a part's partitions, if this replica may go on from them."""
        if self._replica.model.outdated:
            raise Outdated("another version of knnstream has taken over the state")
        before = {key: marks.get(key, Mark(span.start, span.start)) for key, span in spans.items()}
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
