"""k-means and k-medoids by cosine."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.search import InvertedIndex
from knnstream.methods.vectors import Integers, one_hot, rank_within, unit_rows

MAX_ROUNDS = 30

CentreRule = Callable[[csr_array, Integers], csr_array]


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
