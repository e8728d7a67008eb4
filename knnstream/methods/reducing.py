"""Methods that keep only some of the examples.

`information` keeps those that say most about their class, and `random` is its control.
`representatives` covers the examples greedily with regions of one class each.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.base import KNN, Count, Method, Seed
from knnstream.methods.search import InvertedIndex, means, partition
from knnstream.methods.vectors import (
    Flags,
    Floats,
    Integers,
    TrainingSet,
    chi_square,
    class_tables,
    information_gain,
    rank_within,
)


@dataclass(kw_only=True, eq=False)
class InformationKNN(KNN):
    """Keep `keep` examples of each class: those with most information that are not noise.

    Noise only fills the places that a class has no other example for, so no class is lost.
    After `fit`, `ranks_` holds each text's place in its class. One with no selected word is last.
    """

    paper_features = 3000
    stop_list: bool = True
    keep: Count = 300
    seed: Seed = 0

    def _fit(self, examples: TrainingSet) -> None:
        self.ranks_ = np.full(len(examples.usable), len(examples.usable))
        self.ranks_[examples.usable] = self._rank(examples)
        kept = np.flatnonzero(self.ranks_[examples.usable] < self.keep)
        self._index = InvertedIndex(examples.vectors[kept])
        self._membership = examples.membership[kept]

    def _rank(self, examples: TrainingSet) -> Integers:
        classes = examples.classes
        clusters, _ = partition(examples.vectors, len(examples.names), means, self.seed)
        return rank_within(
            classes, noise(clusters, classes), -information(examples.counts, classes)
        )


class RandomSampleKNN(InformationKNN):
    """Keep `keep` examples of each class, drawn at random."""

    def _rank(self, examples: TrainingSet) -> Integers:
        draws = np.random.default_rng(self.seed).random(len(examples.classes))
        return rank_within(examples.classes, draws)


def information(counts: csr_array, classes: Integers) -> Floats:
    """Sum, over each text's words, count * information gain * chi-square for the text's class."""
    gain = information_gain(counts, classes)
    amounts = np.zeros(len(classes))
    for number, table in enumerate(class_tables(counts, classes)):
        members = np.flatnonzero(classes == number)
        amounts[members] = counts[members] @ (gain * chi_square(table))
    return amounts


def noise(clusters: Integers, classes: Integers) -> Flags:
    """Flag the examples that another class outnumbers in their cluster."""
    tally = csr_array((np.ones(len(classes)), (clusters, classes)))
    outnumbered: Flags = tally[clusters, classes] < tally.max(axis=1).toarray()[clusters]
    return outnumbered


@dataclass(kw_only=True, eq=False)
class Representatives(Method):
    """Compare a text with the representatives alone. There is no k.

    Of the regions that hold it, the one with the most similar representative wins, scoring above
    0.5. If none does, the one with the nearest border wins, scoring 0.5 at most.
    """

    def _fit(self, examples: TrainingSet) -> None:
        chosen, radii = Cover(examples.vectors, examples.classes).choose()
        by_class = np.argsort(examples.classes[chosen], kind="stable")
        chosen, self._radii = chosen[by_class], radii[by_class]
        self._class_starts = np.unique(examples.classes[chosen], return_index=True)[1]
        self._index = InvertedIndex(examples.vectors[chosen])

    def _score(self, queries: csr_array) -> Floats:
        self.comparisons += queries.shape[0] * self._index.size
        scores = []
        for _, block in self._index.blocks(queries):
            cosines = block.toarray()
            merits = np.where(cosines > self._radii, cosines, cosines - self._radii)
            scores.append(np.maximum.reduceat(merits, self._class_starts, axis=1))
        scaled: Floats = (1 + np.concatenate(scores)) / 2
        return scaled.clip(0, 1)


class Cover:
    """Chooses representatives. A radius is a similarity: a region holds what is more similar.

    An example's radius is its largest similarity to an uncovered rival, or to the border of a rival
    region, which is its similarity to that representative less that one's radius. The paper keeps
    all similarities and works out every radius in every round. Here a round revisits only the
    examples that it affected, and memory is linear.
    """

    def __init__(self, vectors: csr_array, classes: Integers) -> None:
        self._vectors, self._classes, self._index = vectors, classes, InvertedIndex(vectors)
        self._uncovered = np.ones(len(classes), bool)
        self._nearest_rival = np.zeros(len(classes), int)
        self._border = np.zeros(len(classes))
        self._radius = np.zeros(len(classes))
        self._reach = np.zeros(len(classes), int)

    def choose(self) -> tuple[Integers, Floats]:
        """Return the representatives, in the order chosen, and their radii."""
        chosen = []
        self._measure(np.arange(len(self._classes)))
        while self._uncovered.any():
            chosen.append(int(np.where(self._uncovered, self._reach, -1).argmax()))
            self._cover(chosen[-1])
        return np.array(chosen), self._radius[chosen]

    def _measure(self, examples: Integers) -> None:
        """Find these examples' radii, and how many uncovered others of their class each reaches."""
        for start, block in self._index.blocks(self._vectors[examples]):
            rows = examples[start : start + block.shape[0]]
            cosines = block.toarray() * self._uncovered
            cosines[np.arange(len(rows)), rows] = 0
            rivals = np.where(self._classes[rows, None] == self._classes, 0, cosines)
            self._nearest_rival[rows] = rivals.argmax(axis=1)
            self._radius[rows] = np.maximum(rivals.max(axis=1), self._border[rows])
            self._reach[rows] = (cosines > self._radius[rows, None]).sum(axis=1)

    def _cover(self, centre: int) -> None:
        cosines = self._index.similarities(self._vectors[[centre]]).toarray()[0]
        friends = self._classes == self._classes[centre]
        covered = self._uncovered & friends & (cosines > self._radius[centre])
        covered[centre] = True
        self._uncovered &= ~covered
        for _, block in self._index.blocks(self._vectors[np.flatnonzero(covered)]):
            self._reach -= friends * (block.toarray() > self._radius).sum(axis=0)
        rivals = self._uncovered & ~friends
        self._border[rivals] = np.maximum(self._border, cosines - self._radius[centre])[rivals]
        changed = covered[self._nearest_rival] | (self._border > self._radius)
        self._measure(np.flatnonzero(rivals & changed))
