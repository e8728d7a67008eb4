"""`cluster`: the single-pass cluster index as published."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy.sparse import csr_array

from knnstream.methods.base import Count, Method
from knnstream.methods.search import InvertedIndex, keep_best, vote
from knnstream.methods.vectors import Floats, Integers, TrainingSet, one_hot, unit_rows

Threshold = Annotated[float, Meta(gt=0, le=1)]


@dataclass(kw_only=True, eq=False)
class ClusterKNN(Method):
    """Compare a text with the clusters' centres, and then with the members of the best `m`."""

    k: Count = 30
    m: Count = 30
    centre_threshold: Threshold = 0.85
    member_threshold: Threshold = 0.7

    def _title_weight(self) -> int:
        return self.settings.title_weight

    def _fit(self, examples: TrainingSet) -> None:
        self._vectors, self._membership = examples.vectors, examples.membership
        self.clusters_ = single_pass(self._vectors, self.centre_threshold, self.member_threshold)
        self._members = csr_array(one_hot(self.clusters_).T)
        self._centres = InvertedIndex(unit_rows(self._members @ self._vectors))

    def _score(self, queries: csr_array) -> Floats:
        pairs = self._centres.nearest(queries, self.m) @ self._members
        self.comparisons += queries.shape[0] * self._centres.size + pairs.nnz
        for row, (start, end) in enumerate(pairwise(pairs.indptr)):
            members = self._vectors[pairs.indices[start:end]]
            pairs.data[start:end] = members @ queries[[row]].toarray()[0]
        return vote(keep_best(pairs, self.k), self._membership)


def single_pass(vectors: csr_array, centre_threshold: float, member_threshold: float) -> Integers:
    """Put each vector in the nearest cluster that passes both thresholds, or in a new one.

    No centre is stored. Its cosine with a vector is the sum of the members' cosines over the length
    of the members' sum, and a cluster with a member under the threshold is out in any case.
    """
    clusters: list[int] = []
    sizes: list[int] = []
    squared_lengths: list[float] = []
    for _, block in InvertedIndex(vectors).blocks(vectors):
        block.data[block.data < member_threshold] = 0
        block.eliminate_zeros()
        for start, end in pairwise(block.indptr):
            close = defaultdict(list)
            for other, cosine in zip(block.indices[start:end], block.data[start:end], strict=True):
                if other < len(clusters):
                    close[clusters[other]].append(cosine)
            fits = {
                cluster: sum(cosines) / sqrt(squared_lengths[cluster])
                for cluster, cosines in sorted(close.items())
                if len(cosines) == sizes[cluster]
            }
            best = max(fits, key=fits.__getitem__, default=None)
            if best is None or fits[best] < centre_threshold:
                best = len(sizes)
                sizes.append(0)
                squared_lengths.append(0.0)
            clusters.append(best)
            sizes[best] += 1
            squared_lengths[best] += 2 * sum(close[best]) + 1
    return np.array(clusters)
