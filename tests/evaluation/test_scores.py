"""The scores against scikit-learn's, and on examples small enough to count."""

import random

import numpy as np
import pytest
from msgspec.structs import astuple
from pytest import approx
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import MultiLabelBinarizer

from knnstream.evaluation.result_log import MAX_SAMPLED_CONFUSIONS, ResultLog
from knnstream.evaluation.scores import score, score_discovery
from knnstream.results import Candidate, Category, Result

LABELS = ["a/x", "a/y", "b/x", "b/z", "c/x"]


def result(best, confidence=0.9, status="known", labels=None, cluster=None, id="m"):
    labels = ([best] if status == "known" else []) if labels is None else labels
    candidates = [Candidate(best, confidence)] if best else []
    return Result(id, status, next(iter(labels), None), labels, confidence, candidates, cluster, 0)


def scores_of(entries, multi_label=False):
    log = ResultLog()
    for answer, truth in entries:
        log.add(answer, tuple(truth), "text")
    return score(log, "/", multi_label=multi_label, calibrated=True)


@pytest.fixture(scope="module")
def stream():
    """One label is never guessed, and one guess is never true."""
    rng = random.Random(1)
    truths = rng.choices(LABELS, weights=[8, 4, 2, 1, 1], k=3000)
    confidences = [rng.betavariate(2, 0.7) for _ in truths]
    guesses = [
        truth if truth != "c/x" and rng.random() < confidence else rng.choice([*LABELS[:4], "d/x"])
        for truth, confidence in zip(truths, confidences, strict=True)
    ]
    entries = [(result(g, c), [t]) for t, g, c in zip(truths, guesses, confidences, strict=True)]
    return np.array(truths), np.array(guesses), np.array(confidences), scores_of(entries)


def test_accuracy_precision_recall_and_f1(stream):
    truths, guesses, _, scores = stream
    assert scores.accuracy == approx(metrics.accuracy_score(truths, guesses))
    for average in ("macro", "micro"):
        expected = metrics.precision_recall_fscore_support(
            truths, guesses, average=average, zero_division=0
        )
        assert astuple(getattr(scores, average)) == approx(expected[:3])
    expected = metrics.precision_recall_fscore_support(truths, guesses, zero_division=0)
    ours = [(row.precision, row.recall, row.f1, row.support) for row in scores.categories]
    assert np.array(ours) == approx(np.transpose(expected))


def test_levels_confusions_and_windows(stream):
    truths, guesses, _, scores = stream
    top = metrics.accuracy_score([t[0] for t in truths], [g[0] for g in guesses])
    assert [level.accuracy for level in scores.levels] == approx([top, scores.accuracy])
    names = [*LABELS, "d/x"]
    matrix = metrics.confusion_matrix(truths, guesses, labels=names)
    np.fill_diagonal(matrix, 0)
    assert scores.confusions[0].count == matrix.max()
    for pair in scores.confusions:
        assert pair.count == matrix[names.index(pair.truth), names.index(pair.predicted)]
    assert scores.over_time[-1].messages == 3000
    assert scores.over_time[0].accuracy == approx((truths == guesses)[:50].mean())


def test_calibration(stream):
    truths, guesses, confidences, scores = stream
    accuracy, confidence = calibration_curve(truths == guesses, confidences, n_bins=15)
    assert [bar.accuracy for bar in scores.reliability] == approx(accuracy)
    assert [bar.confidence for bar in scores.reliability] == approx(confidence)
    counts = np.histogram(confidences, bins=15, range=(0, 1))[0]
    expected = np.average(abs(accuracy - confidence), weights=counts[counts > 0])
    assert scores.calibration_error == approx(expected)


def test_advice_is_the_lowest_threshold_that_reaches_the_target(stream):
    truths, guesses, confidences, scores = stream
    right = truths == guesses
    ninety, _, ninety_nine = scores.advice
    threshold = ninety.cutoff.min_confidence
    assert right[confidences >= threshold].mean() >= 0.9
    assert right[confidences >= threshold - 0.01].mean() < 0.9
    assert ninety.cutoff.coverage == approx((confidences >= threshold).mean())
    assert ninety_nine.cutoff is None


def test_a_few_right_answers_do_not_prove_a_high_precision():
    scores = scores_of([(result("a"), ["a"])] * 15)
    assert [advice.cutoff is not None for advice in scores.advice] == [True, False, False]


