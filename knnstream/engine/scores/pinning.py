"""Let the latest label of a text decide that text and its close variants."""

from knnstream.engine.compiling import Array, Record, kernel
from knnstream.engine.index.layout import NO_SLOT, Index
from knnstream.engine.scores.categories import has_label, labels_of
from knnstream.engine.scores.keys import category_of

VARIANT_SIMILARITY = 0.85
_AS_NEAR = 0.05  # An example that is nearer by more than this has the better claim.
# The least score of a pinned label and the most of any other.
SAME_TEXT, VARIANT = (2.5, 0.3), (1.4, 0.7)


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
    highest = most
    for category in range(len(scores)):
        if scores[category] > highest and not has_label(index, example, category):
            highest = scores[category]
    for label in labels_of(index, example):
        least = max(least, scores[category_of(label.key)])
    for category in range(len(scores)):
        scores[category] *= most / highest
    for label in labels_of(index, example):
        scores[category_of(label.key)] = least
        least *= 0.999  # The first label stays first.
