"""Split a category that two were merged into, against a model that had both from the start.

All of train passes unlabelled first. The variable ENCODER may name a sentence encoder.
"""

import copy
import os
import random
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from benchmarks.support.corpora import (
    Data,
    accuracy,
    first_of_each,
    header,
    main,
    row,
    teach,
    texts,
)
from knnstream import Classifier
from knnstream.events import Learn

PAIRS, MOST_TRAIN = 10, 10_000


def pairs(data: Data) -> None:
    """Accuracy on the test texts of the two categories, and of all others: means over pairs"""
    header("corpus", "pairs", "labels", "fully labelled", "split", "others, full", "others", "ms")
    for corpus in ("banking77", "thucnews-titles"):
        train, test = data.split(corpus)
        train, empty = train[-MOST_TRAIN:], Classifier(encoder=os.environ.get("ENCODER"))
        empty.observe_many(texts(train), [f"seen-{each.id}" for each in train])
        full = teach(copy.deepcopy(empty), train)
        labels, generator = sorted({each.labels[0] for each in train}), random.Random(0)
        chosen = {"random": [tuple(generator.sample(labels, 2)) for _ in range(PAIRS)]}
        if len(labels) > 2 * PAIRS:
            chosen["most confused"] = _most_confused(full, test)
        for kind, found in chosen.items():
            figures = np.mean([_split(empty, full, train, test, pair) for pair in found], axis=0)
            for way, cells in zip(("10 of each", "20 in Review"), figures, strict=True):
                row(corpus, kind, way, *cells)


def _most_confused(classifier: Classifier, test: Sequence[Learn]) -> list[tuple[str, ...]]:
    results = zip(classifier.tag_many(texts(test)), test, strict=True)
    given = ({r.candidates[0].label, *each.labels} for r, each in results if r.candidates)
    mistakes = Counter(tuple(sorted(each)) for each in given if len(each) == 2)
    return [pair for pair, _ in mistakes.most_common(PAIRS)]


def _split(
    empty: Classifier,
    full: Classifier,
    train: Sequence[Learn],
    test: Sequence[Learn],
    pair: tuple[str, ...],
) -> list[list[float]]:
    """The last figure is the processor time of one label, with the placing that follows it."""
    own = {each.id: each for each in train if each.labels[0] in pair}
    merged = [replace(each, labels=("both",)) if each.id in own else each for each in train]
    start = teach(copy.deepcopy(empty), merged)
    start.split("both", pair)
    theirs = [each for each in test if each.labels[0] in pair]
    others = [each for each in test if each.labels[0] not in pair][:2000]
    drawn = first_of_each(10, random.Random(0).sample([*own.values()], len(own)))
    figures = []
    for is_reviewed in (False, True):
        classifier, seconds = copy.deepcopy(start), 0.0
        for each in drawn:
            id = (classifier.review([], 1)[0] if is_reviewed else each).id
            started = time.process_time()
            classifier.relabel(id, own[id].labels)
            seconds += time.process_time() - started
        scores = [accuracy(each, rows) for rows in (theirs, others) for each in (full, classifier)]
        figures.append([*scores, 1000 * seconds / len(drawn)])
    return figures


if __name__ == "__main__":
    main(__doc__, [pairs])
