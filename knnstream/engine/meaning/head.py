"""The second head's arrays, and how it scores a sentence vector and is fitted.

A score comes from each category's learned vector, and from its centroid. Vectors are measured from
the mean of the examples, in units of their spread. Encoders differ widely in both, and what all of
a team's messages have in common tells no category apart.

The learned vectors are trained by dual coordinate descent on a multi-class squared hinge loss.
Sentence vectors of rival categories overlap far more than their words do. So an example asks only
to lead its rivals, and not, as in the word model, that each of them scores little.

All sums are whole numbers. So they are the same on any processor, in whatever order it adds, and
forgetting an example takes back exactly what it gave.
"""

import math
from dataclasses import dataclass

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.ranking import keep_best
from knnstream.engine.scores.categories import are_allies
from knnstream.engine.tuning import MAX_RIVALS

# What stands for 1 in an example's vector, in a query, and in a coefficient.
VECTOR_UNIT, QUERY_UNIT, COEFFICIENT_UNIT = 2**20, 2**14, 2**10
MOST_LABELS = 8
_TO_QUERY_UNIT = 6  # Bits.
_SHRINKAGE = 2  # The mean is that of so many more examples at the origin, or one would be nothing.
_LARGEST = 16.0  # A coefficient must fit its field.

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


@kernel
def step(head: Head, drift: Array, slot: int) -> None:
    """Refit one example's coefficients."""
    example, vector = head.examples[slot], head.vectors[slot]
    _add_to_learned(head, example, vector, -1)
    spread = set_query(head, vector, example.factor)
    own = max(multiply(head, spread, len(drift)), 0.1)
    labels, own_score = example.labels, 0.0
    for place in range(labels):
        own_score += head.scores[example.categories[place]] / labels
    found = 0
    for number in range(len(drift)):
        shortfall = head.scores[number] + tuning.FULL_SCORE - own_score
        is_rival = head.categories[number].size and not holds(example, number)
        if shortfall > 0 and is_rival and not are_allies(drift, number, example.categories[0]):
            found = keep_best(head.rivals, found, number, shortfall)

    # Pushing one rival lifts the example's own labels over all, so the least need no push.
    stiffness = 1 / labels + tuning.HEAD_REGULARISER / own
    rivals, total, spared = 0, 0.0, 0.0
    while rivals < found and head.rivals[rivals].value > spared:
        total += head.rivals[rivals].value
        rivals += 1
        spared = total * stiffness / (1 + rivals * stiffness)
    lift = 0
    for place in range(rivals):
        push = int(
            COEFFICIENT_UNIT * min((head.rivals[place].value - spared) / own, _LARGEST / rivals)
        )
        example.categories[labels + place] = head.rivals[place].key
        example.coefficients[labels + place] = -push
        lift += push
    for place in range(labels):
        example.coefficients[place] = lift // labels
    for place in range(labels + rivals, example.size):
        example.categories[place] = example.coefficients[place] = 0
    example.size = labels + rivals
    _add_to_learned(head, example, vector, 1)


@kernel
def count(head: Head, slot: int, sign: int) -> None:
    """Add an example to all sums, or take it out of them."""
    example, vector = head.examples[slot], head.vectors[slot]
    head.totals[0].examples += sign
    _add(head.total, vector, sign * example.factor)
    for place in range(example.labels):
        head.categories[example.categories[place]].size += sign
        _add(head.sums[example.categories[place]], vector, sign * example.factor)
    _add_to_learned(head, example, vector, sign)


@kernel
def _add_to_learned(head: Head, example: Record, vector: Array, sign: int) -> None:
    for place in range(example.size):
        number, coefficient = example.categories[place], sign * example.coefficients[place]
        head.categories[number].coefficients += coefficient
        _add(head.learned[number], vector, coefficient * example.factor)


@inlined
def _add(sums: Array, vector: Array, times: int) -> None:
    for position in range(len(vector)):
        sums[position] += times * vector[position]
