"""What the kernels keep about each category, and the labels of a stored example."""

import numpy as np

from knnstream.engine.compiling import Array, Record, inlined, view
from knnstream.engine.index.layout import Index
from knnstream.engine.index.pool import cells_of, position_of
from knnstream.engine.scores.keys import category_of, learned_key

CATEGORY = np.dtype(
    [
        ("size", "i4"),
        ("summed", "i4"),  # Examples in its plain sum.
        ("holders", "i4"),  # Coefficients that name it. Its slot is reused only at zero.
        # What it gets for being small: see `help_small_categories` in scoring.py.
        ("boost", "f4"),
        ("centroid_weight", "f4"),
        ("is_frail", "i8"),
        # The rest is for drift.py. As a category that may move away:
        ("taught_at", "i8"),
        ("in_stream", "i4"),  # Whether its last label came among those of other categories.
        ("closeness", "f4"),  # How similar its examples have been to their nearest fellows.
        ("moved", "i4"),
        ("successor", "i4"),
        # As a category that another may move to:
        ("since", "i8"),
        ("source", "i4"),
        ("taken", "i4"),
        ("lead", "i4"),
        ("taken_closeness", "f4"),
        ("met", "f4"),
        ("expected", "f4"),
    ]
)
SMALL_CATEGORY = 20  # Examples. A category with fewer gets help in scoring.py and vectors.py.


@view
def labels_of(index: Index, example: Record) -> Array:
    """The coefficients of an example's own categories."""
    return cells_of(index.pool, example.coefficients)[: example.labels]


@inlined
def first_category(index: Index, example: Record) -> int:
    return category_of(index.pool.cells[example.coefficients.start].key)


@inlined
def are_allies(categories: Array, first: int, second: int) -> bool:
    """Whether one has moved to the other, so that their examples must not push each other."""
    one, other = categories[first], categories[second]
    return bool(one.moved and one.successor == second) or bool(
        other.moved and other.successor == first
    )


@inlined
def has_label(index: Index, example: Record, category: int) -> bool:
    return bool(position_of(labels_of(index, example), learned_key(category)) < example.labels)
