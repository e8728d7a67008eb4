"""Calibration, abstaining, categories with few examples, and multi-label tagging."""

import copy
import random

import numpy as np
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.support.corpora import (
    SINGLE_LABEL,
    Data,
    calibration_error,
    header,
    main,
    percent,
    row,
    taught,
    teach,
    texts,
)
from knnstream import Classifier, Result
from knnstream.events import Learn
from knnstream.labels import is_within


def calibration(data: Data) -> None:
    """Calibration error (15 bins), and the answers given, in percent"""
    header("corpus", "ECE", "answered", "right", "answered at 0.9", "right at 0.9")
    for corpus in SINGLE_LABEL:
        train, test = data.split(corpus)
        classifier = taught(train)
        results = classifier.tag_many(texts(test))
        model = classifier.model
        model.apply([model.configure(model.settings.updated({"min_confidence": 0.9}))])
        strict = classifier.tag_many(texts(test))
        row(
            corpus,
            f"{calibration_error(results, test):.3f}",
            *_answers(results, test),
            *_answers(strict, test),
        )


def out_of_scope(data: Data) -> None:
    """clinc150: requests that no category covers"""
    train, test = data.split("clinc150")
    classifier = taught(train)
    pairs = zip(classifier.tag_many(texts(test)), test, strict=True)
    right = percent([result.label in each.labels for result, each in pairs])
    header("test gets its label", "out-of-scope gets no taught label")
    if data.dev:  # Train has no such requests, so those of another corpus stand in.
        strangers = [each.text[:60] for each in data.read("tweets", "stream")[:1000]]
    else:
        strangers = texts(data.read("clinc150", "out-of-scope"))
    row(right, percent([result.label is None for result in classifier.tag_many(strangers)]))


def five_examples(data: Data) -> None:
    """A new category with five examples: how often it is the label of its test rows"""
    header("corpus", "at once", "after 3,000 examples of others")
    for corpus in ("clinc150", "banking77"):
        train, test = data.split(corpus)
        labels = sorted({each.labels for each in train})
        recalls = []
        for label in random.Random(0).sample(labels, 30):
            others = [each for each in train if each.labels != label]
            five = [each for each in train if each.labels == label][:5]
            rows = [each for each in test if each.labels == label]
            classifier = taught(others[:-3000])
            full = copy.copy(classifier)
            teach(full, others[-3000:] + five)
            teach(classifier, five + others[-3000:])
            recalls.append([_recall(full, rows), _recall(classifier, rows)])
        row(corpus, *np.mean(recalls, axis=0))


def multi_label(data: Data) -> None:
    """Multi-label tagging"""
    header("corpus", "micro-F1")
    for corpus in ("reuters21578", "duee-events"):
        train, test = data.split(corpus)
        given = [each.labels for each in taught(train, multi_label=True).tag_many(texts(test))]
        wanted = [each.labels for each in test]
        matrix = MultiLabelBinarizer().fit([*given, *wanted]).transform
        row(corpus, 100 * f1_score(matrix(wanted), matrix(given), average="micro"))


def _answers(results: list[Result], rows: list[Learn]) -> tuple[float, float]:
    """The share that got a label, and the share of those that is the true one or its ancestor."""
    pairs = zip(results, rows, strict=True)
    right = [is_within(true.labels[0], each.label, "/") for each, true in pairs if each.label]
    return 100 * len(right) / len(rows), percent(right)


def _recall(classifier: Classifier, rows: list[Learn]) -> float:
    return percent([each.label in rows[0].labels for each in classifier.tag_many(texts(rows))])


if __name__ == "__main__":
    main(__doc__, [calibration, out_of_scope, five_examples, multi_label])
