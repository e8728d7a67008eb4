"""Methods that compare a text with only some of the examples, chosen anew for each text.

`cluster` opens the nearest clusters of a single-pass index, and `dm-knn` the subtrees that survive
each level. `domain`, `k-medoids` and `k-means` skip each class or cluster whose bounding ball
misses the text.
"""

from collections import defaultdict
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise
from math import sqrt
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta
from scipy.sparse import csr_array

from knnstream.engine.walk import before_first_gap
from knnstream.labels import lineage
from knnstream.methods.base import Count, Method, Seed
from knnstream.methods.search import (
    GroupedIndex,
    InvertedIndex,
    keep_best,
    means,
    medoids,
    partition,
    vote,
)
from knnstream.methods.vectors import (
    Flags,
    Floats,
    Integers,
    Selection,
    TrainingSet,
    document_frequency,
    one_hot,
    rank_within,
    unit_rows,
)
from knnstream.settings import Share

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


class Level(NamedTuple):
    """The voters of one level, grouped by their node of the level above, and their own nodes."""

    voters: GroupedIndex
    membership: csr_array


@dataclass(kw_only=True, eq=False)
class DMKNN(Method):
    """Search anew at each level of the labels, within the subtrees that survived the level above.

    The categories ranked before the first gap of `margin` in the vote survive. Above the last
    level the voters are the examples, or with `upper_levels="centres"` the categories' centres.
    A text that leaves several survivors at the last level gets a new category of its own.
    """

    k: Count = 30
    margin: Share = 0.1
    upper_levels: Literal["examples", "centres"] = "examples"

    def _fit(self, examples: TrainingSet) -> None:
        self._paths = [lineage(name, self.settings.separator) for name in examples.names]
        depth = max(map(len, self._paths))
        self._levels = []
        parents: Integers = np.zeros_like(examples.classes)
        for level in range(1, depth + 1):
            # A label that ends above this level stands in for a child of itself.
            ancestors = [path[:level][-1] for path in self._paths]
            nodes = np.unique(ancestors, return_inverse=True)[1][examples.classes]
            if self.upper_levels == "centres" and level < depth:
                centres = unit_rows(one_hot(nodes).T @ examples.vectors)
                numbers, firsts = np.unique(nodes, return_index=True)
                self._levels.append(Level(GroupedIndex(centres, parents[firsts]), one_hot(numbers)))
            else:
                self._levels.append(Level(GroupedIndex(examples.vectors, parents), one_hot(nodes)))
            parents = nodes

    def _score(self, queries: csr_array) -> Floats:
        votes: Floats = np.ones((queries.shape[0], 1))
        for voters, membership in self._levels:
            opened = self._survivors(votes)
            self.comparisons += int(opened.sum(axis=0) @ voters.sizes)
            votes = vote(voters.nearest(queries, self.k, opened), membership)
        return votes

    def _survivors(self, votes: Floats) -> Flags:
        survivors = np.zeros(votes.shape, bool)
        for flags, row in zip(survivors, votes, strict=True):
            voted = np.flatnonzero(row)
            ranked = voted[np.argsort(-row[voted], kind="stable")]
            flags[ranked[: before_first_gap(row[ranked].tolist(), self.margin)]] = True
        return survivors

    def _choose(self, queries: csr_array, scores: Floats) -> list[list[str]]:
        chosen = []
        for row, flags in enumerate(self._survivors(scores)):
            paths = [self._paths[number] for number in np.flatnonzero(flags)]
            if len(paths) > 1:
                chosen.append([self._new_category(queries[[row]], paths)])
            else:
                chosen.append([path[-1] for path in paths])
        return chosen

    def _new_category(self, query: csr_array, tied: list[list[str]]) -> str:
        """Name a category after the text, under the deepest ancestor of the tied categories."""
        digest = blake2b(query.data.tobytes() + query.indices.tobytes(), digest_size=3)
        shared = [node for node in tied[0] if all(node in path for path in tied)]
        return self.settings.separator.join([*shared[-1:], f"new-{digest.hexdigest()}"])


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
