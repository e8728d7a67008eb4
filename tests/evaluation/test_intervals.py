"""The intervals against scipy's, and against how much the figures really vary."""

import random

import numpy as np
import pytest
from pytest import approx
from scipy.stats import binomtest

from knnstream.evaluation.intervals import jackknife, wilson
from knnstream.evaluation.result_log import ResultLog
from knnstream.evaluation.scores import score
from knnstream.results import Candidate, Result


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (3, 10), (10, 10), (8500, 10_000)])
def test_wilson_is_scipys(hits, total):
    expected = binomtest(hits, total).proportion_ci(method="wilson")
    assert wilson(hits, total) == approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("size", [1, 5])
def test_a_few_messages_that_agree_prove_little(size):
    assert jackknife(size, lambda _: {"f1": 1.0}) == {"f1": wilson(size, size)}


def sample_scores(seed, size):
    """A tagger that is right 70% of the time, and says 90%."""
    draw, log = random.Random(seed), ResultLog()
    for truth in draw.choices("abc", [5, 3, 2], k=size):
        best = truth if draw.random() < 0.55 else draw.choice("abc")
        result = Result("m", "known", best, [best], 0.9, [Candidate(best, 0.9)], None, 0)
        log.add(result, (truth,), "")
    return score(log, "/", multi_label=False, calibrated=True)


def test_nineteen_intervals_in_twenty_hold_the_true_value():
    true = sample_scores(-1, 100_000)
    samples = [sample_scores(seed, 200) for seed in range(200)]
    for value, intervals in [
        (true.accuracy, [each.intervals["accuracy"] for each in samples]),
        (true.macro.f1, [each.intervals["macro.f1"] for each in samples]),
        (true.calibration_error, [each.intervals["calibration_error"] for each in samples]),
        (true.categories[2].f1, [each.categories[2].intervals["f1"] for each in samples]),
    ]:
        assert 0.9 <= np.mean([low <= value <= high for low, high in intervals]) <= 0.99
