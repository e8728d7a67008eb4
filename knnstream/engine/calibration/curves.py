"""Fit confidence and the novelty bar to the latest audits. auditing.py makes those."""

import math
from typing import NamedTuple

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.calibration import confidence, novelty
from knnstream.engine.calibration.confidence import RUNNER_UP_SIGNALS, SIGNALS
from knnstream.engine.compiling import Array, Record, inlined, kernel

KEPT = 2048  # Audits.
RUNNERS_UP = 3
_SIGNS = np.dtype([("top", "f4"), ("nearness", "f4"), ("typicality", "f4"), ("right", "f4")])

CALIBRATION = np.dtype(
    [
        # Its `Assumptions`.
        ("prior", "f8", SIGNALS),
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

_RUNNER_UP_PRIOR = np.array(tuning.FIRST_RUNNER_UP_WEIGHTS)


class Assumptions(NamedTuple):
    """What is taken for granted about one kind of score."""

    first_weights: tuple[float, ...]  # What fitted small models of several corpora together.
    first_bar: float  # Until a few audits have come out right, a text below it is doubtful.
    ample_top: float  # A top score that makes a text familiar, wherever the bar is.


# The first weight is a little high, since leaving out one of few examples understates the model.
OF_WORDS = Assumptions(tuning.FIRST_WEIGHTS, 1.0, tuning.AMPLE_TOP)
OF_JOINT_SCORES = Assumptions(tuning.FIRST_JOINT_WEIGHTS, 0.35, 2.6)


def new_calibration(assumed: Assumptions) -> Array:
    calibration = np.zeros(1, CALIBRATION)
    calibration["prior"] = assumed.first_weights
    calibration[["first_bar", "ample_top", "novel_share"]] = (*assumed[1:], tuning.NOVEL_SHARE)
    calibration["weights"] = assumed.first_weights
    calibration["runner_up_weights"] = _RUNNER_UP_PRIOR
    calibration[["top_weight", "doubtful_below", "last_category"]] = (1.0, assumed.first_bar, -1)
    return calibration


def new_signs() -> Array:
    """A ring with the signs of familiarity of each audit."""
    return np.zeros(KEPT, _SIGNS)


@kernel
def fit(
    calibration: Record,
    sizes: Array,
    signs: Array,
    system: Array,
    vector_weight: float,
    audits: int,
) -> None:
    """Fit everything to that many of the latest audits, or to all that there are."""
    end, cases = calibration.case_count, min(audits, calibration.case_count)
    prior = calibration.prior[:]
    confidence.fit(calibration.cases[:], end, cases, prior, system, calibration.weights[:])
    calibration.mean_confidence = 0.0
    for case in range(end - cases, end):
        calibration.mean_confidence += (
            confidence.probability(calibration.weights, calibration.cases[case % KEPT]) / cases
        )
    end, cases = end * RUNNERS_UP, cases * RUNNERS_UP
    confidence.fit(
        calibration.runner_up_cases[:],
        end,
        cases,
        _RUNNER_UP_PRIOR,
        system,
        calibration.runner_up_weights[:],
    )
    calibration.repeat_chance = _repeat_chance(sizes)
    calibration.top_weight = min(vector_weight, 1.0)
    _fit_bar(calibration, signs, min(audits, calibration.audits))


@inlined
def _fit_bar(calibration: Record, signs: Array, audits: int) -> None:
    right = typicality = likeness = 0.0
    for audit in range(calibration.audits - audits, calibration.audits):
        right += signs[audit % KEPT].right
        likeness += signs[audit % KEPT].right * (
            calibration.top_weight * signs[audit % KEPT].top + signs[audit % KEPT].nearness
        )
        typicality += signs[audit % KEPT].typicality / audits
    # Where the traffic is just like the examples, typicality is about zero, and only noise.
    calibration.typicality_weight = tuning.TYPICALITY_WEIGHT * _ramp(
        typicality, *tuning.TYPICALITY_RAMP
    )
    few = _ramp(calibration.repeat_chance, 0.1, 0.2)
    rank = (right + 1) * (calibration.novel_share + few * tuning.MORE_NOVEL_OF_FEW)
    least = tuning.LEAST_BAR * min(likeness / max(right, 1), 1.5) ** 2
    bar = _bar_at(calibration, signs, audits, int(rank)) if rank >= 1 else 0.0
    calibration.novel_below = max(bar, least)
    calibration.doubtful_below = (
        calibration.first_bar
        * (0.3 + 0.7 * calibration.top_weight)
        * math.exp(-right / tuning.FADES_AFTER)
    )


@inlined
def _bar_at(calibration: Record, signs: Array, audits: int, rank: int) -> float:
    """The highest bar that fewer than `rank` right answers fall below, found by bisection."""
    low, high = -tuning.TYPICALITY_WEIGHT, novelty.FAMILIAR
    for _ in range(14):
        middle, below = (low + high) / 2, 0.0
        for audit in range(calibration.audits - audits, calibration.audits):
            each = signs[audit % KEPT]
            familiarity = novelty.familiarity(calibration, each.top, each.nearness, each.typicality)
            below += each.right * (familiarity < middle)
        low, high = (middle, high) if below < rank else (low, middle)
    return low


@inlined
def _repeat_chance(sizes: Array) -> float:
    total = squares = 0.0
    for size in sizes:
        total += size
        squares += float(size) ** 2
    return squares / (total * total) if total else 1.0


@inlined
def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)
