"""Whether confidence means what it says, and where to set `min_confidence`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from knnstream.evaluation.intervals import Flags, wilson
from knnstream.evaluation.report import Advice, Bin, Cutoff

BINS = 15
TARGETS = (0.90, 0.95, 0.99)
THRESHOLDS = (*(step / 100 for step in range(100)), 0.995, 0.999)

Shares = NDArray[np.float64]


def reliability(confidences: Shares, right: Flags) -> list[Bin]:
    """Compare confidence with accuracy in bins of equal width. Empty bins are left out."""
    bins = _bins(confidences)
    return [
        Bin(float(confidences[inside].mean()), float(right[inside].mean()), int(inside.sum()))
        for inside in (bins == number for number in range(BINS))
        if inside.any()
    ]


def error(confidences: Shares, right: Flags) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy."""
    return float(abs(np.bincount(_bins(confidences), confidences - right)).sum() / len(right))


def cutoffs(confidences: Shares, right: Flags, total: int) -> list[Cutoff]:
    """Coverage and precision at each threshold that leaves any answer."""
    curve = []
    for threshold in THRESHOLDS:
        if kept := int((passing := confidences >= threshold).sum()):
            hits = int(right[passing].sum())
            intervals = {"coverage": wilson(kept, total), "precision": wilson(hits, kept)}
            curve.append(Cutoff(threshold, kept / total, hits / kept, intervals))
    return curve


def advice(curve: Sequence[Cutoff], total: int) -> list[Advice]:
    """The lowest threshold that reaches each target.

    It must leave enough answers to show the target: 99% cannot be seen in fewer than 100.
    """

    def lowest(target: float) -> Cutoff | None:
        for cutoff in curve:
            enough = round(cutoff.coverage * total) >= round(1 / (1 - target))
            if enough and cutoff.precision >= target:
                return cutoff
        return None

    return [Advice(target, lowest(target)) for target in TARGETS]


def _bins(confidences: Shares) -> NDArray[np.intp]:
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidences)
