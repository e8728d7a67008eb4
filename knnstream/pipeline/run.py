"""Carries out the plan of one sub-batch: journals its events, tags its texts and clusters them."""

import logging
import time
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from knnstream.events import Event, Learn, Observe
from knnstream.messages.message import BadMessage, Message
from knnstream.pipeline.marks import Gap, Spans, moved_marks, place_of, starting_marks
from knnstream.pipeline.plan import SubBatch
from knnstream.results import Category, Result
from knnstream.state.journal import Marks
from knnstream.state.replica import Replica

log = logging.getLogger("knnstream")

STAGES = ("journal", "tag", "learn", "discover")


class Outcome(Struct):
    """What became of a batch. Positions are those of its messages.

    `results` has None for a message that is refused or asks for no result. `taught` lists the
    messages whose teaching events were journalled now, which leaves out redelivered ones.
    """

    results: list[Result | None]
    refused: dict[int, BadMessage] = {}
    taught: list[int] = []
    births: list[Category] = []  # the categories that were discovered in this batch
    repeated_births: list[Category] = []  # those that redelivered messages caused the first time
    segmented: dict[int, str] = {}  # the words of each message that was tagged
    encoded: int = 0  # how many of those needed the encoder for their answer
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))


class SubBatchRun:
    """Runs one sub-batch, whose offsets are `spans`, and writes what it gives into `outcome`."""

    def __init__(
        self,
        replica: Replica,
        messages: Sequence[Message],
        plan: SubBatch,
        spans: Spans,
        outcome: Outcome,
        explain: bool,
        discovers: bool,
    ) -> None:
        self._replica = replica
        self._messages = messages
        self._plan = plan
        self._spans = spans
        self._outcome = outcome
        self._explain = explain
        self._discovers = discovers
        self._events: dict[int, Event] = dict(sorted({**plan.teaching, **plan.samples}.items()))
        self._novel: dict[int, Observe] = {}

    def run(self) -> None:
        if self._events:
            self._teach_and_tag()
        else:
            self._tag(self._plan.start, self._plan.stop)
        if self._plan.unlabelled_ids or not self._events:
            self._cluster_novel_texts()
        self._replica.encode_missing(each.id for each in self._plan.teaching.values())

    def _teach_and_tag(self) -> None:
        """Journal the events, then apply each just after its own message has been tagged."""
        plan = self._plan
        new: dict[int, Event] = {}

        def draft(marks: Marks) -> tuple[list[Event], Marks]:
            nonlocal new
            before = starting_marks(self._replica, self._spans, marks)
            new = self._new_events(self._events, {key: m.taught for key, m in before.items()})
            new = dict(zip(new, self._replica.model.with_vectors([*new.values()]), strict=True))
            moved = moved_marks(before, self._spans, observed=not plan.unlabelled_ids)
            return list(new.values()), moved

        with self._replica.appending(draft):
            untagged = plan.start
            due: list[Event] = []  # events with no text between them are applied together
            sampled: list[Event] = []  # none but the sub-batch's last changes an answer
            for index in range(plan.start, plan.stop):
                if due and self._messages[index].document is not None:
                    self._apply(due)
                    due = []
                if index in plan.samples and index in new:
                    sampled.append(new[index])
                elif index in new:
                    self._tag(untagged, index + 1)
                    due += [*sampled, new[index]]
                    untagged, sampled = index + 1, []
            self._apply(due)
            self._tag(untagged, plan.stop)
            self._apply(sampled)
        self._outcome.taught += [index for index in new if index in plan.teaching]

    def _apply(self, events: list[Event]) -> None:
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
        tagged, novel = model.judge(list(documents.values()), self._explain)
        results = tagged.results
        self._outcome.encoded += len(tagged.vectors)
        self._outcome.segmented.update(zip(indexes, tagged.segmented, strict=True))
        for index, result in zip(indexes, results, strict=True):
            self._outcome.results[index] = result
        for place, observe in novel.items():
            if not self._discovers or (self._is_labelled(indexes[place]) and not self._novel):
                model.place(results[place], model.look_up(observe))
            else:
                self._novel[indexes[place]] = observe
        self._outcome.seconds["tag"] += time.perf_counter() - started

    def _cluster_novel_texts(self) -> None:
        """Journal and cluster the new ones. Only look up those that are labelled or redelivered."""
        unlabelled = {i: event for i, event in self._novel.items() if not self._is_labelled(i)}
        spans = self._spans
        new: dict[int, Event] = {}

        def draft(marks: Marks) -> tuple[list[Event], Marks]:
            nonlocal new
            before = starting_marks(self._replica, spans, marks)
            if self._events and any(m.taught < spans[key].stop_place for key, m in before.items()):
                raise Gap("the store lost the labels of this batch")
            new = self._new_events(unlabelled, {key: m.observed for key, m in before.items()})
            return list(new.values()), moved_marks(before, spans, observed=True)

        with self._replica.appending(draft):
            started = time.perf_counter()
            model = self._replica.model
            for index, observe in self._novel.items():
                placement = (
                    self._replica.apply([observe])[0] if index in new else model.look_up(observe)
                )
                if result := self._outcome.results[index]:
                    model.place(result, placement)
                is_redelivered = index in unlabelled and index not in new
                if is_redelivered and (born := model.discovery.triggered_by(observe)):
                    self._outcome.repeated_births.append(born)
            self._outcome.seconds["discover"] += time.perf_counter() - started

    def _is_labelled(self, index: int) -> bool:
        """For the first question, which alone discovers categories."""
        return bool(getattr(self._plan.teaching.get(index), "labels", ()))

    def _new_events(
        self, events: Mapping[int, Event], marks: Mapping[str, int]
    ) -> dict[int, Event]:
        """The events at or past their partition's mark, but for copies of forgotten texts."""
        messages, is_late_copy = self._messages, self._replica.model.is_late_copy
        unseen = {
            index: event
            for index, event in events.items()
            if place_of(messages[index]) >= marks.get(messages[index].partition, 0)
        }
        for index in [index for index, event in unseen.items() if is_late_copy(event)]:
            if isinstance(late := unseen.pop(index), Learn):
                log.warning("not learning id %r: it was sent before it was forgotten", late.id)
        return unseen
