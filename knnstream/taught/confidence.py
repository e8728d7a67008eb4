"""Confidence and novelty, calibrated on the scores that examples got just before being learned."""

import math

import numpy as np

from knnstream.compiling import Array, Record, inlined, kernel
from knnstream.index.pool import position_of

_BINS, _BIN_WIDTH = 128, 0.02

CALIBRATION = np.dtype(
    [
        # One label: a softmax over the categories and "none of them".
        ("sharpness", "f8"),
        ("none", "f8"),
        # Many labels: a sigmoid for each category.
        ("slope", "f8"),
        ("midpoint", "f8"),
        # A fading histogram of the familiarity of texts that were tagged rightly.
        ("familiarities", "f8", _BINS),
        ("novel_below", "f8"),
        ("samples", "i8"),
        ("last_category", "i8"),
    ]
)

_MEMORY = 3000


def new_calibration(x: Array) -> Array:
    calibration = np.zeros(1, CALIBRATION)
    calibration[["sharpness", "none", "slope", "midpoint"]] = (x[14], x[15], 5.0, 1.1)
    calibration[["novel_below", "last_category"]] = (x[9], -1)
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


@inlined
def exclusive_confidence(calibration: Record, score: float, top: float, total: float) -> float:
    return _exp(calibration.sharpness * (score - top)) / total


@inlined
def independent_confidence(calibration: Record, score: float) -> float:
    return 1 / (1 + math.exp(calibration.slope * (calibration.midpoint - score)))


@kernel
def calibrate(
    calibration: Record,
    categories: Array,
    scores: Array,
    best: Array,
    labels: Array,
    familiarity: float,
    x: Array,
) -> None:
    """Take one gradient step on the log loss of each curve."""
    calibration.samples += 1
    rate = max(x[16] / math.sqrt(calibration.samples + 100), x[17])
    top = best[0].value
    right = position_of(labels, 2 * best[0].key) < len(labels)

    total, moment = softmax_totals(calibration, categories, scores, top)
    others = max(total - 1, 1e-9)
    error = right - 1 / total
    none_share = math.exp(calibration.none - calibration.sharpness * top) / others
    lead = top - (moment - top) / others if others > 1e-6 else 0.0
    calibration.sharpness = max(calibration.sharpness + 2 * rate * error * lead, 1.0)
    calibration.none -= 2 * rate * error * min(none_share, 1.0)

    for candidate in best[:4]:
        applies = position_of(labels, 2 * candidate.key) < len(labels)
        error = applies - independent_confidence(calibration, candidate.value)
        distance = candidate.value - calibration.midpoint
        calibration.slope = max(calibration.slope + 4 * rate * error * distance, 1.0)
        calibration.midpoint -= 0.1 * rate * error

    if right:
        _track_familiarity(calibration, familiarity, x)


@inlined
def _track_familiarity(calibration: Record, familiarity: float, x: Array) -> None:
    counts = calibration.familiarities
    counts[min(max(int(familiarity / _BIN_WIDTH), 0), _BINS - 1)] += 1
    total = 0.0
    for position in range(_BINS):
        counts[position] *= 1 - 1 / _MEMORY
        total += counts[position]
    below, position = total * x[10], 0
    while counts[position] < below:
        below -= counts[position]
        position += 1
    quantile = min((position + below / counts[position]) * _BIN_WIDTH, x[11])
    trust = total / (total + 100)
    calibration.novel_below = max(trust * quantile + (1 - trust) * x[9], x[9])
