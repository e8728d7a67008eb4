"""Compares each arriving label with what the model made of its text before learning it."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from knnstream.events import Document, Labelling, Labels, labels_by_question
from knnstream.labels import is_within
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.pipeline import Outcome
from knnstream.results import Answer, Result

_FEWEST_RESULTS, _MOST_RESULTS = 100, 1000
# Among the traffic's confidences, a fair label's has a mean rank of a half. Ranks under this one
# add up to the evidence of picking, and others take from it.
_LOW_RANK, _ENOUGH_EVIDENCE = 0.42, 4.0


class Grade(NamedTuple):
    """What one label says about the model."""

    question: str
    was_answered: bool  # Whether the model gave a taught label at all.
    corrected: Sequence[str]  # The labels that it gave wrongly.
    is_right: bool  # Whether its best candidate was right.
    is_new: bool  # Whether it is a person's label for a text that the model has not learned.
    is_fair: bool  # Whether the model also takes it to be fairly drawn.
    confidence: float  # In its best candidate.


class PickingTest:
    """Tells when labels go to less sure answers than the traffic gets, by a CUSUM of their ranks.

    The model has a test of its own, but that knows no traffic, and wrong labels can mislead it.
    """

    def __init__(self) -> None:
        self._traffic: deque[float] = deque(maxlen=_MOST_RESULTS)  # The latest confidences.
        self._evidence = 0.0

    def note_traffic(self, results: Iterable[Result]) -> None:
        """The results of messages that came without a label."""
        self._traffic.extend([each.candidates[0].confidence for each in results if each.candidates])

    def fair(self, grades: Sequence[Grade]) -> list[Grade]:
        """Each is judged by those before it, since its own answer must not select it."""
        usual, passed = sorted(self._traffic) if grades else [], []
        for grade in grades:
            if grade.is_fair and self._evidence < _ENOUGH_EVIDENCE:
                passed.append(grade)
            if grade.is_new and len(usual) >= _FEWEST_RESULTS:
                ends = bisect_left(usual, grade.confidence), bisect_right(usual, grade.confidence)
                evidence = self._evidence + _LOW_RANK - sum(ends) / (2 * len(usual))
                self._evidence = min(max(evidence, 0.0), 2 * _ENOUGH_EVIDENCE)
        return passed


class Grading:
    """Grades the labels of one batch. Make it before the batch is learned."""

    def __init__(self, model: Model, messages: Sequence[Message]) -> None:
        self._labels = {
            position: message.teaching
            for position, message in enumerate(messages)
            if isinstance(message.teaching, Labelling)
        }
        ids, models = [label.id for label in self._labels.values()], model.by_question
        self._seen = {name: own.examples.keys() & ids for name, own in models.items()}
        # The pipeline tags only the messages that ask for a result.
        untagged = {
            position: document
            for position, label in self._labels.items()
            if messages[position].document is None and (document := _document(model, label))
        }
        self._answers: dict[int, Result] = {}
        if untagged and model.has_engine:
            self._answers = dict(zip(untagged, model.tag(list(untagged.values())), strict=True))

    def grades(self, model: Model, outcome: Outcome) -> list[Grade]:
        """A grade for each label that was learned just now, which leaves out redelivered ones."""
        grades, models = [], model.by_question
        for position in outcome.taught:
            result = outcome.results[position] or self._answers.get(position)
            if result is None or (label := self._labels.get(position)) is None:
                continue
            answers = result.by_question()
            for name, labels in labels_by_question(label).items():
                if name in answers and name in models:
                    grades.append(self._grade(models[name], label, labels, answers[name]))
        return grades

    def _grade(
        self, model: Model, label: Labelling, labels: Labels, answer: Result | Answer
    ) -> Grade:
        truths, seen = [*map(model.resolve, labels)], self._seen.setdefault(model.question, set())
        is_new = not answer.rule and label.id not in seen and label.origin.source == "person"
        seen.add(label.id)
        return Grade(
            question=model.question,
            was_answered=answer.status in ("known", "partial"),
            corrected=_corrected(model, answer, truths),
            is_right=bool(answer.candidates) and answer.candidates[0].label in truths,
            is_new=is_new,
            is_fair=is_new and model.is_fair(label.id),
            confidence=answer.candidates[0].confidence if answer.candidates else 0.0,
        )


def _document(model: Model, label: Labelling) -> Document | None:
    text = label if label.text or label.title else model.with_text(label)
    return Document(label.id, text.text, text.title) if text.text or text.title else None


def _corrected(model: Model, answer: Result | Answer, truths: Sequence[str]) -> list[str]:
    if answer.status == "partial":  # It claimed no more than the branch.
        separator = model.settings.separator
        return [x for x in answer.labels if not any(is_within(t, x, separator) for t in truths)]
    if answer.status == "known":
        return [label for label in answer.labels if label not in truths]
    return []
