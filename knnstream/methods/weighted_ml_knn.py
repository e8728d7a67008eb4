"""`weighted-ml-knn`: ML-kNN whose neighbours count by how typical their distance is."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.ml_knn import MLKNN
from knnstream.methods.training_set import Floats, TrainingSet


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
