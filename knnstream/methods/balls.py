"""kNN that skips each group of examples whose bounding ball misses the text.

The groups are the classes in `domain`, and clusters in `k-medoids` and `k-means`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.base import Count, Method, Seed
from knnstream.methods.search import GroupedIndex, InvertedIndex, means, medoids, partition, vote
from knnstream.methods.selection import Selection
from knnstream.methods.vectors import (
    Floats,
    Integers,
    TrainingSet,
    document_frequency,
    rank_within,
    unit_rows,
)
from knnstream.settings import Share


@dataclass(kw_only=True, eq=False)
class BallKNN(Method):
    """A ball holds the vectors whose cosine with its centre is at least its floor.

    A text that lies in no ball is compared with every example: the papers leave that case open.
    """

    k: Count

    def _fit_balls(
        self, examples: TrainingSet, groups: Integers, centres: csr_array, left_out: float = 0
    ) -> None:
        """Give each group the smallest ball that leaves out at most that share of its members."""
        self._centres = InvertedIndex(centres)
        self._index = GroupedIndex(examples.vectors, groups)
        self._membership = examples.membership
        cosines = np.concatenate(
            [
                block[np.arange(block.shape[0]), groups[start : start + block.shape[0]]]
                for start, block in self._centres.blocks(examples.vectors)
            ]
        )
        outside = (left_out * self._index.sizes).round(9).astype(int)
        outside = outside.clip(max=self._index.sizes - 1)
        on_edge = rank_within(groups, cosines) == outside[groups]
        self._floors = np.empty(self._centres.size)
        self._floors[groups[on_edge]] = cosines[on_edge]

    def _score(self, queries: csr_array) -> Floats:
        opened = self._centres.similarities(queries).toarray() >= self._floors
        opened[~opened.any(axis=1)] = True
        self.comparisons += opened.size + int(opened.sum(axis=0) @ self._index.sizes)
        return vote(self._index.nearest(queries, self.k, opened), self._membership)


@dataclass(kw_only=True, eq=False)
class DomainKNN(BallKNN):
    """A class's domain is the ball around its mean that leaves out the share `left_out` of it.

    Among unit vectors, a bound on the distance to the mean is a bound on the cosine with it.
    """

    paper_features = 1000
    k: Count = 50
    left_out: Share = 0.04

    def _fit(self, examples: TrainingSet) -> None:
        centres = unit_rows(examples.membership.T @ examples.vectors)
        self._fit_balls(examples, examples.classes, centres, self.left_out)


@dataclass(kw_only=True, eq=False)
class KMedoidsKNN(BallKNN):
    """Skip a cluster when the text is less like its medoid than its least similar member is."""

    selection: Selection = "frequency"
    stop_list: bool = True
    k: Count = 20
    clusters_per_class: Count = 3
    seed: Seed = 0

    def _paper_features(self, counts: csr_array) -> int:
        """The paper keeps the words that are in at least 200 of its 2,905 texts."""
        return int((document_frequency(counts) >= 200 / 2905 * counts.shape[0]).sum())

    def _fit(self, examples: TrainingSet) -> None:
        size = self.clusters_per_class * len(examples.names)
        self._fit_balls(examples, *partition(examples.vectors, size, self._centres_of, self.seed))

    def _centres_of(self, vectors: csr_array, clusters: Integers) -> csr_array:
        return medoids(vectors, clusters)


class KMeansKNN(KMedoidsKNN):
    """The same with each cluster's mean as its centre."""

    def _centres_of(self, vectors: csr_array, clusters: Integers) -> csr_array:
        return means(vectors, clusters)
