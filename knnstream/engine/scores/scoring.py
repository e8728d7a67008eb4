"""One score for each category: from its vector, the neighbours' vote, and any correction."""

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.layout import NO_SLOT, Index
from knnstream.engine.index.ranking import highest
from knnstream.engine.scores.categories import NO_CATEGORY, first_category, has_label, labels_of


@kernel
def score_vectors(index: Index, sizes: Array, products: Array, scores: Array) -> None:
    """Start the scores from the vectors. An empty category scores nothing."""
    weight = index.parameters[0].vector_weight
    # All in single precision, for vector instructions.
    scale, one = np.float32(_scale(weight) * weight), np.float32(1)
    boost, small = np.float32(tuning.SHRINKAGE), np.float32(tuning.SMALL_CATEGORY)
    for category in range(len(scores)):
        size = np.float32(sizes[category])
        factor = scale * min(size, one) * (one + boost / (size + small))
        scores[category] = factor * products[category]


@inlined
def decided_category(index: Index, scores: Array, best: Array) -> int:
    """The category to which the vectors alone give a lead that no vote could overturn, if any."""
    vote = _scale(index.parameters[0].vector_weight) * tuning.VOTE_WEIGHT
    ranked = highest(scores, 0.0, best[:2])
    if not ranked or best[0].value <= tuning.FULL_SCORE / 2:
        return NO_CATEGORY
    lead = best[0].value - (best[1].value if ranked > 1 else 0.0)
    return int(best[0].key) if lead > vote else NO_CATEGORY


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
    full, vote = tuning.FULL_SCORE, tuning.VOTE_WEIGHT
    return (full + vote) / (full * vector_weight + vote)


@kernel
def corrected_variant(index: Index, neighbors: Array) -> int:
    """The latest correction among the very nearest examples, unless a later one disagrees."""
    latest = correction = NO_SLOT
    for neighbor in neighbors:
        if neighbor.value < max(tuning.VARIANT_SIMILARITY, neighbors[0].value - tuning.AS_NEAR):
            break
        if _is_later(index, neighbor.key, latest):
            latest = neighbor.key
        if index.examples[neighbor.key].corrects and _is_later(index, neighbor.key, correction):
            correction = neighbor.key
    if correction == NO_SLOT:
        return NO_SLOT
    label = first_category(index, index.examples[correction])
    return correction if has_label(index, index.examples[latest], label) else NO_SLOT


@inlined
def _is_later(index: Index, slot: int, other: int) -> bool:
    """A description comes before all, and is never the later."""
    since = 0 if other == NO_SLOT else index.examples[other].taught_at
    return bool(index.examples[slot].taught_at > since)


@kernel
def pin(index: Index, example: Record, scores: Array, least: float) -> None:
    """Put the example's labels well ahead of the other categories, which keep their order."""
    best_other = most = 1 / least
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
