"""kNN that skips the groups of examples whose ball misses the text."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.base import Count, Method
from knnstream.methods.search import GroupedIndex, InvertedIndex, vote
from knnstream.methods.training_set import Floats, Integers, TrainingSet, rank_within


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
