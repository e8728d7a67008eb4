"""The messages to which two runs of a replay gave different answers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from knnstream.evaluation.report import AnswerChange, Changes
from knnstream.evaluation.result_log import SAMPLE_CHARS, LoggedAnswer, ResultLog, Truth
from knnstream.evaluation.schedule import ReplayStep
from knnstream.events import Document

MAX_LISTED = 20
SAMPLES = 3

Effect = Literal["better", "worse"] | None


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


class ChangeLog:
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
