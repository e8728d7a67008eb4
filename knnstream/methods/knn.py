"""`knn`: the baseline of every paper."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from knnstream.methods.base import Count, Method
from knnstream.methods.examples import Examples, Floats
from knnstream.methods.search import Index, vote


@dataclass(kw_only=True, eq=False)
class KNN(Method):
    """Compare a text with every example, and let the `k` nearest vote with their similarity."""

    k: Count = 30

    def _fit(self, examples: Examples) -> None:
        self._index = Index(examples.vectors)
        self._membership = examples.membership

    def _score(self, queries: csr_array) -> Floats:
        self.comparisons += queries.shape[0] * self._index.size
        return vote(self._index.nearest(queries, self.k), self._membership)
