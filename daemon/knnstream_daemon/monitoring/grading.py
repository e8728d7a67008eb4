"""Compares each arriving label with what the model made of its text before learning it."""

from collections.abc import Sequence
from typing import NamedTuple

from knnstream.events import Document, Learn, Relabel
from knnstream.labels import is_within
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.pipeline import Outcome
from knnstream.results import Result


class Grade(NamedTuple):
    """What one label says about the model."""

    was_answered: bool  # Whether the model gave a taught label at all.
    corrected: Sequence[str]  # The labels that it gave wrongly.
    is_right: bool  # Whether its best candidate was right.
    is_fair: bool  # Whether this label is a fair test, and so counts towards accuracy.


class Grading:
    """Grades the labels of one batch. Make it before the batch is learned."""

    def __init__(self, model: Model, messages: Sequence[Message]) -> None:
        self._labels = {
            position: message.teaching
            for position, message in enumerate(messages)
            if isinstance(message.teaching, Learn | Relabel)
        }
        self._seen = {label.id for label in self._labels.values() if label.id in model.examples}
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
        grades = []
        for position in outcome.taught:
            answer = outcome.results[position] or self._answers.get(position)
            if answer is None or (label := self._labels.get(position)) is None:
                continue
            truths = [model.resolve(each) for each in label.labels]
            is_right = bool(answer.candidates) and answer.candidates[0].label in truths
            is_fair = not answer.rule and label.id not in self._seen and model.is_fair(label.id)
            self._seen.add(label.id)
            was_answered = answer.status in ("known", "partial")
            grades.append(Grade(was_answered, _corrected(model, answer, truths), is_right, is_fair))
        return grades


def _document(model: Model, label: Learn | Relabel) -> Document | None:
    source = label if label.text or label.title else model.examples.get(label.id)
    if source is None and model.is_clustered(label.id):
        member = model.discovery.member(label.id)
        return Document(label.id, member.text, member.title)
    return None if source is None else Document(label.id, source.text, source.title)


def _corrected(model: Model, answer: Result, truths: Sequence[str]) -> list[str]:
    if answer.status == "partial":  # It claimed no more than the branch.
        separator = model.settings.separator
        return [x for x in answer.labels if not any(is_within(t, x, separator) for t in truths)]
    if answer.status == "known":
        return [label for label in answer.labels if label not in truths]
    return []
