"""What the model would say of a stored example if it had never learned it."""

from typing import NamedTuple

from knnstream.engine.scorer import Scorer
from knnstream.events import Learn

_CANDIDATES = 3


class HeldOut(NamedTuple):
    labels: list[str]  # The best categories, best first.
    scores: list[float]
    confidence: float  # In the best one.
    own: float  # The score of the best of the example's own labels.
    neighbors: list[tuple[str, float]]  # Ids and similarities, nearest first.


def held_out(scorer: Scorer, example: Learn) -> HeldOut | None:
    """None for an example with no words, or with a later copy in front of it."""
    slots, scratch = scorer.slots, scorer.arrays.scratch
    slot = slots.slot_of.get(example.id)
    if slot is None or not scorer.arrays.state.index.examples[slot]["words"]:
        return None
    verdicts = scorer.judge_left_out(slot)
    summary = verdicts.summaries[0]
    best = scratch.best[: min(summary["ranked"], _CANDIDATES)].tolist()
    return HeldOut(
        labels=[slots.labels[number] for number, _ in best],
        scores=[score for _, score in best],
        confidence=float(verdicts.confidences[0, 0]) if best else 0.0,
        own=max(float(scratch.scores[slots.number_of[label]]) for label in example.labels),
        neighbors=scorer.found_neighbors(summary["neighbors"]),
    )
