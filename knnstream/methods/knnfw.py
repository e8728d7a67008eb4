"""`knnfw`: kNN with feature weights, in which every feature holds a vote of its own."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.base import Count, Method, Seed
from knnstream.methods.examples import Examples, Floats, Integers
from knnstream.methods.relieff import relieff
from knnstream.methods.search import shares
from knnstream.methods.selection import Selection


@dataclass(kw_only=True, eq=False)
class KNNFW(Method):
    """For each feature, the `k` examples nearest in that feature alone vote with its weight.

    Weights are ReliefF's, from `probes` examples and their `relief_neighbors` in each class; a
    feature with no positive weight has no vote. With `voters="present"`, neither has a word
    that the text lacks. A feature's search counts as `k` comparisons, each of one number.
    """

    features: Count | None = 1500
    selection: Selection = "quota"
    k: Count = 35
    voters: Literal["all", "present"] = "all"
    probes: Count = 500
    relief_neighbors: Count = 10
    seed: Seed = 0

    def _fit(self, examples: Examples) -> None:
        vectors, classes = examples.vectors, examples.classes
        probes = np.random.default_rng(self.seed).permutation(len(classes))[: self.probes]
        self.weights_ = relieff(vectors, classes, self.relief_neighbors, probes).clip(min=0)
        by_feature = csr_array(vectors.T)
        self._axes = {
            feature: Axis(by_feature[[feature]].toarray()[0], classes)
            for feature in np.flatnonzero(self.weights_).tolist()
        }

    def _score(self, queries: csr_array) -> Floats:
        votes = np.zeros((queries.shape[0], len(self.classes_)))
        by_feature = csr_array(queries.T)
        for feature, (start, end) in enumerate(pairwise(by_feature.indptr)):
            if feature not in self._axes or (self.voters == "present" and start == end):
                continue
            values = np.append(by_feature.data[start:end], 0)
            bags = self.weights_[feature] * self._axes[feature].bags(values, self.k)
            present, absent = bags[:-1], bags[-1]
            if self.voters == "all":
                votes += absent
                present -= absent
            votes[by_feature.indices[start:end]] += present
            self.comparisons += self.k * (len(votes) if self.voters == "all" else len(present))
        return shares(votes.clip(min=0))


class Axis:
    """The examples along one feature: its distinct values, and the classes found at each."""

    def __init__(self, values: Floats, classes: Integers) -> None:
        self._values, places, self._sizes = np.unique(
            values, return_inverse=True, return_counts=True
        )
        self._classes = csr_array((np.ones(len(classes)), (places, classes)))

    def bags(self, values: Floats, k: int) -> Floats:
        """Count the classes among the `k` examples nearest to each value.

        Examples of equal value, as the many at 0 are, share the places left for them equally.
        """
        reach = min(k, len(self._values))
        window = np.searchsorted(self._values, values)[:, None] + np.arange(-reach, reach)
        places = window.clip(0, len(self._values) - 1)
        distances = np.where(window == places, abs(self._values[places] - values[:, None]), np.inf)
        order = np.argsort(distances, axis=1, kind="stable")[:, :reach]
        places = np.take_along_axis(places, order, axis=1)
        sizes = self._sizes[places]
        taken = (k - (sizes.cumsum(axis=1) - sizes)).clip(0, sizes) / sizes
        starts = reach * np.arange(len(values) + 1)
        shape = (len(values), len(self._values))
        chosen = csr_array((taken.ravel(), places.ravel(), starts), shape=shape)
        bags: Floats = (chosen @ self._classes).toarray()
        return bags
