"""The two things that a stream can be replayed on: the daemon's pipeline, and a batch method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from knnstream.errors import InputError
from knnstream.events import (
    FIRST,
    Document,
    Forget,
    Learn,
    Teaching,
    labels_by_question,
    with_labels,
)
from knnstream.messages.message import Message
from knnstream.pipeline import Outcome, Pipeline
from knnstream.results import Result
from knnstream.rising import MIN_MESSAGES
from knnstream.settings import ModelSettings
from knnstream.state.replica import Replica
from knnstream.state.text_memory import RecentTexts

if TYPE_CHECKING:
    from knnstream.methods import Method
    from knnstream.model.model import Model

FIRST_FIT = 20
REFIT_AFTER_SHARE = 0.25


class PipelineTagger:
    """The daemon's own pipeline, on a model that is stored nowhere.

    Its results are those of the `question`.
    """

    def __init__(
        self,
        name: str,
        model: Model,
        recent_texts: int,
        rising_from: int | None = MIN_MESSAGES,
        question: str = FIRST,
    ) -> None:
        from knnstream.model.model import warm_up
        from knnstream.model.preparing import prepare_encoder

        warm_up()
        prepare_encoder(model)
        self.name = name
        self.model = model
        self.rising_from = rising_from  # The messages that a rising topic needs. None is off.
        self.settings = model.settings
        self.question = question
        self.multi_label = model.of(question).settings.multi_label
        self.pipeline = Pipeline(Replica.scratch(model), memory=RecentTexts(recent_texts))

    @property
    def examples(self) -> Mapping[str, Learn]:
        return self.model.of(self.question).examples

    def train(self, messages: Sequence[Message]) -> Outcome:
        return self.process(messages)

    def process(self, messages: Sequence[Message]) -> Outcome:
        outcome = self.pipeline.process(messages)
        if self.question:
            outcome.results[:] = [each and each.of(self.question) for each in outcome.results]
        return outcome

    def tag_alone(self, document: Document) -> None:
        self.model.tag([document])


class MethodTagger:
    """A published method. It cannot learn one example, so it is fitted again as they grow."""

    def __init__(
        self,
        name: str,
        method: Method,
        settings: ModelSettings,
        examples: Mapping[str, Learn],
        question: str = FIRST,
    ) -> None:
        self.name, self.question = name, question
        self.method = method
        self.settings = settings
        self.multi_label = method.multi_label
        self.examples = dict(examples)
        self.comparisons = 0
        self._fitted_on = 0
        self._changes = len(examples)

    def train(self, messages: Sequence[Message]) -> Outcome:
        for message in messages:
            if message.teaching:
                self._teach(message.teaching)
        return Outcome([None] * len(messages))

    def fit(self) -> None:
        examples = self.examples.values()
        self._changes = self._fitted_on = 0
        self.method.fit(
            [example.document for example in examples],
            [example.labels for example in examples],
        )
        self._fitted_on = len(examples)

    def process(self, messages: Sequence[Message]) -> Outcome:
        outcome = Outcome([None] * len(messages))
        pending: dict[int, Document] = {}
        for index, message in enumerate(messages):
            if message.document:
                pending[index] = message.document
            if message.teaching is None:
                continue
            self._teach(message.teaching)
            if self._changes >= max(FIRST_FIT, REFIT_AFTER_SHARE * len(self.examples)):
                self._tag(pending, outcome)
                self._fit_if_possible()
        self._tag(pending, outcome)
        return outcome

    def tag_alone(self, document: Document) -> None:
        if self._fitted_on:
            self.method.tag([document])

    def _teach(self, event: Teaching) -> None:
        if not isinstance(event, Forget):
            if not (labels := labels_by_question(event).get(self.question)):
                return
            event = with_labels(event, {FIRST: labels})
        self._changes += 1
        stored = self.examples.pop(event.id, None)
        if isinstance(event, Learn):
            self.examples[event.id] = event
        elif stored and not isinstance(event, Forget):
            self.examples[event.id] = Learn(stored.id, stored.text, event.labels, stored.title)

    def _fit_if_possible(self) -> None:
        """Early in a stream a method may find too few examples to choose its features from."""
        try:
            self.fit()
        except InputError:
            return

    def _tag(self, pending: dict[int, Document], outcome: Outcome) -> None:
        documents = list(pending.values())
        if self._fitted_on and documents:
            before = self.method.comparisons
            results = self.method.tag(documents)
            self.comparisons += self.method.comparisons - before
        else:
            results = [
                Result(d.id, "unknown", None, [], 0.0, [], None, 0, "novel") for d in documents
            ]
        for index, result in zip(pending, results, strict=True):
            outcome.results[index] = result
        pending.clear()


Tagger = PipelineTagger | MethodTagger
