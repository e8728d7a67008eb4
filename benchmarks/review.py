"""What labelling in the order of the review queue gains over labelling at random."""

import random
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.support import corpora
from knnstream import Classifier
from knnstream.evaluation.intervals import wilson
from knnstream.events import Document, Learn
from knnstream.model.model import Model, warm_up
from knnstream.review.accuracy import accuracy
from knnstream.review.search import searching
from knnstream.review.survey import surveying
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.live import LivePipeline
from knnstream_daemon.operations.review_queue import Reviewer, ReviewQueue
from knnstream_daemon.stores import open_store

CORPORA = ("banking77", "clinc150", "thucnews-titles")
SEEDS = (0, 1, 2)
REVIEWER, REVIEWS = Reviewer("someone"), 10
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


@contextmanager
def _queue_of(model: Model, pool: Sequence[Learn]) -> Iterator[ReviewQueue]:
    """It teaches this very model, and journals to a state file."""
    with tempfile.TemporaryDirectory() as folder:
        config = StateConfig(url=str(Path(folder) / "state.db"))
        with closing(open_store(config)) as store:
            store.create(Model(), {})
            replica = Replica(store)
            replica.model = model
            queue = ReviewQueue(LivePipeline(store, replica, config))
            waiting = deque(Document(row.id, row.text) for row in pool)
            while waiting:
                queue.backlog.upload(waiting)
            yield queue


def from_the_queue(
    classifier: Classifier, pool: Sequence[Learn], each: int = ROUND, only_random: bool = False
) -> Iterator[None]:
    """As in the console, but the whole pool is ranked anew only once a round."""
    labels = {row.id: row.labels for row in pool}
    with _queue_of(classifier.model, pool) as queue:
        while True:
            queue.sync()
            while queue.backlog.work():
                pass
            for _ in range(each // 5):
                for item in queue.take(REVIEWER, 5, only_random):
                    queue.label(REVIEWER, item.id, labels[item.id])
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


def coverage(data: corpora.Data) -> None:
    """How often the interval holds the true accuracy, looked at all along ten reviews."""
    corpora.header("corpus", "review", "looks", "held, %", "by Wilson's alone", "width", "lag")
    # The examples to start with, the labels between two looks, and the number of looks.
    ways = {"usual": (0, 100, 15), "only random picks": (200, 25, 16)}
    for corpus in CORPORA:
        train, _ = data.split(corpus)
        for name, (first, each, count) in ways.items():
            looks = []
            for seed in range(REVIEWS):
                rows = random.Random(seed).sample(train, 7500)
                unseen, classifier = rows[-2000:], corpora.taught(rows[:first])
                rounds = from_the_queue(classifier, rows[first:-2000], each, name != "usual")
                for _ in zip(range(count), rounds, strict=False):
                    truth, it = corpora.accuracy(classifier, unseen) / 100, classifier.accuracy()
                    held = [
                        it.low <= truth <= top for top in (it.high, wilson(it.right, it.checked)[1])
                    ]
                    looks.append([*held, it.high - it.low, truth - (it.share or 0)])
            corpora.row(corpus, name, len(looks), *100 * np.mean(looks, axis=0))


def afternoon(data: corpora.Data) -> None:
    """One person gives 500 wrong labels among 2,000, half over earlier ones. Then a wrong merge."""
    corpora.header("corpus", "without", "with them", "undone", "merged", "undone", "same examples")
    for corpus in CORPORA:
        (train, test), pick, scores = data.split(corpus), random.Random(0), []
        rows, spoiled = pick.sample(train, 2250), Classifier()
        for at, row in enumerate(rows[:2000]):
            corpora.teach(spoiled, [row])
            if at % 4 == 0:
                bad = rows[2000 + at // 8] if at % 8 else pick.choice(rows[: at + 1])
                wrong = pick.choice([each.labels for each in rows if each.labels != bad.labels])
                spoiled.learn_one(bad.text, wrong, bad.id, bad.title, by="trainee")
        clean = corpora.taught(rows[:2000])
        scores += [corpora.accuracy(each, test) for each in (clean, spoiled)]
        spoiled.undo(by="trainee")
        scores.append(corpora.accuracy(spoiled, test))
        spoiled.merge(*[e.label for e in sorted(clean.categories(), key=lambda e: -e.size)[:2]])
        scores.append(corpora.accuracy(spoiled, test))
        spoiled.undo(spoiled.history()[0].id)
        left = [{e.id: e.labels for e in it.model.examples.values()} for it in (clean, spoiled)]
        corpora.row(corpus, *scores, corpora.accuracy(spoiled, test), str(left[0] == left[1]))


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
    """How long each call holds a model of all weibo-hot-stream, with 25,000 messages waiting."""
    train, test = data.split("weibo-hot-stream")
    warm_up()
    model = corpora.taught(train).model
    with _queue_of(model, test[:25_000]) as queue:
        _time(model, queue, train, test)


def _time(model: Model, queue: ReviewQueue, train: list[Learn], test: list[Learn]) -> None:
    queue.sync()
    labels = {row.id: row.labels for row in test}
    work = {
        "the first search": searching(model, "台风"),
        "search, Chinese": searching(model, "的 中国"),
        "search, English": searching(model, "iphone"),
        "search, a category": searching(model, label=train[0].labels[0], offset=100),
        "suspects and quality": surveying(model),
        "200 times take and label": (
            queue.label(REVIEWER, item.id, labels[item.id])
            for _ in range(200)
            for item in queue.take(REVIEWER)
        ),
    }
    corpora.header("work", "in all, ms", "median step, ms", "longest step, ms")
    for name, steps in work.items():
        times = [time.process_time(), *(time.process_time() for _ in steps), time.process_time()]
        each = 1000 * np.diff(times)
        corpora.row(name, each.sum(), np.median(each), each.max())


if __name__ == "__main__":
    corpora.main(__doc__, [batches, queue, honesty, coverage, afternoon, undoing, timing])
