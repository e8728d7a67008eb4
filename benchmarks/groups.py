"""From no labels at all: accuracy after the first few, by the way that they were chosen.

Train passes unlabelled first, in another order for each draw.
"""

import copy
import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.meaning import kept_vectors
from benchmarks.review import from_the_queue
from benchmarks.support import corpora
from knnstream import Classifier
from knnstream.events import Learn

DRAWS = 5
ENCODER = "Xenova/all-MiniLM-L6-v2"


def at_random(model: Classifier, rows: list[Learn], counts: Sequence[int]) -> Iterator[Classifier]:
    for count in counts:
        yield corpora.teach(model, rows[len(model) : count])


def by_groups(model: Classifier, rows: list[Learn], counts: Sequence[int]) -> Iterator[Classifier]:
    """One label for each group's most typical message."""
    by_id = {row.id: row for row in rows}
    for count in counts:
        groups = model.groups(corpora.texts(rows), count, list(by_id))
        yield corpora.teach(copy.copy(model), [by_id[each.ids[0]] for each in groups])


def by_review(model: Classifier, rows: list[Learn], counts: Sequence[int]) -> Iterator[Classifier]:
    by_id = {row.id: row for row in rows}
    for count in counts:
        items = model.review(corpora.texts(rows), count - len(model), list(by_id))
        yield corpora.teach(model, [by_id[item.id] for item in items])


def by_queue(model: Classifier, rows: list[Learn], counts: Sequence[int]) -> Iterator[Classifier]:
    """It hands out five at a time, so 231 labels are 230."""
    rounds = from_the_queue(model, rows, each=10)
    for count in counts:
        while len(model) + 10 <= count:
            next(rounds)
        yield model


def _compare(data: corpora.Data, corpus: str, counts: Sequence[int], **settings: str) -> None:
    train, test = data.split(corpus)
    ways = {way: [] for way in (at_random, by_groups, by_review, by_queue)}
    for seed in range(DRAWS):
        rows, start = random.Random(seed).sample(train, len(train)), Classifier(**settings)
        start.observe_many(corpora.texts(rows), [row.id for row in rows])
        for way, draws in ways.items():
            draws.append([_figures(each, test) for each in way(copy.copy(start), rows, counts)])
    corpora.header("corpus", "way", "labels", "accuracy", "label given", "confidence", "ECE, %")
    for way, draws in ways.items():
        for count, figures in zip(counts, np.mean(draws, axis=0), strict=True):
            corpora.row(corpus, way.__name__, count, *figures)


def _figures(classifier: Classifier, test: Sequence[Learn]) -> list[float]:
    results = classifier.tag_many(corpora.texts(test))
    return [
        corpora.percent(corpora.best_is_right(results, test)),
        corpora.percent([got.label in row.labels for got, row in zip(results, test, strict=True)]),
        100 * np.mean([each.candidates[0].confidence for each in results if each.candidates]),
        100 * corpora.calibration_error(results, test),
    ]


def words(data: corpora.Data) -> None:
    """With no encoder"""
    _compare(data, "thucnews-titles", (30, 100))
    _compare(data, "banking77", (231,))


def encoder(data: corpora.Data) -> None:
    """With the encoder"""
    with kept_vectors(ENCODER):
        _compare(data, "banking77", (231,), encoder=ENCODER)


def purity(data: corpora.Data) -> None:
    """The share of train that has its group's commonest label, with the default count"""
    corpora.header("corpus", "groups", "pure, %")
    for corpus in ("thucnews-titles", "banking77"):
        train, _ = data.split(corpus)
        groups = Classifier().groups(corpora.texts(train), ids=range(len(train)))
        votes = [Counter(train[int(id)].labels for id in each.ids) for each in groups]
        corpora.row(corpus, len(groups), 100 * sum(max(v.values()) for v in votes) / len(train))


if __name__ == "__main__":
    corpora.main(__doc__, [words, encoder, purity])
