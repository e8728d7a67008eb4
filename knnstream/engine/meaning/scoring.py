"""Score a sentence vector: by each category's learned vector, and by its centroid.

Vectors are measured from the mean of the examples, in units of their spread. Encoders differ
widely in both, and what all of a team's messages have in common tells no category apart.
"""

import math

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.meaning.layout import COEFFICIENT_UNIT, QUERY_UNIT, VECTOR_UNIT, Head

_TO_QUERY_UNIT = 6  # Bits.
_SHRINKAGE = 2  # The mean is that of so many more examples at the origin, or one would be nothing.


@inlined
def factor_of(vector: Array) -> int:
    squares = 0
    for position in range(len(vector)):
        squares += vector[position] * vector[position]
    return int(VECTOR_UNIT / math.sqrt(squares)) if squares else 0


@kernel
def set_query(head: Head, vector: Array, factor: int) -> float:
    """Fill `head.mean` and `head.query`. Return the spread: the variance of the examples."""
    examples = head.totals[0].examples
    share = QUERY_UNIT / VECTOR_UNIT / (examples + _SHRINKAGE)
    squares = 0
    for position in range(len(vector)):
        mean = int(head.total[position] * share)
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
    """Fill `head.scores`. The example `left_out` counts as never learned; it may be blank."""
    factor = factor_of(vector)
    spread = set_query(head, vector, factor)
    own, scale = multiply(head, spread, categories), 1 / (QUERY_UNIT**2 * spread)
    unshared = own
    for number in range(categories):
        inside = holds(left_out, number)
        size = head.categories[number].size - inside
        if not size:
            head.scores[number] = 0.0
            continue
        share, sums = QUERY_UNIT / VECTOR_UNIT / size, head.sums[number]
        product = squares = 0
        for position in range(len(vector)):
            others = sums[position] - inside * factor * vector[position]
            centroid = int(others * share) - head.mean[position]
            product += centroid * head.query[position]
            squares += centroid * centroid
        cosine = product * scale / math.sqrt(max(own * squares * scale, 1e-9))
        learned = tuning.LEARNED_WEIGHT * head.scores[number]
        head.scores[number] = learned + tuning.CENTROID_WEIGHT * cosine + tuning.BASE_SCORE
        if inside:
            distance = own + (squares - 2 * product) * scale
            unshared = min(unshared, distance * size / (size + 1))
    # Others would have done an example's work, the more so the closer and the more they are.
    unshared /= math.sqrt(math.sqrt(1 + head.totals[0].examples / tuning.HEAD_SHARED_FROM))
    for place in range(left_out.size):
        coefficient = left_out.coefficients[place] / COEFFICIENT_UNIT
        head.scores[left_out.categories[place]] -= tuning.LEARNED_WEIGHT * unshared * coefficient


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
