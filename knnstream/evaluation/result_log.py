"""What was answered and what was true, in a few numbers a message and without the texts."""

from array import array
from collections import Counter
from typing import NamedTuple

from knnstream.results import Result, Status

SAMPLES_PER_CONFUSION = 3
SAMPLE_CHARS = 120
MAX_SAMPLED_CONFUSIONS = 1000

Truth = tuple[str, ...]


class LoggedAnswer(NamedTuple):
    status: Status
    best: str | None
    labels: tuple[str, ...]


class ResultLog:
    """One entry for each result, in the stream's order.

    A message's truth may come after its result, from feedback or as a correction. `positions`
    has each id's latest entry, and `taught_before` those that were examples from the start. The
    model answers these from memory, so they get no truth and are not scored.
    """

    def __init__(self) -> None:
        self.answers: list[LoggedAnswer] = []
        self.truths: list[Truth] = []
        self.confidences = array("d")
        self.novel_clusters: dict[int, str] = {}
        self.rules: dict[int, str] = {}  # the name of the rule that decided, by position
        self.positions: dict[str, int] = {}
        self.taught_before: set[int] = set()
        # Equal answers and truths share one object.
        self._answers: dict[tuple[object, ...], LoggedAnswer] = {}
        self._truths: dict[Truth, Truth] = {}
        self._confused: Counter[tuple[str, str]] = Counter()
        self._samples: dict[tuple[str, str], list[tuple[int, str]]] = {}

    def add(self, result: Result, truth: Truth, text: str, taught_before: bool = False) -> None:
        position = self.positions[result.id] = len(self.answers)
        if taught_before:
            self.taught_before.add(position)
            truth = ()
        best = result.candidates[0] if result.candidates else None
        key = (result.status, best.label if best else None, tuple(result.labels))
        answer = self._answers.get(key) or self._answers.setdefault(key, LoggedAnswer(*key))
        self.answers.append(answer)
        self.truths.append(self._truths.setdefault(truth, truth))
        self.confidences.append(best.confidence if best else 0.0)
        if result.cluster and result.cluster[0] == "n":
            self.novel_clusters[position] = result.cluster
        if result.rule:
            self.rules[position] = result.rule
        if truth and answer.best not in truth:
            self._sample(position, text)

    def correct(self, message_id: str, truth: Truth, text: str) -> None:
        """Make this the truth of the latest result with this id, if there is one."""
        position = self.positions.get(message_id)
        if position is None or position in self.taught_before:
            return
        if self.truths[position] != truth:
            self.truths[position] = self._truths.setdefault(truth, truth)
            if self.answers[position].best not in truth:
                self._sample(position, text)

    def samples(self, truth: str, predicted: str) -> list[str]:
        kept = self._samples.get((truth, predicted), [])
        return [text for position, text in kept if self.truths[position][0] == truth]

    def _sample(self, position: int, text: str) -> None:
        best = self.answers[position].best
        if best is None or not text:
            return
        pair = (self.truths[position][0], best)
        self._confused[pair] += 1
        if pair not in self._samples and len(self._samples) == MAX_SAMPLED_CONFUSIONS:
            common = sorted(self._samples, key=self._confused.__getitem__, reverse=True)
            self._samples = {kept: self._samples[kept] for kept in common[: len(common) // 2]}
        samples = self._samples.setdefault(pair, [])
        if len(samples) < SAMPLES_PER_CONFUSION:
            samples.append((position, text[:SAMPLE_CHARS]))
