"""Exact cosine search, the vote, and clustering by k-means and k-medoids.

Neighbours are a sparse matrix of similarities, a row a query and a column an example. A text that
shares no word with a query is never its neighbour. Of equally near ones the earliest is taken.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from knnstream.methods.vectors import Flags, Floats, Integers, one_hot, rank_within, unit_rows

# No more pairs than this are held at once.
BLOCK_PAIRS = 4_000_000

MAX_ROUNDS = 30

CentreRule = Callable[[csr_array, Integers], csr_array]


class InvertedIndex:
    """Unit vectors stored by word, for exact cosine search."""

    def __init__(self, vectors: csr_array) -> None:
        self.size: int = vectors.shape[0]
        self._postings = csr_array(vectors.T)

    def similarities(self, queries: csr_array) -> csr_array:
        return queries @ self._postings

    def blocks(self, queries: csr_array) -> Iterator[tuple[int, csr_array]]:
        """Yield the similarities of a few queries at a time, each with its first query's row."""
        step = max(BLOCK_PAIRS // self.size, 1)
        for start in range(0, queries.shape[0], step):
            yield start, self.similarities(queries[start : start + step])

    def nearest(self, queries: csr_array, k: int) -> csr_array:
        return vstack([keep_best(block, k) for _, block in self.blocks(queries)], format="csr")


class GroupedIndex:
    """Vectors divided into groups, so that a search can leave whole groups out."""

    def __init__(self, vectors: csr_array, groups: Integers) -> None:
        self.sizes = np.bincount(groups)
        self._members = np.split(np.argsort(groups, kind="stable"), np.cumsum(self.sizes)[:-1])
        self._parts = [vectors[members] for members in self._members]

    def nearest(self, queries: csr_array, k: int, opened: Flags) -> csr_array:
        """Search for each query (row of `opened`) in the groups (columns) flagged for it."""
        found = [(np.empty(0), np.empty(0, int), np.empty(0, int))]
        for group in np.flatnonzero(opened.any(axis=0)):
            asking = np.flatnonzero(opened[:, group])
            # Built on each use: a stored index for each group would take too much memory.
            best = InvertedIndex(self._parts[group]).nearest(queries[asking], k).tocoo()
            found.append((best.data, asking[best.row], self._members[group][best.col]))
        similarities, rows, columns = map(np.concatenate, zip(*found, strict=True))
        shape = (queries.shape[0], self.sizes.sum())
        return keep_best(csr_array((similarities, (rows, columns)), shape=shape), k)


def keep_best(similarities: csr_array, k: int) -> csr_array:
    """Keep the `k` largest entries of each row."""
    data, columns, starts = similarities.data, similarities.indices, similarities.indptr
    kept = []
    for start, end in pairwise(starts.tolist()):
        if end - start <= k:
            kept.append(np.arange(start, end))
            continue
        row = data[start:end]
        best = start + np.flatnonzero(row >= np.partition(row, -k)[-k])
        kept.append(best if len(best) == k else best[np.lexsort((columns[best], -data[best]))[:k]])
    places = np.concatenate(kept)
    new_starts = np.cumsum([0, *map(len, kept)])
    return csr_array((data[places], columns[places], new_starts), shape=similarities.shape)


def vote(neighbors: csr_array, membership: csr_array) -> Floats:
    """Return each class's share of the summed similarity of each query's neighbours."""
    return shares((neighbors @ membership).toarray())


def shares(votes: Floats) -> Floats:
    """Scale each row to sum to 1. A row with no votes stays 0."""
    totals = votes.sum(axis=1, keepdims=True)
    return votes / np.where(totals > 0, totals, 1)


def partition(
    vectors: csr_array, size: int, centres_of: CentreRule, seed: int
) -> tuple[Integers, csr_array]:
    """Start from `size` random vectors, and assign and re-centre until no vector moves.

    Return each vector's cluster, and the centres. A cluster that loses all its members is dropped.
    """
    centres = vectors[np.random.default_rng(seed).permutation(vectors.shape[0])[:size]]
    clusters: Integers = np.empty(0, int)
    for _ in range(MAX_ROUNDS):
        nearest = [
            block.toarray().argmax(axis=1) for _, block in InvertedIndex(centres).blocks(vectors)
        ]
        assigned = np.unique(np.concatenate(nearest), return_inverse=True)[1]
        if np.array_equal(assigned, clusters):
            break
        clusters, centres = assigned, centres_of(vectors, assigned)
    return clusters, centres


def means(vectors: csr_array, clusters: Integers) -> csr_array:
    return unit_rows(one_hot(clusters).T @ vectors)


def medoids(vectors: csr_array, clusters: Integers) -> csr_array:
    """Return the member of each cluster with the largest sum of cosines with the others.

    That is the member nearest to the mean, so no pair of members has to be compared.
    """
    cells = vectors.tocoo()
    products = cells.data * means(vectors, clusters)[clusters[cells.row], cells.col]
    best = np.flatnonzero(rank_within(clusters, -np.bincount(cells.row, products)) == 0)
    return vectors[best[np.argsort(clusters[best])]]
