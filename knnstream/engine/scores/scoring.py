"""Join the neighbours' vote and the category vectors into one score for each category."""

import math

from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.layout import Index
from knnstream.engine.index.ranking import keep_best
from knnstream.engine.scores.categories import SMALL_CATEGORY, labels_of
from knnstream.engine.scores.keys import category_of, learned_key, sum_key

UNDECIDED = -1
_VOTE_WEIGHT = 0.35
_FAMILIAR, _SAFE_LEAD = 1.0, 1.5 * _VOTE_WEIGHT
_ABSTAINERS = 0.05  # So that distant neighbours do not share a whole vote between them.
_FULL_SIZE = 30  # A smaller category has fewer voters, so each of them counts for more.
_CENTROID_WEIGHT = 2.4
_TYPICAL_COSINE = 0.2  # Between two examples of one category.
_HALF_TRUSTED = 3  # The lead of a category with this many examples counts half.
_BOOST_SIZE = 15  # Examples. A category of this size gets half of the most there is.
_RAMP = 5  # With fewer examples it may be a slip, and gets less.
_ALL_BOOSTS = 8.0
_LARGE = 100  # The usual size from which boosts are given in full.
_FRAIL_LACK = 2 / 3  # A small category that lacks more of the usual size is spared light pushes.


@kernel
def score_vectors(index: Index, categories: Array, products: Array, scores: Array) -> int:
    """Start the scores from the vectors. Return the category that they *decide* on, or UNDECIDED.

    They decide if they alone make the text familiar, with a lead that no vote could overturn.
    """
    weight = index.parameters[0].vector_weight
    scale = _scale(weight) * weight
    first = second = 0.0
    leader = UNDECIDED
    for number in range(len(scores)):
        vector = _vector_score(categories[number], products, number)
        scores[number] = scale * vector
        if vector > second:
            leader = number if vector > first else leader
            first, second = max(first, vector), min(first, vector)
    weight = min(weight, 1.0)
    is_decided = weight * first > _FAMILIAR and weight * (first - second) > _SAFE_LEAD
    return leader if is_decided else UNDECIDED


@kernel
def add_votes(index: Index, categories: Array, neighbors: Array, scores: Array) -> None:
    turnout = _ABSTAINERS
    for neighbor in neighbors:
        strongest = 0.0
        for label in labels_of(index, index.examples[neighbor.key]):
            strongest = max(strongest, _vote(index, categories[category_of(label.key)], neighbor))
        turnout += strongest
    share = _scale(index.parameters[0].vector_weight) * _VOTE_WEIGHT / turnout
    for neighbor in neighbors:
        for label in labels_of(index, index.examples[neighbor.key]):
            number = category_of(label.key)
            scores[number] += share * _vote(index, categories[number], neighbor)


@inlined
def _vote(index: Index, category: Record, neighbor: Record) -> float:
    vote = float(neighbor.value) ** 3
    if index.parameters[0].vector_weight:
        vote *= _FULL_SIZE / min(category.size, _FULL_SIZE)
    return vote


@inlined
def _scale(vector_weight: float) -> float:
    """A vector gives up to 2. At any weight, scores keep the range that confidence expects."""
    return (2 + _VOTE_WEIGHT) / (2 * vector_weight + _VOTE_WEIGHT)


@inlined
def _vector_score(category: Record, products: Array, number: int) -> float:
    """The learned vector's product, and for a small category the cosine to its centroid."""
    product: float = products[learned_key(number)]
    if category.centroid_weight and category.summed:
        # The length that the sum would have if its examples were typically alike.
        length = math.sqrt(category.summed * (1 + _TYPICAL_COSINE * (category.summed - 1)))
        cosine = products[sum_key(number)] / length
        product += category.centroid_weight * cosine
    return float(product * (1 + category.boost))


@kernel
def help_small_categories(index: Index, categories: Array) -> None:
    """Help the categories that have far fewer examples than is usual.

    They know few of their own words, so they score low. Each boost costs the others some
    texts, so in a long tail of small categories they are shared out. While all are small, all
    count their centroids alike: otherwise the smaller would take the texts of the larger.
    """
    usual = total = 0.0
    for category in categories:
        usual += float(category.size) ** 2 / max(index.totals[0].examples, 1)
    common, most = max(1 - usual / _FULL_SIZE, 0.0), min(usual / _LARGE, 1.0) * _BOOST_SIZE
    for category in categories:
        smallness = max(1 - category.size / SMALL_CATEGORY, 0.0)
        lack = max(1 - category.size / max(usual, 1.0), 0.0)
        category.centroid_weight = _CENTROID_WEIGHT * (common + (1 - common) * smallness * lack**2)
        category.is_frail = smallness > 0 and lack > _FRAIL_LACK
        shortfall = max(1 / (category.size + _BOOST_SIZE) - 1 / (usual + _BOOST_SIZE), 0.0)
        category.boost = min(category.size / _RAMP, 1.0) ** 2 * most * shortfall
        total += category.boost
    if total > _ALL_BOOSTS:
        for category in categories:
            category.boost *= _ALL_BOOSTS / total


@kernel
def rank(categories: Array, scores: Array, best: Array) -> int:
    """Fill `best` with the categories for which there is any evidence."""
    size, least = 0, 0.0
    for number in range(len(scores)):
        if scores[number] > least and categories[number].size:
            size = keep_best(best, size, number, scores[number])
            least = best[-1].value if size == len(best) else 0.0
    return size


@inlined
def relative_score(categories: Array, best: Array, place: int) -> float:
    """A score as a share of the top one. A lead that rests on few examples counts for less."""
    size = categories[best[0].key].size
    return float(1 - (1 - best[place].value / best[0].value) * size / (size + _HALF_TRUSTED))
