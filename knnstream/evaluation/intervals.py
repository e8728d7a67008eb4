"""95% confidence intervals: how far a figure might move on other messages of the same kind."""

from collections.abc import Callable
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from knnstream.evaluation.report import Interval

Flags = NDArray[np.bool_]

JACKKNIFE_GROUPS = 40
_Z = 1.959964


def wilson(hits: float, total: int) -> Interval:
    """Wilson's interval for a share. With no observations it is 0 to 1.

    >>> [round(end, 3) for end in wilson(10, 10)]
    [0.722, 1.0]
    """
    if not total:
        return 0.0, 1.0
    centre, spread = hits + _Z**2 / 2, _Z * sqrt(hits * (1 - hits / total) + _Z**2 / 4)
    low, high = (centre - spread) / (total + _Z**2), (centre + spread) / (total + _Z**2)
    return low if hits else 0.0, high if hits < total else 1.0


def jackknife(size: int, figures: Callable[[Flags], dict[str, float]]) -> dict[str, Interval]:
    """Intervals for figures from 0 to 1, by leaving out each random group of messages in turn.

    `figures` measures those of the `size` messages that are flagged.
    """
    whole, count = figures(np.ones(size, bool)), min(JACKKNIFE_GROUPS, size)
    groups = np.random.default_rng(0).permutation(size) % count
    parts = [figures(groups != group) for group in range(count)] if count > 1 else [whole]
    intervals = {}
    for name, value in whole.items():
        error = float(np.std([part[name] for part in parts])) * sqrt(count - 1)
        if error < 1e-9:  # All messages agree, which a few of them do by chance.
            intervals[name] = wilson(min(value, 1) * size, size)
        else:
            reach = float(stdtrit(count - 1, 0.975)) * error
            intervals[name] = max(value - reach, 0.0), min(value + reach, 1.0)
    return intervals
