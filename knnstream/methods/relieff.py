"""ReliefF: a feature is good if neighbours differ in it across classes and not within one."""

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.search import InvertedIndex
from knnstream.methods.training_set import Floats, Integers, rank_within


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
