"""Sum up postings, and keep the best few of many scored keys."""

import numpy as np

from knnstream.engine.compiling import Array, inlined, kernel
from knnstream.engine.index.layout import Search
from knnstream.engine.index.pool import assign

_BLOCK = 64


@inlined
def keep_best(best: Array, size: int, key: int, value: float) -> int:
    """Put the key among the first `size` cells, highest first, if it fits. Return the new size."""
    if size == len(best):
        if value <= best[size - 1].value:
            return size
        size -= 1
    position = size
    while position and best[position - 1].value < value:
        best[position] = best[position - 1]
        position -= 1
    assign(best[position], key, value)
    return size + 1


@kernel
def highest(values: Array, least: float, best: Array) -> int:
    """Fill `best` with the places of the highest values above `least`. Return their number."""
    size, bar = 0, np.float32(least)
    for start in range(0, len(values), _BLOCK):
        # Most blocks have none, which vector instructions find out at once.
        block, above = values[start : start + _BLOCK], 0
        for place in range(len(block) if start else 0):
            above += block[place] > bar
        for place in range(len(block) if above or not start else 0):
            if block[place] > bar:
                size = keep_best(best, size, start + place, block[place])
                bar = best[-1].value if size == len(best) else bar
    return size


@inlined
def accumulate(scratch: Search, touched: int, postings: Array, weight: float) -> int:
    """Add one word's postings to the running sums. Return how many keys have one by now."""
    for posting in postings:
        before = scratch.sums[posting.key]
        after = before + np.float32(weight) * posting.value
        scratch.sums[posting.key] = after
        # Always written, only sometimes kept: a branch here could not be predicted.
        scratch.touched[touched] = posting.key
        touched += (before == 0) & (after != 0)
    return touched


@inlined
def take_best(scratch: Search, touched: int, best: Array) -> int:
    """Rank the running sums and clear them."""
    size = 0
    for key in scratch.touched[:touched]:
        size = keep_best(best, size, key, scratch.sums[key])
        scratch.sums[key] = 0
    return size
