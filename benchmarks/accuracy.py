"""Accuracy after one pass, the cluster index against the exact engine, and sorted streams."""

import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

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
from knnstream.events import Document, Learn
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store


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


def sorted_by_label(data: Data) -> None:
    """Accuracy when train comes sorted by label"""
    header("corpus", "learn_one", "sorted", "knnstream learn", "sorted")
    for corpus in ("thucnews-titles", "clinc150"):
        train, test = data.split(corpus)
        orders = (train, sorted(train, key=lambda each: each.labels))
        models = [learn(rows) for learn in (_one_by_one, _by_command) for rows in orders]
        row(corpus, *[accuracy(each, test) for each in models])


def _recall(approximate: Classifier, exact: Classifier, queries: list[str]) -> float:
    found = wanted = 0
    for text in queries:
        truth = _neighbors(exact, text)
        found += len(truth & _neighbors(approximate, text))
        wanted += len(truth)
    return 100 * found / wanted


def _neighbors(classifier: Classifier, text: str) -> set[str]:
    return {id for id, _ in classifier.model.engine.neighbors(Document("", text))}


def _one_by_one(rows: list[Learn]) -> Classifier:
    classifier = Classifier()
    for each in rows:
        classifier.learn_one(each.text, each.labels, each.id)
    return classifier


def _by_command(rows: list[Learn]) -> Classifier:
    with tempfile.TemporaryDirectory() as folder:
        source, state = Path(folder, "train.jsonl"), Path(folder, "state.db")
        lines = [json.dumps({"id": r.id, "text": r.text, "labels": r.labels}) for r in rows]
        source.write_text("\n".join(lines))
        command = [sys.executable, "-m", "knnstream_daemon", "learn", source, "--state", state]
        subprocess.run(command, check=True, capture_output=True)
        classifier = Classifier()
        with open_store(StateConfig(url=str(state))) as store:
            classifier.model = open_replica(store).model
    return classifier


if __name__ == "__main__":
    main(__doc__, [one_pass, cluster_index, sorted_by_label])
