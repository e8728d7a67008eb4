"""The arrays of the second head.

All sums are whole numbers. So they are the same on any processor, in whatever order it adds, and
forgetting an example takes back exactly what it gave.
"""

from dataclasses import dataclass

import numpy as np

from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array
from knnstream.engine.tuning import MAX_RIVALS

# What stands for 1 in an example's vector, in a query, and in a coefficient.
VECTOR_UNIT, QUERY_UNIT, COEFFICIENT_UNIT = 2**20, 2**14, 2**10
MOST_LABELS = 8

EXAMPLE = np.dtype(
    [
        ("factor", "i4"),  # Brings its vector to a length of VECTOR_UNIT. Zero if it has none.
        ("labels", "i2"),
        ("size", "i2"),
        # Its `labels` categories, then rivals up to `size`, and its coefficient for each.
        ("categories", "i4", MOST_LABELS + MAX_RIVALS),
        ("coefficients", "i2", MOST_LABELS + MAX_RIVALS),
    ]
)
CATEGORY = np.dtype([("size", "i8"), ("coefficients", "i8")])  # Both summed over the examples.
TOTALS = np.dtype(
    [
        ("examples", "i8"),
        ("cursor", "i8"),
        ("trust", "f8"),  # The log-odds of the share that this head has in a joint score.
    ]
)


@dataclass
class Head(Bundle):
    """Rows go by the word model's slots and category numbers."""

    examples: Array
    vectors: Array
    categories: Array
    learned: Array  # A row a category: the examples' vectors times their coefficients.
    sums: Array  # A row a category: the plain sum of its examples' vectors.
    total: Array  # The sum of all examples' vectors.
    totals: Array
    # Scratch space.
    mean: Array
    query: Array
    scores: Array
    rivals: Array
