"""A training set as matrices."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from knnstream.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]
Labels = Sequence[str | Sequence[str]]


class TrainingSet(NamedTuple):
    """The texts flagged in `usable`, with a row each in the other arrays.

    Classes are numbered by their place in `names`. `membership` has a column for each.
    """

    counts: csr_array
    vectors: csr_array
    classes: Integers
    membership: csr_array
    names: list[str]
    usable: Flags

    @classmethod
    def of(cls, counts: csr_array, vectors: csr_array, labels: Labels, multi_label: bool) -> Self:
        """Gather the examples that have a vector: one with no selected word is near nothing."""
        usable = np.diff(vectors.indptr) > 0
        kept = np.flatnonzero(usable)
        if not len(kept):
            raise InputError("no selected word tells the examples apart")
        label_lists = [_as_list(labels[row])[: None if multi_label else 1] for row in kept.tolist()]
        names = sorted({label for own in label_lists for label in own})
        number = {name: position for position, name in enumerate(names)}
        columns = np.array([number[label] for own in label_lists for label in own])
        starts = np.cumsum([0, *map(len, label_lists)])
        classes = columns[starts[:-1]]
        membership = csr_array((np.ones(len(columns)), columns, starts))
        return cls(counts[kept], vectors[kept], classes, membership, names, usable)


def first_classes(labels: Labels) -> Integers:
    """Number each example's first label, in sorted order.

    >>> first_classes(["b", ["a", "b"], "b"]).tolist()
    [1, 0, 1]
    """
    return np.unique([_as_list(own)[0] for own in labels], return_inverse=True)[1]


def one_hot(groups: Integers) -> csr_array:
    """Return the matrix that has a row an example, with a 1 in the column of its group."""
    shape = (len(groups), groups.max() + 1)
    return csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)), shape=shape)


def rank_within(groups: Integers, *keys: NDArray[np.generic]) -> Integers:
    """Return each example's place in its own group, from 0, by ascending keys and then by row.

    >>> rank_within(np.array([0, 1, 0, 1]), np.array([5.0, 1.0, 2.0, 3.0])).tolist()
    [1, 0, 0, 1]
    """
    order = np.lexsort((*reversed(keys), groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _as_list(labels: str | Sequence[str]) -> list[str]:
    if not len(labels):
        raise InputError("an example has no label")
    return [str(labels)] if isinstance(labels, str) else list(dict.fromkeys(labels))
