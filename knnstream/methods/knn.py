"""`knn`: the baseline of every paper."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from knnstream.methods.base import Count, Method
from knnstream.methods.search import InvertedIndex, vote
from knnstream.methods.training_set import Floats, TrainingSet


@dataclass(kw_only=True, eq=False)
class KNN(Method):
    """Compare a text with every example, and let the `k` nearest vote with their similarity."""

    k: Count = 30

    def _fit(self, examples: TrainingSet) -> None:
        self._index = InvertedIndex(examples.vectors)
        self._membership = examples.membership

    def _score(self, queries: csr_array) -> Floats:
        self.comparisons += queries.shape[0] * self._index.size
        return vote(self._index.nearest(queries, self.k), self._membership)
