"""Turn scores into confidences: a logistic model on a few signals, fitted to the audits."""

import math

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel

_PRIOR, _RUNNER_UP_PRIOR = np.array(tuning.FIRST_WEIGHTS), np.array(tuning.FIRST_RUNNER_UP_WEIGHTS)


@kernel
def read_signals(sizes: Array, best: Array, nearness: float, picked: float, out: Array) -> float:
    """Write the inputs of the model of "the best is right". Return the softmax odds against it.

    `picked` is the share of the examples that were labelled because of the answers they got.
    """
    top = best[0].value
    against = odds_of_none(top)
    for other in best[1:]:
        against += math.exp(tuning.SHARPNESS * (other.value - top))
    lead = (top - (best[1].value if len(best) > 1 else 0.0)) / (top + tuning.NONE_SCORE)
    out[0], out[1], out[2], out[3] = 1.0, -math.log(against), math.log(top), lead
    out[4], out[5], out[6] = nearness, _smallness(sizes[best[0].key]), picked
    return against


@inlined
def odds_of_none(top: float) -> float:
    return math.exp(tuning.SHARPNESS * (tuning.NONE_SCORE - top))


@inlined
def read_runner_up_signals(sizes: Array, best: Array, place: int, top: float, out: Array) -> None:
    """Write the inputs of the model of "this one applies too".

    `top` is what the best score counts for, which for a paraphrase is more than its value.
    """
    score = best[place].value * (top / best[0].value)
    out[0], out[1], out[2] = 1.0, score, _smallness(sizes[best[place].key]) * score


@inlined
def _smallness(examples: int) -> float:
    return tuning.SMALL_CATEGORY / (examples + tuning.SMALL_CATEGORY)


@inlined
def most_confidence(top: float, examples: int) -> float:
    """A small model cannot tell other topics from its own, so a modest score is never sure."""
    modesty = max(1 - top / tuning.SURE_SCORE, 0.0) ** 2
    return 1 - modesty * tuning.UNTRIED_EXAMPLES / (tuning.UNTRIED_EXAMPLES + examples)


@inlined
def distribute(best: Array, confidence: float, against: float, out: Array) -> None:
    """Give the best category its confidence; the others share what is left by their softmax."""
    out[0] = confidence
    for place in range(1, len(best)):
        odds = math.exp(tuning.SHARPNESS * (best[place].value - best[0].value))
        out[place] = min((1 - confidence) * odds / against, confidence)


@inlined
def multi_label_confidences(
    calibration: Record, sizes: Array, best: Array, top: float, signals: Array, out: Array
) -> None:
    """Let the runners-up apply beside the best category, instead of competing with it."""
    for place in range(1, len(best)):
        read_runner_up_signals(sizes, best, place, top, signals)
        out[place] = probability(calibration.runner_up_weights, signals)
        out[0] = max(out[0], out[place])


@inlined
def probability(weights: Array, signals: Array) -> float:
    total = 0.0
    for position in range(len(weights)):
        total += weights[position] * signals[position]
    return 1 / (1 + math.exp(-total))


@inlined
def fit_curves(calibration: Record, cases: int, system: Array) -> None:
    """Fit both models to that many of the latest cases."""
    end, ring = calibration.case_count, calibration.cases
    _fit(ring[:], end, cases, _PRIOR, system, calibration.weights[:])
    calibration.mean_confidence = 0.0
    for case in range(end - cases, end):
        chance = probability(calibration.weights, ring[case % len(ring)])
        calibration.mean_confidence += chance / cases
    end, cases = end * tuning.RUNNERS_UP, cases * tuning.RUNNERS_UP
    weights = calibration.runner_up_weights[:]
    _fit(calibration.runner_up_cases[:], end, cases, _RUNNER_UP_PRIOR, system, weights)


@kernel
def _fit(cases: Array, end: int, count: int, prior: Array, system: Array, weights: Array) -> None:
    """Fit `weights` to the `count` rows of the ring `cases` before `end`, by Newton's method.

    A row is its signals and then its outcome, 0 or 1. `system` is scratch space.
    """
    size, firmness = len(weights), 1 + tuning.FIRMNESS * (1 - count / len(cases)) ** 4
    weights[:] = 0  # From where the curve is flat, Newton's steps would overshoot.
    for _ in range(6):
        for row in range(size):
            for column in range(size):
                system[row, column] = firmness if row == column else 0.0
            system[row, size] = firmness * (prior[row] - weights[row])
        for position in range(end - count, end):
            case = cases[position % len(cases)]
            chance = probability(weights, case)
            curvature = chance * (1 - chance)
            for row in range(size):
                for column in range(row, size):
                    system[row, column] += curvature * case[row] * case[column]
                system[row, size] += (case[size] - chance) * case[row]
        for row in range(size):
            for column in range(row):
                system[row, column] = system[column, row]
        _solve(system, size)
        for row in range(size):
            weights[row] += system[row, size] / system[row, row]


@inlined
def _solve(system: Array, size: int) -> None:
    """Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting."""
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(pivot, size + 1):
                    system[row, column] -= factor * system[pivot, column]
