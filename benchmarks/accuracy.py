"""Accuracy after one pass, and the cluster index against the exact engine."""

import statistics
from functools import partial

from benchmarks.support.corpora import (
    SINGLE_LABEL,
    Data,
    accuracy,
    header,
    main,
    row,
    taught,
    texts,
)
from benchmarks.support.peers import LinearSvm
from benchmarks.support.timing import medians
from knnstream import Classifier
from knnstream.events import Document


def one_pass(data: Data) -> None:
    """Accuracy of the best candidate, beside a batch linear SVM"""
    header("corpus", "knnstream", "SVM", "difference")
    differences = []
    for corpus in SINGLE_LABEL:
        train, test = data.split(corpus)
        ours = accuracy(taught(train), test)
        svm = LinearSvm()
        svm.learn(train)
        theirs = svm.accuracy(test)
        differences.append(ours - theirs)
        row(corpus, ours, theirs, ours - theirs)
    row("mean", "", "", f"{statistics.mean(differences):.2f}")


def cluster_index(data: Data) -> None:
    """Neighbour votes alone (`vector_weight` 0): the cluster index against the exact engine"""
    header("corpus", "cluster", "exact", "recall of the 30 nearest", "µs", "exact µs", "speed-up")
    for corpus in SINGLE_LABEL:
        train, test = data.split(corpus)
        settings = {"vector_weight": 0, "discovery": {"mode": "off"}}
        engines = {e: taught(train, index={"engine": e}, **settings) for e in ("cluster", "exact")}
        queries = texts(test[:10_000])
        times = medians({name: partial(each.tag_many, queries) for name, each in engines.items()})
        row(
            corpus,
            *[accuracy(each, test) for each in engines.values()],
            _recall(engines["cluster"], engines["exact"], queries[:2000]),
            *[1e6 * each / len(queries) for each in times.values()],
            times["exact"] / times["cluster"],
        )


def _recall(approximate: Classifier, exact: Classifier, queries: list[str]) -> float:
    found = wanted = 0
    for text in queries:
        truth = _neighbors(exact, text)
        found += len(truth & _neighbors(approximate, text))
        wanted += len(truth)
    return 100 * found / wanted


def _neighbors(classifier: Classifier, text: str) -> set[str]:
    return {id for id, _ in classifier.model.engine.neighbors(Document("", text))}


if __name__ == "__main__":
    main(__doc__, [one_pass, cluster_index])
