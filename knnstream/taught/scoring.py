"""Join the neighbours' vote and the category vectors into one score for each category."""

import math

from knnstream.compiling import Array, Record, inlined, kernel
from knnstream.index.layout import Index
from knnstream.index.pool import cells_of, prefetch_row
from knnstream.index.ranking import offer
from knnstream.taught.vectors import SMALL_CATEGORY

_VOTE_WEIGHT = 0.35
_ABSTAINERS = 0.05  # So that distant neighbours do not share a whole vote between them.
_FULL_SIZE = 30  # A smaller category has fewer voters, so each of them counts for more.
_CENTROID_WEIGHT = 2.4
_TYPICAL_COSINE = 0.2  # Between two examples of one category.
_HALF_TRUSTED = 3  # The lead of a category with this many examples counts half.
_NEAREST = 5  # The neighbours that say how familiar a text is.


@kernel
def score(
    index: Index, categories: Array, products: Array, neighbors: Array, scores: Array
) -> None:
    vector_weight = index.parameters[0].vector_weight
    for neighbor in neighbors:
        prefetch_row(index.pool, index.examples[neighbor.key].coefficients, 1)
    scores[:] = 0
    turnout = _ABSTAINERS
    for neighbor in neighbors:
        example = index.examples[neighbor.key]
        strongest = 0.0
        for label in cells_of(index.pool, example.coefficients)[: example.labels]:
            vote = neighbor.value**3
            if vector_weight:
                vote *= _FULL_SIZE / min(categories[label.key // 2].size, _FULL_SIZE)
            scores[label.key // 2] += vote
            strongest = max(strongest, vote)
        turnout += strongest
    # A vector gives up to 2. Whatever its weight, scores keep the range that confidence expects.
    scale = (2 + _VOTE_WEIGHT) / (2 * vector_weight + _VOTE_WEIGHT)
    for_vector, for_vote = scale * vector_weight, scale * _VOTE_WEIGHT / turnout
    for number in range(len(scores)):
        vector = vector_score(categories[number], products, number)
        scores[number] = for_vector * vector + for_vote * scores[number]


@inlined
def vector_score(category: Record, products: Array, number: int) -> float:
    """The learned vector's product, and for a small category the cosine to its centroid."""
    product: float = products[2 * number]
    if category.size < SMALL_CATEGORY and category.summed:
        # The length that the sum would have if its examples were typically alike.
        length = math.sqrt(category.summed * (1 + _TYPICAL_COSINE * (category.summed - 1)))
        cosine = products[2 * number + 1] / length
        product += _CENTROID_WEIGHT * (1 - category.size / SMALL_CATEGORY) * cosine
    return product


@kernel
def rank(categories: Array, scores: Array, best: Array) -> int:
    """Fill `best` with the categories for which there is any evidence."""
    size = 0
    for number in range(len(scores)):
        if scores[number] > 0 and categories[number].size:
            size = offer(best, size, number, scores[number])
    return size


@inlined
def standing(categories: Array, best: Array, place: int) -> float:
    """A score as a share of the top one. A lead that rests on few examples counts for less."""
    size = categories[best[0].key].size
    return float(1 - (1 - best[place].value / best[0].value) * size / (size + _HALF_TRUSTED))


@kernel
def familiarity(
    index: Index, categories: Array, products: Array, neighbors: Array, best: int
) -> float:
    """How much a text looks like what was taught, whichever category it belongs to."""
    nearest = min(_NEAREST, categories[best].size)
    total = 0.0
    for neighbor in neighbors[:nearest]:
        total += neighbor.value
    if not index.parameters[0].vector_weight:
        return 3 * total / nearest  # The same range as below.
    return vector_score(categories[best], products, best) + total / nearest
