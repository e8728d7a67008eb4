"""Confidence and novelty, calibrated on the scores that examples got just before being learned."""

import math

import numpy as np

from knnstream.compiling import Array, Record, inlined, kernel
from knnstream.index.pool import position_of

_BINS, _BIN_WIDTH = 128, 0.02
_KNOTS = 11

CALIBRATION = np.dtype(
    [
        # One label: a softmax over the categories and "none of them".
        ("sharpness", "f8"),
        ("none", "f8"),
        # How often the best category was right, at evenly spaced values of its softmax.
        ("seen", "f8", _KNOTS),
        ("right", "f8", _KNOTS),
        # Many labels: a sigmoid for each category.
        ("slope", "f8"),
        ("midpoint", "f8"),
        # A fading histogram of the familiarity of texts that were tagged rightly.
        ("familiarities", "f8", _BINS),
        ("novel_below", "f8"),
        ("samples", "i8"),
        ("last_category", "i8"),
        ("run", "i8"),
    ]
)

_MEMORY = 3000  # Examples. Older ones fade.
_PRIOR_SAMPLES = 30  # How many examples it takes to outweigh the softmax at a knot.
# Novel means less familiar than all but this share of right answers, within the bounds below.
_NOVEL_SHARE = 0.03
_LOWEST_BAR, _FIRST_BAR, _HIGHEST_BAR = 0.3, 0.7, 1.2


def new_calibration() -> Array:
    calibration = np.zeros(1, CALIBRATION)
    calibration[["sharpness", "none", "slope", "midpoint"]] = (4.0, 1.5, 5.0, 1.1)
    calibration[["novel_below", "last_category"]] = (_FIRST_BAR, -1)
    return calibration


@kernel
def softmax_totals(
    calibration: Record, categories: Array, scores: Array, top: float
) -> tuple[float, float]:
    """The softmax's denominator with the top score as 1, and that sum weighted by score."""
    total, moment = math.exp(calibration.none - calibration.sharpness * top), 0.0
    for number in range(len(scores)):
        if categories[number].size:
            odds = _exp(calibration.sharpness * (scores[number] - top))
            total += odds
            moment += odds * scores[number]
    return total, moment


@inlined
def _exp(value: float) -> float:
    """A polynomial stand-in for `exp` below zero, since it is needed for every category."""
    base = max(1 + value / 64 * (1 + value / 128), 0.5) if value > -32 else 0.0
    for _ in range(6):
        base *= base
    return base


@kernel
def exclusive_confidences(
    calibration: Record, categories: Array, scores: Array, best: Array, out: Array
) -> None:
    """Correct the best category's softmax by its record; the others share what is left."""
    top = best[0].value
    total = softmax_totals(calibration, categories, scores, top)[0]
    knot, share = _between_knots(1 / total)
    below, above = _reliability(calibration, knot), _reliability(calibration, knot + 1)
    out[0] = below + share * (above - below)
    for place in range(1, len(best)):
        odds = _exp(calibration.sharpness * (best[place].value - top))
        out[place] = min((1 - out[0]) * odds / max(total - 1, 1e-9), out[0])


@inlined
def _between_knots(softmax: float) -> tuple[int, float]:
    knot = min(int(softmax * (_KNOTS - 1)), _KNOTS - 2)
    return knot, softmax * (_KNOTS - 1) - knot


@inlined
def _reliability(calibration: Record, knot: int) -> float:
    """The share of right answers near a knot, shrunk towards the softmax itself."""
    right = calibration.right[knot] + _PRIOR_SAMPLES * knot / (_KNOTS - 1)
    return float(right / (calibration.seen[knot] + _PRIOR_SAMPLES))


@inlined
def _track_reliability(calibration: Record, softmax: float, right: bool) -> None:
    knot, share = _between_knots(softmax)
    for each in range(_KNOTS):
        weight = 1 - share if each == knot else share if each == knot + 1 else 0.0
        calibration.seen[each] = calibration.seen[each] * (1 - 1 / _MEMORY) + weight
        calibration.right[each] = calibration.right[each] * (1 - 1 / _MEMORY) + weight * right


@inlined
def independent_confidences(calibration: Record, best: Array, out: Array) -> None:
    """Let the runners-up apply beside the best category, instead of competing with it."""
    for place in range(1, len(best)):
        out[place] = _applies_too(calibration, best[place].value)
        out[0] = max(out[0], out[place])


@inlined
def _applies_too(calibration: Record, score: float) -> float:
    return 1 / (1 + math.exp(calibration.slope * (calibration.midpoint - score)))


@kernel
def calibrate(
    calibration: Record,
    categories: Array,
    scores: Array,
    best: Array,
    labels: Array,
    familiarity: float,
) -> None:
    """Take one gradient step on the log loss of each curve."""
    calibration.samples += 1
    rate = max(0.5 / math.sqrt(calibration.samples + 100), 0.01)
    top = best[0].value
    right = position_of(labels, 2 * best[0].key) < len(labels)

    total, moment = softmax_totals(calibration, categories, scores, top)
    others = max(total - 1, 1e-9)
    error = right - 1 / total
    _track_reliability(calibration, 1 / total, right)
    none_share = math.exp(calibration.none - calibration.sharpness * top) / others
    lead = top - (moment - top) / others if others > 1e-6 else 0.0
    calibration.sharpness = max(calibration.sharpness + 2 * rate * error * lead, 1.0)
    calibration.none -= 2 * rate * error * min(none_share, 1.0)

    for candidate in best[1:4]:
        applies = position_of(labels, 2 * candidate.key) < len(labels)
        error = applies - _applies_too(calibration, candidate.value)
        distance = candidate.value - calibration.midpoint
        calibration.slope = max(calibration.slope + 4 * rate * error * distance, 1.0)
        calibration.midpoint -= 0.1 * rate * error

    if right:
        _track_familiarity(calibration, familiarity)


@inlined
def _track_familiarity(calibration: Record, familiarity: float) -> None:
    counts = calibration.familiarities
    counts[min(max(int(familiarity / _BIN_WIDTH), 0), _BINS - 1)] += 1
    total = 0.0
    for position in range(_BINS):
        counts[position] *= 1 - 1 / _MEMORY
        total += counts[position]
    below, position = total * _NOVEL_SHARE, 0
    while counts[position] < below:
        below -= counts[position]
        position += 1
    quantile = min((position + below / counts[position]) * _BIN_WIDTH, _HIGHEST_BAR)
    trust = total / (total + 100)
    calibration.novel_below = max(trust * quantile + (1 - trust) * _FIRST_BAR, _LOWEST_BAR)