def test_multi_label_measures():
    rng = random.Random(2)
    truths = [rng.sample(LABELS, rng.randint(1, 3)) for _ in range(500)]
    given = [sorted({*truth[:2], rng.choice(LABELS)})[: rng.randint(0, 3)] for truth in truths]
    results = [result("a/x", status="known" if g else "unknown", labels=g) for g in given]
    scores = scores_of(zip(results, truths, strict=True), multi_label=True).multi_label
    binarizer = MultiLabelBinarizer().fit([LABELS])
    pair = binarizer.transform(truths), binarizer.transform(given)
    for average in ("macro", "micro"):
        expected = metrics.precision_recall_fscore_support(*pair, average=average)
        assert astuple(getattr(scores, average)) == approx(expected[:3])
    assert scores.subset_accuracy == approx(metrics.accuracy_score(*pair))
    assert scores.jaccard == approx(metrics.jaccard_score(*pair, average="samples"))
    assert scores.hamming_loss == approx(metrics.hamming_loss(*pair))


def test_answers_given_and_coverage():
    scores = scores_of(
        [
            (result("a/x"), ["a/x"]),
            (result("a/x"), ["a/y"]),
            (result("a/x", status="partial", labels=["a"]), ["a/y"]),
            (result("a/x", status="partial", labels=["a"]), ["a/x"]),
            (result("a/x", status="partial", labels=["a"]), ["ab/x"]),
            (result("a/x", status="unknown"), ["a/x"]),
            (result("a/x", status="discovered", labels=["a/new-000001"]), ["a/y"]),
            (result(None, status="unknown"), ["a/x"]),
            (result("a/x"), []),
        ]
    )
    assert (scores.accuracy, scores.coverage, scores.answer_accuracy) == (3 / 8, 5 / 8, 3 / 5)
    assert scores.label_accuracy == scores.over_time[0].label_accuracy == 1 / 8
    assert (scores.known_coverage, scores.known_accuracy) == (2 / 8, 1 / 2)


def test_nothing_to_score():
    assert scores_of([(result("a"), [])]) is None


def test_nmi_and_purity():
    rng = random.Random(3)
    truths = rng.choices(LABELS, k=400)
    clusters = [f"n{LABELS.index(t) if rng.random() < 0.7 else rng.randrange(9)}" for t in truths]
    log = ResultLog()
    for truth, cluster in zip(truths, clusters, strict=True):
        labels = ["a/new-00000f"] if cluster == "n0" else []
        status = "discovered" if labels else "unknown"
        log.add(result(None, status=status, labels=labels, cluster=cluster), (truth,), "")
    log.add(result("a/x", cluster="c1"), ("a/x",), "")
    found = score_discovery(log, [Category("new-00000f", "discovered", 9, 9, [], [])], births=1)
    matrix = contingency_matrix(truths, clusters)
    assert found.nmi == approx(metrics.normalized_mutual_info_score(truths, clusters))
    assert found.purity == approx(matrix.max(axis=0).sum() / 400)
    assert found.categories[0].commonest_truth == "a/x"
    assert found.categories[0].purity == approx(matrix[0, 0] / matrix[:, 0].sum())


def test_a_correction_changes_the_score_and_the_samples():
    log = ResultLog()
    log.add(result("a", id="1"), ("b",), "mislabelled")
    log.add(result("a", id="2"), (), "labelled later")
    log.correct("1", ("a",), "")
    log.correct("2", ("b",), "labelled later")
    log.correct("never tagged", ("b",), "")
    scores = score(log, "/", multi_label=False, calibrated=True)
    assert scores.accuracy == 0.5
    assert [astuple(pair) for pair in scores.confusions] == [("b", "a", 1, ["labelled later"])]


def test_sample_texts_are_bounded_and_keep_the_commonest_confusion():
    log = ResultLog()
    rare = range(MAX_SAMPLED_CONFUSIONS * 5)
    for number in rare:
        log.add(result("a"), (f"rare-{number}",), "text")
        log.add(result("a"), ("common",), "x" * 10_000)
    assert sum(bool(log.samples(f"rare-{n}", "a")) for n in rare) <= MAX_SAMPLED_CONFUSIONS
    assert log.samples("common", "a") == ["x" * 120] * 3
