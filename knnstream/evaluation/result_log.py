"""What each run answered and what was true, in a few numbers a message; and where runs differ."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from knnstream.evaluation.report import AnswerChange, Changes
from knnstream.evaluation.schedule import ReplayStep
from knnstream.events import Document
from knnstream.results import Result, Status

SAMPLES_PER_CONFUSION = 3
SAMPLE_CHARS = 120
MAX_SAMPLED_CONFUSIONS = 1000

Truth = tuple[str, ...]

MAX_LISTED = 20
SAMPLES = 3

Effect = Literal["better", "worse"] | None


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


class ChangedMessage(NamedTuple):
    document: Document
    before: LoggedAnswer
    after: LoggedAnswer
    truth: Truth

    @property
    def effect(self) -> Effect:
        """None without a true label, or if the two answers are equally right."""
        gain = _merit(self.after, self.truth) - _merit(self.before, self.truth)
        return None if not gain else "better" if gain > 0 else "worse"


class RunComparison:
    """Compares a run with the baseline. It keeps the texts only of the messages that differ."""

    def __init__(self, baseline: ResultLog, log: ResultLog) -> None:
        self._baseline, self._log = baseline, log
        self._changed: list[tuple[Document, int, int]] = []
        self._compared = 0

    def note(
        self, steps: Iterable[ReplayStep], before: Mapping[int, int], after: Mapping[int, int]
    ) -> None:
        """`before` and `after` map a step's `read` to its position in each run's log."""
        for step in steps:
            if (document := step.message.document) and step.read in before and step.read in after:
                old, new = before[step.read], after[step.read]
                self._compared += 1
                if _differ(self._baseline.answers[old], self._log.answers[new]):
                    self._changed.append((document, old, new))

    def messages(self) -> Iterator[ChangedMessage]:
        """Read them after the stream, since a true label may come long after its message."""
        for document, old, new in self._changed:
            before, after = self._baseline.answers[old], self._log.answers[new]
            yield ChangedMessage(document, before, after, self._log.truths[new])

    def summary(self, baseline_name: str) -> Changes:
        effects: Counter[Effect] = Counter()
        texts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for each in self.messages():
            effects[each.effect] += 1
            text = each.document.text or each.document.title
            texts[wording(each.before), wording(each.after)].append(text)
        commonest = [
            AnswerChange(*pair, len(own), [text[:SAMPLE_CHARS] for text in own[:SAMPLES]])
            for pair, own in sorted(texts.items(), key=lambda item: -len(item[1]))[:MAX_LISTED]
        ]
        better, worse = effects["better"], effects["worse"]
        return Changes(baseline_name, self._compared, effects.total(), better, worse, commonest)


def wording(answer: LoggedAnswer) -> str:
    """Its labels, with its status unless that is `known`.

    >>> wording(LoggedAnswer("partial", "a/b", ("a",))), wording(LoggedAnswer("unknown", "a/b", ()))
    ('a (partial)', '(unknown)')
    """
    labels = "" if answer.status == "discovered" else ", ".join(sorted(answer.labels))
    return labels if answer.status == "known" else f"{labels} ({answer.status})".lstrip()


def _differ(before: LoggedAnswer, after: LoggedAnswer) -> bool:
    """Each run names the categories that it discovers anew, so those all count as one answer."""
    if before.status != after.status:
        return True
    return before.status != "discovered" and set(before.labels) != set(after.labels)


def _merit(answer: LoggedAnswer, truth: Truth) -> int:
    """Its right labels less its wrong ones, so that abstaining beats a wrong answer."""
    if answer.status != "known" or not truth:
        return 0
    return sum(1 if label in truth else -1 for label in answer.labels)
