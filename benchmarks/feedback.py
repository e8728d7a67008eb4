"""Whether the answers stay honest however the labels come: by habit, in order, or few.

"Given" is the share of test rows whose `label` is right, and "best" that of the best candidate.
"""

import random
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.support.corpora import (
    Data,
    best_is_right,
    calibration_error,
    first_of_each,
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
from knnstream.pruning import surplus

Habit = Callable[[Result, Learn, float], bool]


def _is_mistake(result: Result, true: Learn) -> bool:
    return not best_is_right([result], [true])[0]


# Which messages get a label, from the result, the truth and a random number.
HABITS: dict[str, Habit] = {
    "best candidate is wrong": lambda result, true, _: _is_mistake(result, true),
    "label is wrong": lambda result, true, _: result.label not in (None, *true.labels),
    "label is wrong or unknown": lambda result, true, _: result.label not in true.labels,
    "confidence is under 0.6": lambda result, _, __: result.confidence < 0.6,
    "mistakes and 5% of the rest": lambda result, true, draw: (
        _is_mistake(result, true) or draw < 0.05
    ),
}


def habits(data: Data) -> None:
    """Fair examples, then the rest of train with labels only for some results"""
    header("corpus", "fair", "labelled where", "given", "best", "ECE")
    for corpus in ("banking77", "thucnews-titles"):
        train, test = data.split(corpus)
        cases = [(2000, name) for name in HABITS] + [(300, "best candidate is wrong")]
        for fair, name in cases:
            classifier = _stream(taught(train[:fair]), train[fair:], HABITS[name])
            row(corpus, fair, name, *figures(classifier, test))
        late = _stream(taught(train[:2000]), train[2000:], lambda *_: True, delay=1000)
        row(corpus, 2000, "always, 1,000 messages late", *figures(late, test))


def order(data: Data) -> None:
    """20,000 weibo-hot-stream examples"""
    header("taught", "given", "best", "ECE")
    train, test = data.split("weibo-hot-stream")
    test, rows = test[:5000], random.Random(0).sample(train[-25_000:], 25_000)
    rows, more = rows[:20_000], rows[20_000:]
    row("sorted by label", *figures(taught(sorted(rows, key=lambda each: each.labels)), test))
    classifier = taught(rows)
    row("shuffled", *figures(classifier, test))
    teach(classifier, sorted(more, key=lambda each: each.labels))
    row("then 5,000 more, grouped by label", *figures(classifier, test))
    for each in (rows + more)[::2]:
        classifier.forget(each.id)
    row("then half are forgotten", *figures(classifier, test))
    row("the other half alone, shuffled", *figures(taught((rows + more)[1::2]), test))


def shrinking(data: Data) -> None:
    """A model that has lost most of its examples"""
    header("corpus", "model", "given", "best", "ECE")
    for corpus, keep in (("banking77", 20), ("thucnews-titles", 150), ("weibo-hot-stream", 2000)):
        train, test = data.split(corpus)
        train, test = train[-20_000:], test[:5000]
        pruned = taught(train)
        for each in surplus(train, pruned.model.settings, keep):
            pruned.forget(each.id)
        pruned.model.rebuild()  # As `state prune` does.
        row(corpus, f"pruned to {keep:,} a category", *figures(pruned, test))
        kept = random.Random(0).sample(list(pruned.model.examples.values()), len(pruned))
        row(corpus, "the same examples, shuffled", *figures(taught(kept), test))
    train, test = data.split("banking77")
    capped = taught(train, max_examples=1500)
    row("banking77", "`max_examples: 1500`", *figures(capped, test))
    capped.model.rebuild()
    row("banking77", "then rebuilt", *figures(capped, test))


def ten_examples(data: Data) -> None:
    """Ten examples a category: the mean of three draws"""
    header("corpus", "given", "best", "ECE")
    for corpus in ("thucnews-titles", "banking77", "clinc150", "products-zh"):
        train, test = data.split(corpus)
        draws = [
            first_of_each(10, random.Random(seed).sample(train, len(train))) for seed in range(3)
        ]
        found = [figures(taught(rows), test[:4000]) for rows in draws]
        given, best, error = np.array(found, float).mean(axis=0)
        row(corpus, given, best, f"{error:.3f}")


def few_categories(data: Data) -> None:
    """thucnews-titles with a few of its ten categories: the mean over ten choices of them"""
    header("taught", "others declined", "given", "best", "after half of test, unlabelled", "given")
    train, test = data.split("thucnews-titles")
    labels = sorted({each.labels for each in train})
    traffic, test = test[: len(test) // 2], test[len(test) // 2 :]
    for count in (1, 2, 5):
        found = []
        for first in range(len(labels)):
            chosen = (labels * 2)[first : first + count]
            own = [each for each in test if each.labels in chosen][:1000]
            others = [each for each in test if each.labels not in chosen][:1000]
            classifier = taught([each for each in train if each.labels in chosen])
            before = _declined(classifier, others), *figures(classifier, own)[:2]
            classifier.observe_many(texts(traffic))
            found.append([*before, _declined(classifier, others), figures(classifier, own)[0]])
        row(count, *np.mean(found, axis=0))


def imbalance(data: Data) -> None:
    """thucnews-titles: 20 examples of one category beside all of another, over ten pairs"""
    header("the small one's texts that get the other's label")
    train, test = data.split("thucnews-titles")
    labels, wrong = sorted({each.labels for each in train}), []
    for small, large in zip(labels, labels[1:] + labels[:1], strict=True):
        rows = first_of_each(20, [each for each in train if each.labels == small])
        rows += [each for each in train if each.labels == large]
        classifier = taught(random.Random(0).sample(rows, len(rows)))
        results = classifier.tag_many([each.text for each in test if each.labels == small])
        wrong.append(percent([result.label in large for result in results]))
    row(np.mean(wrong))


def _stream(
    classifier: Classifier, rows: Sequence[Learn], habit: Habit, delay: int = 0
) -> Classifier:
    draws, waiting = random.Random(0), deque[Learn | None]([None] * delay)
    for each in rows:
        result = classifier.observe_one(each.text, each.id)
        waiting.append(each if habit(result, each, draws.random()) else None)
        if due := waiting.popleft():
            teach(classifier, [due])
    return classifier


def _declined(classifier: Classifier, rows: Sequence[Learn]) -> float:
    return percent([result.status != "known" for result in classifier.tag_many(texts(rows))])


def figures(classifier: Classifier, rows: Sequence[Learn]) -> tuple[float, float, str]:
    results = classifier.tag_many(texts(rows))
    given = [result.label in true.labels for result, true in zip(results, rows, strict=True)]
    best = percent(best_is_right(results, rows))
    return percent(given), best, f"{calibration_error(results, rows):.3f}"


if __name__ == "__main__":
    main(__doc__, [habits, order, shrinking, ten_examples, few_categories, imbalance])
