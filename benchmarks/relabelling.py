"""Whether a correction holds against older copies, and the model follows a category that moves."""

import copy
import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from benchmarks.support.corpora import (
    Data,
    accuracy,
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

_VARIANTS = ("Hello, {}", "Hi team! {} Thanks.", "{}!!", "so {} please")


def copies(data: Data) -> None:
    """banking77: 60 texts with copies, one of each corrected to the runner-up, over 5 draws"""
    header("copies", "same text follows", "variants follow", "other rows, before", "after")
    train, test = data.split("banking77")
    base = taught(train)
    for count in (1, 2, 50):
        draws = [_correct(base, train, test, count, seed) for seed in range(5)]
        row(count, *np.mean(draws, axis=0))


def _correct(
    base: Classifier, train: list[Learn], test: list[Learn], count: int, seed: int
) -> list[float]:
    drawn = random.Random(seed).sample(train, 300)
    pairs = zip(drawn, base.tag_many(texts(drawn)), strict=True)
    chosen = [(each, got.candidates[1].label) for each, got in pairs if got.candidates[1:]][:60]
    classifier, same, variants = copy.deepcopy(base), [], []
    for each, _ in chosen:
        ids = [f"{each.id}-{number}" for number in range(count - 1)]
        classifier.learn_many([each.text] * len(ids), [each.labels] * len(ids), ids)
    before = accuracy(classifier, test)
    for each, label in chosen:
        classifier.relabel(each.id, label)
        same.append(classifier.tag_one(each.text).label == label)
        reworded = [variant.format(each.text.rstrip("?.")) for variant in _VARIANTS]
        variants += [result.label == label for result in classifier.tag_many(reworded)]
    return [percent(same), percent(variants), before, accuracy(classifier, test)]


def moves(data: Data) -> None:
    """banking77: the share of a category's test rows that get its new label, over 12 categories"""
    header("moves to", *(f"{count} labels" for count in range(5, 45, 5)))
    train, test = data.split("banking77")
    sizes = Counter(each.labels for each in train)
    # Forty examples are held back to come later, and at least as many must stay.
    chosen = random.Random(0).sample(sorted(label for label in sizes if sizes[label] >= 80), 24)
    later = {label: [each for each in train if each.labels == label][-40:] for label in chosen[:12]}
    for name in ("a new category", "an existing one"):
        curves = []
        for (old, rows), (existing,) in zip(later.items(), chosen[12:], strict=True):
            held_back = {each.id for each in rows}
            classifier = taught([each for each in train if each.id not in held_back])
            new = "new" if name == "a new category" else existing
            own = [each for each in test if each.labels == old]
            curves.append(
                [_follow(classifier, rows[at : at + 5], new, own) for at in range(0, 40, 5)]
            )
        row(name, *np.mean(curves, axis=0))


def _follow(classifier: Classifier, rows: Sequence[Learn], label: str, own: list[Learn]) -> float:
    teach(classifier, [Learn(each.id, each.text, (label,)) for each in rows])
    return percent([result.label == label for result in classifier.tag_many(texts(own))])


if __name__ == "__main__":
    main(__doc__, [copies, moves])
