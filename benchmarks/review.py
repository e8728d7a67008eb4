"""What labelling in the order of the review queue gains over labelling at random."""

import random
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks.support import corpora
from knnstream import Classifier
from knnstream.events import Document, Learn
from knnstream.model.model import warm_up
from knnstream.pipeline import Pipeline
from knnstream.review.accuracy import accuracy
from knnstream.review.queue import ReviewQueue
from knnstream.review.search import searching
from knnstream.review.survey import surveying
from knnstream.state.replica import Replica

CORPORA = ("banking77", "clinc150", "thucnews-titles")
SEEDS = (0, 1, 2)
ROUND, LAST = 200, 2000  # Labels.

# Teaches a classifier from a pool, and yields after each round.
Order = Callable[[Classifier, Sequence[Learn]], Iterator[None]]


def at_random(classifier: Classifier, pool: Sequence[Learn]) -> Iterator[None]:
    for start in range(0, len(pool), ROUND):
        corpora.teach(classifier, pool[start : start + ROUND])
        yield


def in_batches(classifier: Classifier, pool: Sequence[Learn]) -> Iterator[None]:
    rows = {row.id: row for row in pool}
    while items := classifier.review(corpora.texts(pool), ROUND, list(rows)):
        corpora.teach(classifier, [rows[item.id] for item in items])
        yield


def from_the_queue(classifier: Classifier, pool: Sequence[Learn]) -> Iterator[None]:
    """As in the console, but the whole pool is ranked anew only once a round."""
    labels = {row.id: row.labels for row in pool}
    queue = ReviewQueue(Pipeline(Replica.scratch(classifier.model)))
    queue.add(Document(row.id, row.text) for row in pool)
    while queue:
        while queue.work():
            pass
        for _ in range(ROUND // 5):
            for item in queue.take("", 5):
                queue.label("", item.id, labels[item.id])
        yield


def _curve(train: list[Learn], test: list[Learn], order: Order) -> np.ndarray:
    """The accuracy after each round, as a mean over the seeds."""
    curves = []
    for seed in SEEDS:
        rows = random.Random(seed).sample(train, len(train))
        classifier = corpora.taught(rows[:ROUND])
        rounds = zip(range(ROUND, LAST, ROUND), order(classifier, rows[ROUND:]), strict=False)
        curves.append([corpora.accuracy(classifier, test) for _ in rounds])
    return np.mean(curves, axis=0)


def _compare(data: corpora.Data, order: Order) -> None:
    sizes = range(2 * ROUND, LAST + 1, ROUND)
    corpora.header("corpus", "order", *map(str, sizes))
    gains = []
    for corpus in CORPORA:
        train, test = data.split(corpus)
        baseline = _curve(train, test, at_random)
        gains.append(_curve(train, test, order) - baseline)
        corpora.row(corpus, "random", *baseline)
        corpora.row("", "review", *(f"{gain:+.1f}" for gain in gains[-1]))
    corpora.row("mean", "review", *(f"{gain:+.1f}" for gain in np.mean(gains, axis=0)))


def batches(data: corpora.Data) -> None:
    """Accuracy by labels given: 200 at random, then `review --limit 200` on the rest of train."""
    _compare(data, in_batches)


def queue(data: corpora.Data) -> None:
    """The same with the console's queue, which hands out five messages at a time."""
    _compare(data, from_the_queue)


def honesty(data: corpora.Data) -> None:
    """From no examples to 2,000 by the queue: its figure of accuracy, and the confidence."""
    corpora.header("corpus", "accuracy", "figure", "interval", "picks", "ECE", "ECE at random")
    for corpus in CORPORA:
        train, test = data.split(corpus)
        rows, classifier = random.Random(0).sample(train, len(train)), Classifier()
        for _ in zip(range(0, LAST, ROUND), from_the_queue(classifier, rows), strict=False):
            pass
        figure = accuracy(classifier.model)
        errors = [
            f"{corpora.calibration_error(each.tag_many(corpora.texts(test)), test):.3f}"
            for each in (classifier, corpora.taught(rows[:LAST]))
        ]
        interval = f"{100 * figure.low:.0f} to {100 * figure.high:.0f}"
        truth, share = corpora.accuracy(classifier, test), 100.0 * (figure.share or 0)
        corpora.row(corpus, truth, share, interval, figure.checked, *errors)


def undoing(data: corpora.Data) -> None:
    """Accuracy with 3,000 examples, after an import gives them and 3,000 more wrong labels."""
    corpora.header("corpus", "before", "after the import", "after undoing it")
    for corpus in CORPORA:
        train, test = data.split(corpus)
        rows = random.Random(0).sample(train, 6000)
        classifier = corpora.taught(rows[:3000])
        figures = [corpora.accuracy(classifier, test)]
        slipped = [row.labels for row in rows[1:] + rows[:1]]
        ids = [row.id for row in rows]
        classifier.learn_many(corpora.texts(rows), slipped, ids, import_name="slipped")
        figures.append(corpora.accuracy(classifier, test))
        classifier.undo_import(classifier.imports()[0].id)
        corpora.row(corpus, *figures, corpora.accuracy(classifier, test))


def timing(data: corpora.Data) -> None:
    """How long each call holds a model of all weibo-hot-stream, with 20,000 messages waiting."""
    train, test = data.split("weibo-hot-stream")
    warm_up()
    model = corpora.taught(train).model
    queue = ReviewQueue(Pipeline(Replica.scratch(model)))
    queue.add(Document(row.id, row.text) for row in test)
    labels = {row.id: row.labels for row in test}
    work = {
        "the first search": searching(model, "台风"),
        "search, Chinese": searching(model, "的 中国"),
        "search, English": searching(model, "iphone"),
        "search, a category": searching(model, label=train[0].labels[0], offset=100),
        "suspects and quality": surveying(model),
        "ranking the messages": iter(queue.work, False),
        "200 times take and label": (
            queue.label("", item.id, labels[item.id]) for _ in range(200) for item in queue.take("")
        ),
    }
    corpora.header("work", "in all, ms", "median step, ms", "longest step, ms")
    for name, steps in work.items():
        times = [time.process_time(), *(time.process_time() for _ in steps), time.process_time()]
        each = 1000 * np.diff(times)
        corpora.row(name, each.sum(), np.median(each), each.max())


if __name__ == "__main__":
    corpora.main(__doc__, [batches, queue, honesty, undoing, timing])
