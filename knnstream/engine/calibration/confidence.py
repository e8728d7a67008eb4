"""Turn scores into confidences, by the curves that curves.py fits."""

import math

from knnstream.engine.calibration import logistic
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.scores.categories import SMALL_CATEGORY

SIGNALS, RUNNER_UP_SIGNALS = 5, 3
# A softmax over the categories and "none of them", which has this score.
_SHARPNESS, _NONE = 4.0, 0.375
_MODEST_SCORE, _HIGH_SCORE, _MOST_DOUBT, _SMALL_MODEL = 1.0, 1.6, 0.4, 100


@kernel
def read_signals(
    categories: Array, scores: Array, best: Array, nearness: float, out: Array
) -> float:
    """Write the inputs of the model of "the best is right". Return the softmax odds against it."""
    top = best[0].value
    against = math.exp(_SHARPNESS * (_NONE - top))
    for number in range(len(scores)):
        if categories[number].size and number != best[0].key:
            against += _exp(_SHARPNESS * (scores[number] - top))
    against = max(against, 1e-9)
    second = best[1].value if len(best) > 1 else 0.0
    out[0], out[1], out[2] = 1.0, -math.log(against), math.log(top + 0.02)
    out[3], out[4] = 1 - second / top, nearness
    return against


@inlined
def _exp(value: float) -> float:
    """A polynomial stand-in for `exp` below zero, since it is needed for every category."""
    base = max(1 + value / 64 * (1 + value / 128), 0.5) if value > -32 else 0.0
    for _ in range(6):
        base *= base
    return base


@inlined
def most_confidence(top: float, examples: int) -> float:
    """A small model cannot tell other topics from its own, so a modest score is never sure."""
    modesty = 1 - min(max((top - _MODEST_SCORE) / (_HIGH_SCORE - _MODEST_SCORE), 0.0), 1.0)
    return 1 - _MOST_DOUBT * modesty * _SMALL_MODEL / (_SMALL_MODEL + examples)


@inlined
def distribute(best: Array, confidence: float, against: float, out: Array) -> None:
    """Give the best category its confidence; the others share what is left by their softmax."""
    out[0] = confidence
    for place in range(1, len(best)):
        odds = _exp(_SHARPNESS * (best[place].value - best[0].value))
        out[place] = min((1 - confidence) * odds / against, confidence)


@inlined
def read_runner_up_signals(
    categories: Array, best: Array, place: int, top: float, out: Array
) -> None:
    """Write the inputs of the model of "this one applies too". A small category is boosted.

    `top` is what the best score counts for, which for a paraphrase is more than its value.
    """
    score = best[place].value * (top / best[0].value)
    smallness = max(1 - categories[best[place].key].size / SMALL_CATEGORY, 0.0)
    out[0], out[1], out[2] = 1.0, score, smallness * score


@inlined
def multi_label_confidences(
    calibration: Record, categories: Array, best: Array, top: float, signals: Array, out: Array
) -> None:
    """Let the runners-up apply beside the best category, instead of competing with it."""
    for place in range(1, len(best)):
        read_runner_up_signals(categories, best, place, top, signals)
        out[place] = logistic.probability(calibration.runner_up_weights, signals)
        out[0] = max(out[0], out[place])
