"""One tagger's way through the stream: feed it, time it, and note what it answers."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import get_args

import msgspec
import numpy as np

from knnstream.evaluation.clustering import score_discovery
from knnstream.evaluation.ledger import Ledger, Truth
from knnstream.evaluation.protocol import Step
from knnstream.evaluation.report import Discovery, Growth, Percentiles, Run, Speed
from knnstream.evaluation.scores import score
from knnstream.evaluation.taggers import MethodTagger, PipelineTagger, Tagger
from knnstream.events import Forget, Learn
from knnstream.messages import Message
from knnstream.pipeline import Outcome
from knnstream.results import Status

MAX_GROWTH_POINTS = 200


class Trial:
    def __init__(self, tagger: Tagger) -> None:
        self.tagger = tagger
        self._model = tagger.model if isinstance(tagger, PipelineTagger) else None
        self._ledger = Ledger()
        self._statuses: Counter[str] = Counter(dict.fromkeys(get_args(Status), 0))
        self._refused = self._births = self._taught_before = 0
        self._first_examples: dict[str, Learn] = {}
        self._growth: list[Growth] = []
        self._train_seconds = 0.0
        self._batch_seconds: list[float] = []
        self._batch_sizes: list[int] = []
        self._probe_seconds: list[float] = []
        # Nothing is renamed during a replay, so a label always leads to the same category.
        self._resolve = cache(self._resolved)

    def train(self, messages: Sequence[Message]) -> Outcome:
        started = time.perf_counter()
        outcome = self.tagger.train(messages)
        self._train_seconds += time.perf_counter() - started
        self._refused += len(outcome.refused)
        return outcome

    def start(self) -> None:
        """End the training, if there was any."""
        if isinstance(self.tagger, MethodTagger) and self.tagger.examples:
            started = time.perf_counter()
            self.tagger.fit()
            self._train_seconds += time.perf_counter() - started
        self._first_examples = dict(self.tagger.examples)
        self._note_growth()

    def feed(self, steps: Sequence[Step]) -> Outcome:
        messages = [step.message for step in steps]
        if first := messages[0].document:
            started = time.perf_counter()
            self.tagger.probe(first)
            self._probe_seconds.append(time.perf_counter() - started)
        started = time.perf_counter()
        outcome = self.tagger.process(messages)
        self._batch_seconds.append(time.perf_counter() - started)
        self._batch_sizes.append(len(messages))
        self._note(steps, outcome)
        self._note_growth()
        return outcome

    def finish(self) -> Run:
        tagger, ledger = self.tagger, self._ledger
        settings = msgspec.to_builtins(tagger.settings)
        if isinstance(tagger, MethodTagger):
            settings = tagger.method.get_params()
        return Run(
            name=tagger.name,
            settings=settings,
            tagged=self._statuses.total(),
            scored=sum(map(bool, ledger.truths)),
            refused=self._refused,
            taught_before=self._taught_before,
            statuses=dict(self._statuses),
            scores=score(
                ledger,
                tagger.settings.separator,
                multi_label=tagger.multi_label,
                calibrated=self._model is not None,
            ),
            discovery=self._discovery(),
            growth=self._growth[:: -(1 + len(self._growth) // MAX_GROWTH_POINTS)][::-1],
            speed=self._speed(),
        )

    def _note(self, steps: Sequence[Step], outcome: Outcome) -> None:
        self._births += len(outcome.births)
        self._refused += len(outcome.refused)
        for index, (step, result) in enumerate(zip(steps, outcome.results, strict=True)):
            event, document = step.truth, step.message.document
            truth = (
                () if event is None or isinstance(event, Forget) else self._resolve(event.labels)
            )
            if result and document:
                self._ledger.add(result, truth, document.text or document.title)
                self._statuses[result.status] += not step.silent
                if example := self._first_examples.get(document.id):
                    self._taught_before += example.text == document.text
            elif event and truth:
                # A label that came without its text teaches nothing, but it is still true.
                refusal = outcome.refused.get(index)
                if refusal is None or refusal.reason == "unknown_id":
                    text = event.text if isinstance(event, Learn) else ""
                    self._ledger.correct(event.id, truth, text)

    def _resolved(self, labels: Truth) -> Truth:
        return tuple(dict.fromkeys(map(self._model.resolve, labels))) if self._model else labels

    def _note_growth(self) -> None:
        if self._model:
            now, seen = self._model.counts(), len(self._ledger.answers)
            self._growth.append(
                Growth(seen, now.examples, now.clusters, now.categories, now.discovered)
            )

    def _discovery(self) -> Discovery | None:
        if self._model is None or self._model.settings.discovery.mode == "off":
            return None
        found = [category for category in self._model.categories() if category.kind == "discovered"]
        return score_discovery(self._ledger, found, self._births)

    def _speed(self) -> Speed:
        seconds, tagged = sum(self._batch_seconds), self._statuses.total()
        comparisons = self.tagger.comparisons if isinstance(self.tagger, MethodTagger) else 0
        return Speed(
            seconds=seconds,
            train_seconds=self._train_seconds or None,
            messages_per_second=tagged / seconds if tagged else None,
            latency_ms=_percentiles(self._probe_seconds),
            batch_latency_ms=_percentiles(self._batch_seconds, self._batch_sizes),
            comparisons_per_message=comparisons / tagged if comparisons and tagged else None,
        )


def _percentiles(seconds: list[float], weights: list[int] | None = None) -> Percentiles | None:
    if not seconds:
        return None
    points = np.percentile(seconds, [50, 90, 99, 100], weights=weights, method="inverted_cdf")
    return Percentiles(*(points * 1000).tolist())
