"""The record that holds one calibration: the latest audits, and what is fitted to them."""

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.compiling import Array
from knnstream.engine.tuning import KEPT_AUDITS, RUNNERS_UP

SIGNALS, RUNNER_UP_SIGNALS = len(tuning.FIRST_WEIGHTS), len(tuning.FIRST_RUNNER_UP_WEIGHTS)

CALIBRATION = np.dtype(
    [
        # For confidence.py. The cases are rings, and each row is signals and then the outcome.
        ("weights", "f8", SIGNALS),
        ("runner_up_weights", "f8", RUNNER_UP_SIGNALS),
        ("cases", "f4", (KEPT_AUDITS, SIGNALS + 1)),
        ("runner_up_cases", "f4", (KEPT_AUDITS * RUNNERS_UP, RUNNER_UP_SIGNALS + 1)),
        ("case_count", "i8"),
        ("mean_confidence", "f8"),
        # For novelty.py.
        ("first_bar", "f8"),
        ("ample_likeness", "f8"),
        ("novel_factor", "f8"),
        ("novel_below", "f8"),
        ("doubtful_below", "f8"),
        ("familiarities", "f4", KEPT_AUDITS),  # A ring. A wrong answer has NaN.
        ("audits", "i8"),
        # For kernels/auditing.py.
        ("fair_examples", "i8"),
        ("fitted_at", "i8"),
        ("cursor", "i8"),
        ("draws_due", "f8"),
        # For fairness.py.
        ("picked", "i8"),
        ("only_mistakes", "f8"),
        ("only_doubts", "f8"),
        ("last_category", "i8"),
        ("in_a_run", "i8"),
        ("run_share", "f8"),
        ("repeat_chance", "f8"),  # That two examples have the same category.
        ("grouped", "i8"),
    ]
)


def new_calibration(first_bar: float, ample_likeness: float) -> Array:
    calibration = np.zeros(1, CALIBRATION)
    calibration["weights"] = tuning.FIRST_WEIGHTS
    calibration["runner_up_weights"] = tuning.FIRST_RUNNER_UP_WEIGHTS
    calibration["first_bar"] = calibration["doubtful_below"] = first_bar
    calibration[["ample_likeness", "novel_factor", "last_category"]] = ample_likeness, 1.0, -1
    return calibration
