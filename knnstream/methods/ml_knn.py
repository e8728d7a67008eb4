"""`ml-knn`: a Bayes rule for each label, on how many neighbours carry it.

In `weighted-ml-knn` a neighbour counts by how typical its distance is.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta
from scipy.sparse import csr_array

from knnstream.methods.base import Method
from knnstream.methods.search import InvertedIndex, keep_best
from knnstream.methods.vectors import Floats, Integers, Selection, TrainingSet


@dataclass(kw_only=True, eq=False)
class MLKNN(Method):
    """Give a text each label that is likelier than not, given its count among the `k` nearest.

    How likely each count is, with the label and without, is learned from the examples' own
    neighbours, with Laplace `smoothing`.
    """

    multi_label: ClassVar[bool] = True

    selection: Selection = "frequency"
    k: Annotated[int, Meta(ge=1, le=1000)] = 10
    smoothing: Annotated[float, Meta(gt=0, le=1000)] = 1.0

    def _fit(self, examples: TrainingSet) -> None:
        self._index = InvertedIndex(examples.vectors)
        self._membership = examples.membership
        labels = np.arange(len(examples.names))
        # seen[has the label, label, count]: how many examples had that count of such neighbours.
        seen = np.zeros((2, len(labels), self.k + 1))
        for start, block in self._index.blocks(examples.vectors):
            # An example is not its own neighbour.
            block.data[block.indices == start + block.tocoo().row] = 0
            block.eliminate_zeros()
            has = examples.membership[start : start + block.shape[0]].toarray().astype(int)
            for count, share in self._whole_counts(keep_best(block, self.k)):
                np.add.at(seen, (has, labels, count), share)
        totals = seen.sum(axis=2, keepdims=True)
        prior = (self.smoothing + totals) / (2 * self.smoothing + self._index.size)
        likelihood = (self.smoothing + seen) / (self.smoothing * (self.k + 1) + totals)
        self._joint = prior * likelihood

    def _score(self, queries: csr_array) -> Floats:
        self.comparisons += queries.shape[0] * self._index.size
        labels = np.arange(len(self.classes_))
        counts = self._whole_counts(self._index.nearest(queries, self.k))
        lacks, has = np.sum([share * self._joint[:, labels, count] for count, share in counts], 0)
        posterior: Floats = has / (has + lacks)
        return posterior

    def _choose(self, queries: csr_array, scores: Floats) -> list[list[str]]:
        ranked = np.argsort(-scores, axis=1, kind="stable")
        return [
            [self.classes_[label] for label in labels[row[labels] > 0.5]]
            for row, labels in zip(scores, ranked, strict=True)
        ]

    def _count(self, neighbors: csr_array) -> Floats:
        """Return how many of each text's neighbours carry each label."""
        counts: Floats = (neighbors.sign() @ self._membership).toarray()
        return counts

    def _whole_counts(self, neighbors: csr_array) -> list[tuple[Integers, Floats]]:
        """Share each count between the whole numbers beside it: a weighted one is a fraction."""
        counts = self._count(neighbors)
        below = counts.astype(int).clip(max=self.k - 1)
        return [(below, below + 1 - counts), (below + 1, counts - below)]


@dataclass(kw_only=True, eq=False)
class WeightedMLKNN(MLKNN):
    """For each label, weigh a neighbour by 1 - |its distance - the label's mean inner distance|.

    The label's count becomes the weight of the neighbours that carry it, over that of all of them,
    with it or without, times their number. Distance is 1 - cosine.
    """

    def _fit(self, examples: TrainingSet) -> None:
        sizes = examples.membership.sum(axis=0)
        # The squared length of a sum of unit vectors is their number plus all their cosines.
        cosines = (examples.membership.T @ examples.vectors).power(2).sum(axis=1) - sizes
        self._inner_similarity = cosines / np.maximum(sizes * (sizes - 1), 1)
        super()._fit(examples)

    def _count(self, neighbors: csr_array) -> Floats:
        weights = 1 - abs(neighbors.data[:, None] - self._inner_similarity)
        carries = self._membership[neighbors.indices]
        pairs = np.arange(neighbors.nnz)
        shape = (neighbors.shape[0], neighbors.nnz)
        pairs_of_text = csr_array((np.ones(neighbors.nnz), pairs, neighbors.indptr), shape=shape)
        carried = (pairs_of_text @ carries.multiply(weights)).toarray()
        totals = pairs_of_text @ weights
        found = np.diff(neighbors.indptr)[:, None]
        counts: Floats = found * carried / np.where(totals > 0, totals, 1)
        return counts
