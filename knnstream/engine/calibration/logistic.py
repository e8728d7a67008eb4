"""Logistic regression on a handful of signals, by Newton's method, without allocating."""

import math

from knnstream.engine.compiling import Array, inlined, kernel

_STEPS = 7
_PRIOR_FADES_AFTER = 300  # Cases.


@inlined
def probability(weights: Array, signals: Array) -> float:
    total = 0.0
    for position in range(len(weights)):
        total += weights[position] * signals[position]
    return 1 / (1 + math.exp(-total))


@kernel
def fit(cases: Array, end: int, count: int, prior: Array, system: Array, weights: Array) -> None:
    """Fit `weights` to the `count` rows of the ring `cases` that come before `end`.

    A row is its signals and then its outcome, 0 or 1. The two rows of `prior` are the weights to
    expect, and how firmly each is held. `system` is scratch space.
    """
    size, firmness = len(weights), 1 / (1 + count / _PRIOR_FADES_AFTER) ** 3
    weights[:] = 0  # From where the curve is flat, Newton's steps would overshoot.
    for _ in range(_STEPS):
        for row in range(size):
            for column in range(size):
                system[row, column] = firmness * prior[1, row] if row == column else 0.0
            system[row, size] = firmness * prior[1, row] * (prior[0, row] - weights[row])
        for position in range(end - count, end):
            case = cases[position % len(cases)]
            chance = probability(weights, case)
            curvature = chance * (1 - chance)
            for row in range(size):
                for column in range(size):
                    system[row, column] += curvature * case[row] * case[column]
                system[row, size] += (case[size] - chance) * case[row]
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
