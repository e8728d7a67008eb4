"""The keys under which a category's two vectors are stored.

Each category has a learned vector and, while it is small, the plain sum of its examples.
"""

import numpy as np

from knnstream.engine.compiling import inlined

KEYS_PER_CATEGORY = 2


@inlined
def learned_key(category: int) -> int:
    return KEYS_PER_CATEGORY * category


@inlined
def sum_key(category: int) -> int:
    return KEYS_PER_CATEGORY * category + 1


@inlined
def is_sum(key: int) -> bool:
    return key & 1 == 1


@inlined
def category_of(key: int) -> int:
    return np.int64(key) >> 1  # type: ignore[return-value]
