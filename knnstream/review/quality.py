"""Precision and recall of each node of the taxonomy, from pairs of given and predicted labels."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from knnstream.labels import lineage


class Quality(Struct):
    """How well a category, with all below it, is told from the others. None is not known."""

    examples: int
    precision: float | None
    recall: float | None
    confused_with: str | None  # The label that its examples most often get instead.


class Tally:
    """Counts an example for each node above its labels.

    >>> tally = Tally("/")
    >>> tally.add(("a/x",), ["a/y"])
    >>> tally.quality()["a"].recall, tally.quality()["a/x"]
    (1.0, Quality(examples=1, precision=None, recall=0.0, confused_with='a/y'))
    """

    def __init__(self, separator: str) -> None:
        self._lineage = functools.cache(lambda label: lineage(label, separator))
        self._given, self._predicted, self._both = Counter[str](), Counter[str](), Counter[str]()
        self._instead: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.examples = self._right = 0

    def add(self, given: Sequence[str], ranking: Sequence[str]) -> None:
        """An example is taken to get as many of its best labels as it was given."""
        wanted, got = self._nodes(given), self._nodes(ranking[: len(given)])
        self.examples += 1
        self._right += bool(ranking) and ranking[0] in given
        for node in got:
            self._predicted[node] += 1
        for node in wanted:
            self._given[node] += 1
            if node in got:
                self._both[node] += 1
            elif ranking and ranking[0] not in given:
                self._instead[node][ranking[0]] += 1

    def accuracy(self) -> float | None:
        return _share(self._right, self.examples)

    def quality(self) -> dict[str, Quality]:
        return {
            node: Quality(
                examples=count,
                precision=_share(self._both[node], self._predicted[node]),
                recall=_share(self._both[node], count),
                confused_with=next(
                    (label for label, _ in self._instead[node].most_common(1)), None
                ),
            )
            for node, count in sorted(self._given.items())
        }

    def _nodes(self, labels: Sequence[str]) -> set[str]:
        return {node for label in labels for node in self._lineage(label)}


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None
