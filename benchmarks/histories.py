"""Whether a model follows its examples and not their history.

After each history it is compared with a model that is taught the same examples afresh, shuffled.
"""

import copy
import random
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from benchmarks.support.corpora import (
    Data,
    best_is_right,
    header,
    main,
    percent,
    row,
    taught,
    teach,
    texts,
)
from knnstream import Classifier
from knnstream.events import Learn
from knnstream.pruning import surplus

CORPORA = ("thucnews-titles", "banking77", "clinc150", "weibo-hot-stream")


class Start:
    """A corpus, and a model that has learned it. `label` is the category that histories pick on."""

    def __init__(self, train: list[Learn], seed: int = 0) -> None:
        self.train, self.random, self._taught = train, random.Random(seed), taught(train)
        sizes = Counter(each.labels[0] for each in train).most_common()
        self.label = sizes[1 + seed][0]
        own = [each for each in train if each.labels[0] == self.label]
        results = self._taught.tag_many(texts(own))
        rivals = Counter(other.label for each in results for other in each.candidates[1:2])
        self.sibling = rivals.most_common(1)[0][0]
        self.own, self.others = own, [each for each in train if each.labels[0] != self.label]

    def model(self) -> Classifier:
        return copy.deepcopy(self._taught)


def _merge(start: Start) -> Classifier:
    (classifier := start.model()).merge(start.label, start.sibling)
    return classifier


def _delete(start: Start) -> Classifier:
    (classifier := start.model()).delete(start.label)
    return classifier


def _undo(start: Start) -> Classifier:
    classifier, rows = start.model(), start.random.sample(start.train, len(start.train) * 15 // 100)
    wrong = [start.random.choice(start.train).labels for _ in rows]
    classifier.learn_many(texts(rows), wrong, [each.id for each in rows], import_name="wrong")
    classifier.undo_import(classifier.imports()[0].id)
    return classifier


def _prune(start: Start) -> Classifier:
    classifier = start.model()
    for each in surplus(start.train, classifier.model.settings, len(start.own) // 4):
        classifier.forget(each.id)
    return classifier


def _forget(start: Start) -> Classifier:
    classifier = start.model()
    for each in start.random.sample(start.train, len(start.train) // 2):
        classifier.forget(each.id)
    return classifier


HISTORIES: dict[str, Callable[[Start], Classifier]] = {
    "merge": _merge,
    "adoption": lambda start: teach(taught(start.others), start.own[:100]),
    "delete": _delete,
    "undo": _undo,
    "prune": _prune,
    "half forgotten": _forget,
    "one label last": lambda start: taught(start.others + start.own),
    "sorted": lambda start: taught(sorted(start.train, key=lambda each: each.labels)),
}


def differences(classifier: Classifier, test: Sequence[Learn]) -> tuple[float, float]:
    """How far its accuracy, and its share of sure and wrong answers, are above a fresh model's."""
    model = classifier.model
    test = [replace(each, labels=(model.resolve(each.labels[0]),)) for each in test]
    test = [each for each in test if each.labels[0] in model.taxonomy.members]
    fresh = taught(random.Random(0).sample(list(model.examples.values()), len(classifier)))
    ours, theirs = _figures(classifier, test), _figures(fresh, test)
    return ours[0] - theirs[0], ours[1] - theirs[1]


def _figures(classifier: Classifier, rows: Sequence[Learn]) -> tuple[float, float]:
    results = classifier.tag_many(texts(rows))
    right = best_is_right(results, rows)
    is_sure = [each.status == "known" and each.confidence >= 0.9 for each in results]
    return percent(right), percent([a and not b for a, b in zip(is_sure, right, strict=True)])


def compare(data: Data, corpora: Sequence[str] = CORPORA) -> None:
    """Points above a fresh model. "Sure and wrong" is the share of wrong answers at 0.9 or more"""
    header("corpus", "history", "accuracy", "sure and wrong")
    for corpus in corpora:
        train, test = data.split(corpus)
        start = Start(train)
        for name, history in HISTORIES.items():
            row(corpus, name, *(f"{each:+.2f}" for each in differences(history(start), test)))


if __name__ == "__main__":
    main(__doc__, [compare])
