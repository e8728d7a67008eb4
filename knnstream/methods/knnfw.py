"""`knnfw`: kNN with feature weights, in which every feature holds a vote of its own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack

from knnstream.methods.base import Count, Method, Seed
from knnstream.methods.search import BLOCK_PAIRS, InvertedIndex, shares
from knnstream.methods.vectors import Floats, Integers, Selection, TrainingSet, rank_within


@dataclass(kw_only=True, eq=False)
class KNNFW(Method):
    """For each feature, the `k` examples nearest in that feature alone share its vote.

    A vote weighs 1 plus the feature's ReliefF score, from `probes` examples and their
    `relief_neighbors` in each class. With `voters="present"` only the text's own words vote,
    through the examples that hold them. A feature's search counts as `k` comparisons.
    """

    paper_features = 1500
    selection: Selection = "quota"
    stop_list: bool = True
    k: Count = 35
    voters: Literal["all", "present"] = "present"
    probes: Count = 500
    relief_neighbors: Count = 10
    seed: Seed = 0

    def _fit(self, examples: TrainingSet) -> None:
        vectors, classes = examples.vectors, examples.classes
        probes = np.random.default_rng(self.seed).permutation(len(classes))[: self.probes]
        self.weights_ = 1 + relieff(vectors, classes, self.relief_neighbors, probes)
        self._search = FeatureSearch(examples, self.k, with_zeros=self.voters == "all")

    def _score(self, queries: csr_array) -> Floats:
        cells = queries.tocoo()
        ballots = csr_array((self.weights_[cells.col], (cells.row, np.arange(cells.nnz))))
        found = self._search.class_shares(cells.col, cells.data)
        if self.voters == "present":
            self.comparisons += self.k * cells.nnz
            return shares((ballots @ found).toarray())
        features = np.arange(len(self.weights_))
        absent = self._search.class_shares(features, np.zeros(len(features)))
        self.comparisons += self.k * len(features) * queries.shape[0]
        votes = self.weights_ @ absent + (ballots @ (found - absent[cells.col])).toarray()
        return shares(votes.clip(min=0))


class FeatureSearch:
    """Finds the `k` nearest examples along single features.

    A point is a feature and a value, held as one complex number because numpy sorts and
    searches those by the real part first. `with_zeros` includes the examples that lack a word.
    """

    def __init__(self, examples: TrainingSet, k: int, *, with_zeros: bool) -> None:
        cells = examples.vectors.tocoo()
        points, classes = cells.col + 1j * cells.data, examples.classes[cells.row]
        counts = np.ones(cells.nnz)
        if with_zeros:
            holders = (examples.vectors.sign().T @ examples.membership).toarray()
            lacking = coo_array(examples.membership.sum(axis=0) - holders)
            points, classes = np.append(points, lacking.row), np.append(classes, lacking.col)
            counts = np.append(counts, lacking.data)
        self._points, places = np.unique(points, return_inverse=True)
        self._classes = csr_array((counts, (places, classes)))
        self._sizes = self._classes.sum(axis=1)
        self._k, self._reach = k, min(k, len(examples.classes))

    def class_shares(self, features: Integers, values: Floats) -> csr_array:
        """Return a row for each feature and value: each class's share of the nearest examples."""
        points, step = features + 1j * values, BLOCK_PAIRS // (8 * self._reach) + 1
        blocks = [self._nearest(points[at : at + step]) for at in range(0, len(points), step)]
        return vstack(blocks, format="csr") @ self._classes

    def _nearest(self, points: Floats) -> csr_array:
        """Examples of equal value share the places that are left for them equally."""
        reach = self._reach
        window = np.searchsorted(self._points, points)[:, None] + np.arange(-reach, reach)
        places = window.clip(0, len(self._points) - 1)
        offsets = self._points[places] - points[:, None]
        sizes = self._sizes[places] * ((window == places) & (offsets.real == 0))
        order = np.argsort(abs(offsets.imag), axis=1, kind="stable")
        places, sizes = (np.take_along_axis(each, order, axis=1) for each in (places, sizes))
        taken = shares((self._k - (sizes.cumsum(axis=1) - sizes)).clip(0, sizes))
        rows, columns = taken.nonzero()
        entries = (taken[rows, columns] / sizes[rows, columns], (rows, places[rows, columns]))
        return csr_array(entries, shape=(len(points), len(self._points)))


def relieff(vectors: csr_array, classes: Integers, neighbors: int, probes: Integers) -> Floats:
    """Return each feature's weight, from -1 to 1, judged at the examples numbered in `probes`.

    Each probe is compared with its nearest `neighbors` of every class. The mean difference from
    its own class counts against a feature, and that from the others for it, by their sizes.
    """
    sizes = np.bincount(classes)
    index = InvertedIndex(vectors)
    weights = np.zeros(vectors.shape[1])
    for probe in probes:
        vector = vectors[[probe]]
        similarities = index.similarities(vector).toarray()[0]
        similarities[probe] = -np.inf
        near = np.flatnonzero(rank_within(classes, -similarities) < neighbors)
        near = near[near != probe]
        own = classes[probe]
        class_weights = sizes / max(len(classes) - sizes[own], 1)
        class_weights[own] = -1
        shares = class_weights[classes[near]] / np.bincount(classes[near])[classes[near]]
        weights += _summed_differences(vectors[near], vector.toarray()[0], shares)
    spread = vectors.max(axis=0).toarray() - vectors.min(axis=0).toarray()
    scaled: Floats = weights / np.where(spread > 0, spread, 1) / len(probes)
    return scaled


def _summed_differences(rows: csr_array, vector: Floats, shares: Floats) -> Floats:
    """Return the sum of share * |row - vector| over the rows, without making them dense."""
    excess = rows.copy()
    excess.data = np.abs(rows.data - vector[rows.indices]) - vector[rows.indices]
    total: Floats = shares.sum() * vector + shares @ excess
    return total
