"""`dm-knn`: differential multi-layer kNN as published."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from knnstream.engine.walk import before_first_gap
from knnstream.labels import lineage
from knnstream.methods.base import Count, Method
from knnstream.methods.search import GroupedIndex, vote
from knnstream.methods.vectors import Flags, Floats, Integers, TrainingSet, one_hot, unit_rows
from knnstream.settings import Share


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
