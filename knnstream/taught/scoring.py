"""Join the neighbours' vote and the category vectors into one score for each category."""

import math

from knnstream.compiling import Array, Record, inlined, kernel
from knnstream.index.layout import Index
from knnstream.index.pool import cells_of, prefetch_row
from knnstream.index.ranking import offer


@kernel
def score(
    index: Index, categories: Array, products: Array, neighbors: Array, scores: Array
) -> None:
    x = index.parameters[0].x
    vector_weight = index.parameters[0].vector_weight
    for neighbor in neighbors:
        prefetch_row(index.pool, index.examples[neighbor.key].coefficients, 1)
    scores[:] = 0
    turnout = x[4]  # So that distant neighbours do not share a whole vote between them.
    for neighbor in neighbors:
        example = index.examples[neighbor.key]
        strongest = 0.0
        for label in cells_of(index.pool, example.coefficients)[: example.labels]:
            vote = neighbor.value**3
            if vector_weight:
                vote *= x[5] / min(categories[label.key // 2].size, x[5])
            scores[label.key // 2] += vote
            strongest = max(strongest, vote)
        turnout += strongest
    for number in range(len(scores)):
        vector = vector_score(categories[number], products, number, x)
        scores[number] = vector_weight * vector + scores[number] * x[6] / turnout


@inlined
def vector_score(category: Record, products: Array, number: int, x: Array) -> float:
    """The learned vector's product, and for a small category the cosine to its centroid."""
    product: float = products[2 * number]
    if category.size < x[3] and category.summed:
        # The length that the sum would have if its examples were typically alike.
        length = math.sqrt(category.summed * (1 + 0.2 * (category.summed - 1)))
        product += x[7] * products[2 * number + 1] / length
    return product


@kernel
def rank(categories: Array, scores: Array, best: Array) -> int:
    """Fill `best` with the categories for which there is any evidence."""
    size = 0
    for number in range(len(scores)):
        if scores[number] > 0 and categories[number].size:
            size = offer(best, size, number, scores[number])
    return size


@kernel
def familiarity(
    index: Index, categories: Array, products: Array, neighbors: Array, best: int
) -> float:
    """How much a text looks like what was taught, whichever category it belongs to."""
    x = index.parameters[0].x
    nearest = min(5, categories[best].size)
    total = 0.0
    for neighbor in neighbors[:nearest]:
        total += neighbor.value
    return vector_score(categories[best], products, best, x) + x[8] * total / nearest
