"""Training sets small enough to work through, and random ones for slow, literal references."""

import numpy as np
from scipy.sparse import csr_array

from knnstream.methods.vectors import TfIdf


def cos(degrees):
    return np.cos(np.radians(degrees))


def at(*degrees):
    """Counts of two words at these angles, so that a similarity is the cosine of a difference."""
    return csr_array([[cos(angle), cos(90 - angle), 0] for angle in degrees])


def fit_at(method, labels_by_angle):
    """Fit on `at` and on one example of a third word, `~far`, without which the IDF would be 0."""
    counts = csr_array([*at(*labels_by_angle).toarray(), [0, 0, 1]])
    return method.fit_counts(counts, [*labels_by_angle.values(), "~far"])


def random_counts(seed, texts=60, words=24, classes=3):
    """Overlapping classes. Counts are not whole, so that no two similarities tie."""
    random = np.random.default_rng(seed)
    numbers = np.arange(texts) % classes
    chance = np.where(np.arange(words) % classes == numbers[:, None], 0.6, 0.2)
    counts = (random.random((texts, words)) < chance) * random.uniform(1, 4, (texts, words))
    return csr_array(counts), numbers


def random_vectors(seed, **shape):
    counts, classes = random_counts(seed, **shape)
    return TfIdf(counts).vectors(counts), classes


def names(classes):
    return [f"c{number}" for number in classes]
