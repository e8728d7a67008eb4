"""The DM-KNN walk: down the hierarchy, level by level, for as long as the answer is clear."""

from collections.abc import Sequence

from knnstream.labels import lineage
from knnstream.settings import ModelSettings


def before_first_gap(descending_scores: Sequence[float], margin: float) -> int:
    """How many scores come before the first gap that is larger than the margin.

    >>> before_first_gap([0.9, 0.85, 0.8, 0.3], margin=0.1)
    3
    """
    for place in range(1, len(descending_scores)):
        if descending_scores[place - 1] - descending_scores[place] > margin:
            return place
    return len(descending_scores)


def walk(
    labels: Sequence[str],
    scores: Sequence[float],
    confidences: Sequence[float],
    settings: ModelSettings,
) -> tuple[str | None, float]:
    """Return the deepest sure node on the way to the best category, and its confidence.

    The categories come best first. A node's score is the best in its subtree and its confidence
    is the subtree's sum. An inner category competes with its own children.

    >>> walk(["售后/退款", "售后/换货"], [1.0, 0.95], [0.5, 0.4], ModelSettings())
    ('售后', 0.9)
    """
    sure: tuple[str | None, float] = (None, 0.0)
    inside = list(zip(labels, scores, confidences, strict=True))
    for node in lineage(labels[0], settings.separator):
        prefix = node + settings.separator
        rival_scores = [
            s for label, s, _ in inside if label != node and not label.startswith(prefix)
        ]
        inside = [each for each in inside if each[0] == node or each[0].startswith(prefix)]
        confidence = round(min(sum([each[2] for each in inside]), 1.0), 4)
        survivors = before_first_gap([scores[0], *rival_scores[:1]], settings.margin)
        if survivors > 1 or confidence < settings.min_confidence:
            break
        sure = node, confidence
    return sure
