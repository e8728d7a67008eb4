"""Score a sentence vector: by each category's learned vector, and by its centroid.

Vectors are measured from the mean of the examples, in units of their spread. Encoders differ
widely in both, and what all of a team's messages have in common tells no category apart.
"""

import math

import numpy as np

from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.meaning.layout import COEFFICIENT_UNIT, QUERY_UNIT, VECTOR_UNIT, Head

_TO_QUERY_UNIT = 6  # Bits.
_SHRINKAGE = 2  # The mean is that of so many more examples at the origin, or one would be nothing.


@inlined
def factor_of(vector: Array) -> int:
    squares = 0
    for position in range(len(vector)):
        squares += np.int64(vector[position]) ** 2
    return int(VECTOR_UNIT / math.sqrt(squares)) if squares else 0


@kernel
def set_query(head: Head, vector: Array, factor: int) -> float:
    """Fill `head.mean` and `head.query`. Return the spread: the variance of the examples."""
    examples = head.totals[0].examples
    share = QUERY_UNIT / VECTOR_UNIT / (examples + _SHRINKAGE)
    squares = 0
    for position in range(len(vector)):
        mean = np.int64(head.total[position] * share)
        head.mean[position] = mean
        head.query[position] = (vector[position] * factor >> _TO_QUERY_UNIT) - mean
        squares += mean * mean
    return float(max(1 - squares / QUERY_UNIT**2 * (1 + 2 * _SHRINKAGE / max(examples, 1)), 1e-3))


@kernel
def multiply(head: Head, spread: float, categories: int) -> float:
    """Fill `head.scores` from the learned vectors. Return the query's product with itself."""
    offset = _dot(head.mean, head.query) / QUERY_UNIT
    scale = 1 / (COEFFICIENT_UNIT * QUERY_UNIT * spread)
    for number in range(categories):
        product = _dot(head.learned[number], head.query) / VECTOR_UNIT
        head.scores[number] = scale * (product - head.categories[number].coefficients * offset)
    return _dot(head.query, head.query) / (QUERY_UNIT**2 * spread)


@kernel
def score(head: Head, vector: Array, categories: int, left_out: Record) -> None:
    """Fill `head.scores`, and `head.distances` with the squared distance to each centroid.

    A stored example is scored as if it had never been learned. For any other text, `left_out` is
    a blank record.
    """
    factor = factor_of(vector)
    spread = set_query(head, vector, factor)
    own = multiply(head, spread, categories)
    for number in range(categories):
        inside = holds(left_out, number)
        size = head.categories[number].size - inside
        if not size:
            head.scores[number], head.distances[number] = 0.0, 2.0
            continue
        share, sums = QUERY_UNIT / VECTOR_UNIT / size, head.sums[number]
        product = squares = 0
        for position in range(len(vector)):
            others = sums[position] - inside * factor * vector[position]
            centroid = np.int64(others * share) - head.mean[position]
            product += centroid * head.query[position]
            squares += centroid * centroid
        scale = 1 / (QUERY_UNIT**2 * spread)
        cosine = product * scale / math.sqrt(max(own * squares * scale, 1e-9))
        head.scores[number] = (
            head.tune[0] * head.scores[number] + head.tune[1] * cosine + head.tune[2]
        )
        # The centroid of few examples is itself off the category's true centre.
        head.distances[number] = (own + (squares - 2 * product) * scale) * size / (size + 1)
    unshared = head.tune[3] / (1 + head.totals[0].examples / head.tune[4]) ** head.tune[5]
    unshared *= min(head.distances[left_out.categories[0]], own)
    for place in range(left_out.size):
        coefficient = left_out.coefficients[place] / COEFFICIENT_UNIT
        head.scores[left_out.categories[place]] -= head.tune[0] * unshared * coefficient


@inlined
def holds(example: Record, category: int) -> int:
    found = 0
    for place in range(example.labels):
        found += example.categories[place] == category
    return found


@inlined
def _dot(first: Array, second: Array) -> int:
    total = 0
    for position in range(len(first)):
        total += first[position] * second[position]
    return total
