"""Fit confidence and the novelty bar to the latest audits. auditing.py makes those."""

import math
from typing import NamedTuple

import numpy as np

from knnstream.engine.calibration import logistic, novelty
from knnstream.engine.calibration.confidence import RUNNER_UP_SIGNALS, SIGNALS
from knnstream.engine.compiling import Array, Record, inlined, kernel

KEPT = 2048  # Audits.
RUNNERS_UP = 3
_SIGNS = np.dtype([("top", "f4"), ("nearness", "f4"), ("typicality", "f4"), ("right", "f4")])

CALIBRATION = np.dtype(
    [
        # Its `Assumptions`.
        ("prior", "f8", (2, SIGNALS)),
        ("first_bar", "f8"),
        ("ample_top", "f8"),
        ("novel_share", "f8"),
        # What is fitted.
        ("weights", "f8", SIGNALS),
        ("runner_up_weights", "f8", RUNNER_UP_SIGNALS),
        ("top_weight", "f8"),
        ("typicality_weight", "f8"),
        ("novel_below", "f8"),
        ("doubtful_below", "f8"),
        ("mean_confidence", "f8"),
        ("repeat_chance", "f8"),  # That two examples have the same category.
        # Rings of what it is fitted to. Each row of cases is signals, then the outcome.
        ("cases", "f4", (KEPT, SIGNALS + 1)),
        ("runner_up_cases", "f4", (KEPT * RUNNERS_UP, RUNNER_UP_SIGNALS + 1)),
        ("case_count", "i8"),
        ("audits", "i8"),
        # For auditing.py.
        ("fair_examples", "i8"),
        ("fitted_at", "i8"),
        ("draw", "i8"),
        ("draws_due", "f8"),
        # For fairness.py.
        ("picked", "i8"),
        ("only_mistakes", "f8"),
        ("only_doubts", "f8"),
        ("last_category", "i8"),
        ("in_a_run", "i8"),
        ("run_share", "f8"),
        ("grouped", "i8"),
    ]
)

_FIRMNESS = [400, 4000, 400, 130, 80]  # How firmly each of the first weights is held.
_RUNNER_UP_PRIOR = np.array([[-5.5, 5.0, 0.0], [20, 20, 20]])
NOVEL_SHARE = 0.03  # Novel means less familiar than all but this share of right answers.
_MORE_NOVEL_OF_FEW = 0.014  # Where few categories are taught, more texts are about something else.
_USUAL_BAR = 1.0
_FADES_AFTER = 5  # Right audits.
_TYPICALITY_WEIGHT = 2.5


class Assumptions(NamedTuple):
    """What is taken for granted about one kind of score."""

    first_weights: tuple[float, ...]  # What fitted small models of several corpora together.
    first_bar: float  # Until a few audits have come out right, a text below it is doubtful.
    ample_top: float  # A top score that makes a text familiar, wherever the bar is.


# The first weight is a little high, since leaving out one of few examples understates the model.
OF_WORDS = Assumptions((1.85, 0.69, 0.72, 1.57, -4.3), 1.0, 1.1)
OF_JOINT_SCORES = Assumptions((0.9, 0.66, 0.63, 1.72, 0.53), 0.35, 2.6)


def new_calibration(assumed: Assumptions) -> Array:
    calibration = np.zeros(1, CALIBRATION)
    calibration["prior"] = assumed.first_weights, _FIRMNESS
    calibration[["first_bar", "ample_top", "novel_share"]] = (*assumed[1:], NOVEL_SHARE)
    calibration["weights"] = assumed.first_weights
    calibration["runner_up_weights"] = _RUNNER_UP_PRIOR[0]
    calibration[["top_weight", "doubtful_below", "last_category"]] = (1.0, assumed.first_bar, -1)
    return calibration


def new_signs() -> Array:
    """A ring with the signs of familiarity of each audit."""
    return np.zeros(KEPT, _SIGNS)


@kernel
def fit(
    calibration: Record,
    categories: Array,
    signs: Array,
    system: Array,
    vector_weight: float,
    audits: int,
    fair_share: float,
) -> None:
    """Fit everything to that many of the latest audits, or to all that there are.

    Cases are not renewed while labels are picked, so as `fair_share` falls they count for less.
    """
    end, cases = calibration.case_count, min(int(audits * fair_share), calibration.case_count)
    prior = calibration.prior[:]
    logistic.fit(calibration.cases[:], end, cases, prior, system, calibration.weights[:])
    calibration.mean_confidence = 0.0
    for case in range(end - cases, end):
        calibration.mean_confidence += (
            logistic.probability(calibration.weights, calibration.cases[case % KEPT]) / cases
        )
    end, cases = end * RUNNERS_UP, cases * RUNNERS_UP
    logistic.fit(
        calibration.runner_up_cases[:],
        end,
        cases,
        _RUNNER_UP_PRIOR,
        system,
        calibration.runner_up_weights[:],
    )
    calibration.repeat_chance = _repeat_chance(categories)
    calibration.top_weight = min(vector_weight, 1.0)
    _fit_bar(calibration, signs, min(audits, calibration.audits))


@inlined
def _fit_bar(calibration: Record, signs: Array, audits: int) -> None:
    right = typicality = 0.0
    for audit in range(calibration.audits - audits, calibration.audits):
        right += signs[audit % KEPT].right
        typicality += signs[audit % KEPT].typicality / audits
    # Where the traffic is just like the examples, typicality is about zero, and only noise.
    calibration.typicality_weight = _TYPICALITY_WEIGHT * _ramp(typicality, 0.02, 0.12)
    few = _ramp(calibration.repeat_chance, 0.1, 0.2)
    rank = (right + 1) * (calibration.novel_share + few * _MORE_NOVEL_OF_FEW)
    bar = _bar_at(calibration, signs, audits, max(int(rank), 1))
    if rank < 1:  # The lowest of a few audits is not as low as texts will get.
        bar = min(bar, math.sqrt(rank) * min(bar, _USUAL_BAR)) if right else 0.0
    calibration.novel_below = bar
    calibration.doubtful_below = (
        calibration.first_bar
        * (0.3 + 0.7 * calibration.top_weight)
        * math.exp(-right / _FADES_AFTER)
    )


@inlined
def _bar_at(calibration: Record, signs: Array, audits: int, rank: int) -> float:
    """The highest bar that fewer than `rank` right answers fall below, found by bisection."""
    low, high = -_TYPICALITY_WEIGHT, novelty.FAMILIAR
    for _ in range(14):
        middle, below = (low + high) / 2, 0.0
        for audit in range(calibration.audits - audits, calibration.audits):
            each = signs[audit % KEPT]
            familiarity = novelty.familiarity(calibration, each.top, each.nearness, each.typicality)
            below += each.right * (familiarity < middle)
        low, high = (middle, high) if below < rank else (low, middle)
    return low


@inlined
def _repeat_chance(categories: Array) -> float:
    total = squares = 0.0
    for category in categories:
        total += category.size
        squares += float(category.size) ** 2
    return squares / (total * total) if total else 1.0


@inlined
def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)
