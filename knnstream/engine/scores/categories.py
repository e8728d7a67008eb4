"""What the kernels keep about each category, and the labels of a stored example."""

from dataclasses import dataclass

import numpy as np

from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array, Record, inlined, view
from knnstream.engine.index.layout import Index
from knnstream.engine.index.pool import cells_of, position_of

# The evidence that a category has moved, which drift.py explains.
DRIFT = np.dtype(
    [
        # As a source:
        ("taught_at", "i8"),
        ("in_stream", "i4"),  # Whether its last label came among those of other categories.
        ("closeness", "f4"),  # How similar its examples have been to their nearest fellows.
        ("moved", "i4"),
        ("successor", "i4"),  # The heir whose newcomers show the move.
        # As an heir:
        ("since", "i8"),
        ("source", "i4"),
        ("taken", "i4"),
        ("lead", "i4"),
        ("taken_closeness", "f4"),
        ("met", "f4"),
        ("expected", "f4"),
    ]
)
NO_CATEGORY = -1


@dataclass
class Categories(Bundle):
    """Each array goes by a category's number."""

    sizes: Array
    holders: Array  # How many coefficients name it. Its number is reused only at zero.
    drift: Array


@view
def labels_of(index: Index, example: Record) -> Array:
    """The coefficients of an example's own categories."""
    return cells_of(index.pool, example.coefficients)[: example.labels]


@inlined
def first_category(index: Index, example: Record) -> int:
    return int(index.pool.cells[example.coefficients.start].key)


@inlined
def has_label(index: Index, example: Record, category: int) -> bool:
    return bool(position_of(labels_of(index, example), category) < example.labels)


@inlined
def is_heir(drift: Array, category: int) -> bool:
    """Whether the category gets texts of a source that has moved."""
    heir = drift[category]
    source = drift[heir.source]
    return bool(heir.taken and source.moved and heir.since > source.taught_at)


@inlined
def are_allies(drift: Array, first: int, second: int) -> bool:
    """Whether one is an heir of the other, so that their examples must not push each other."""
    if drift[first].source == second and is_heir(drift, first):
        return True
    return drift[second].source == first and is_heir(drift, second)
