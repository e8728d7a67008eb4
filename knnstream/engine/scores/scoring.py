"""One score for each category: from its vector, the neighbours' vote, and any correction."""

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.layout import NO_SLOT, Index
from knnstream.engine.index.ranking import highest
from knnstream.engine.scores.categories import NO_CATEGORY, has_label, labels_of
from knnstream.engine.scores.vectors import FULL_SCORE

VARIANT_SIMILARITY = 0.85
_AS_NEAR = 0.05  # An example that is nearer by more than this has the better claim.
# The least score of a pinned label and the most of any other.
SAME_TEXT, VARIANT = (2.5, 0.3), (1.4, 0.7)


@kernel
def score_vectors(index: Index, sizes: Array, products: Array, scores: Array) -> None:
    """Start the scores from the vectors. An empty category scores nothing."""
    weight = index.parameters[0].vector_weight
    scale, one = np.float32(_scale(weight) * weight), np.float32(1)
    for category in range(len(scores)):
        size = np.float32(sizes[category])
        boost = min(size, one) + min(size, one) * np.float32(tuning.BOOST) / (
            size + np.float32(tuning.SMALL)
        )
        scores[category] = scale * boost * products[category]


@inlined
def decided_category(index: Index, scores: Array, best: Array) -> int:
    """The category to which the vectors alone give a lead that no vote could overturn, if any."""
    vote = _scale(index.parameters[0].vector_weight) * tuning.VOTE_WEIGHT
    ranked = highest(scores, 0.0, best[:2])
    if not ranked or best[0].value <= FULL_SCORE / 2:
        return NO_CATEGORY
    lead = best[0].value - (best[1].value if ranked > 1 else 0.0)
    return int(best[0].key) if lead > 1.5 * vote else NO_CATEGORY


@kernel
def add_votes(index: Index, neighbors: Array, scores: Array) -> None:
    """Each neighbour votes for its labels with its similarity cubed."""
    turnout = tuning.ABSTAINERS
    for neighbor in neighbors:
        turnout += float(neighbor.value) ** 3
    share = _scale(index.parameters[0].vector_weight) * tuning.VOTE_WEIGHT / turnout
    for neighbor in neighbors:
        for label in labels_of(index, index.examples[neighbor.key]):
            scores[label.key] += share * float(neighbor.value) ** 3


@inlined
def _scale(vector_weight: float) -> float:
    """At any weight of the vectors, scores keep the range that confidence expects."""
    return (FULL_SCORE + tuning.VOTE_WEIGHT) / (FULL_SCORE * vector_weight + tuning.VOTE_WEIGHT)


@kernel
def corrected_variant(index: Index, neighbors: Array) -> int:
    """The latest of the very nearest examples, if the model disagreed when it was taught."""
    latest, taught_at = NO_SLOT, 0
    for neighbor in neighbors:
        if neighbor.value < max(VARIANT_SIMILARITY, neighbors[0].value - _AS_NEAR):
            break
        example = index.examples[neighbor.key]
        if example.taught_at > taught_at:
            latest, taught_at = neighbor.key if example.corrects else NO_SLOT, example.taught_at
    return latest


@kernel
def pin(index: Index, example: Record, scores: Array, bounds: tuple[float, float]) -> None:
    """Put the example's labels well ahead of the other categories, which keep their order."""
    least, most = bounds
    best_other = most
    for category in range(len(scores)):
        if scores[category] > best_other and not has_label(index, example, category):
            best_other = scores[category]
    for label in labels_of(index, example):
        least = max(least, scores[label.key])
    for category in range(len(scores)):
        scores[category] *= most / best_other
    for label in labels_of(index, example):
        scores[label.key] = least
        least *= 0.999  # The first label stays first.


@inlined
def relative_score(sizes: Array, best: Array, place: int) -> float:
    """A score as a share of the top one. A lead that rests on few examples counts for less."""
    size = sizes[best[0].key]
    return float(1 - (1 - best[place].value / best[0].value) * size / (size + tuning.HALF_TRUSTED))
