"""`information`: kNN on the examples that say most about their class. `random` is its control."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.base import KNN, Count, Seed
from knnstream.methods.search import InvertedIndex, means, partition
from knnstream.methods.selection import chi_square, class_tables, information_gain
from knnstream.methods.vectors import Flags, Floats, Integers, TrainingSet, rank_within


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
