"""Rerun each source paper's experiment on the nearest corpus, and print Markdown tables.

    python -m benchmarks.papers DATA [--only domain k-medoids] [--rows default]

DATA holds a folder a corpus, each with train.jsonl.gz and test.jsonl.gz.
"""

import argparse
import random
import resource
import time
from functools import cache
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.support.corpora import Data, texts
from knnstream import Classifier
from knnstream.methods import METHODS, Vocabulary, create_method
from knnstream.settings import ModelSettings

TIMED_TEXTS = 1000
REPEATS = 3


class Split(NamedTuple):
    """A corpus, cut to seeded samples of these sizes. `seen` draws the test texts from train."""

    corpus: str
    train: int | None = None
    test: int | None = None
    seen: bool = False


def seeds(description):
    return [f"{description}seed={seed}" for seed in range(3)]


PRODUCTS = Split("products-zh", test=5000)
KNNFW_ROWS = ["knn:features=1500,selection=quota,k=35,stop_list=true", "knnfw", "knnfw:voters=all"]
ML_KNN_ROWS = [[f"{name}:k={k}" for k in range(5, 15)] for name in ("ml-knn", "weighted-ml-knn")]

# Each table's first row is its baseline. A row that is a list is the mean of its runs.
EXPERIMENTS = {
    "cluster": {PRODUCTS: ["knn", "cluster"]},
    "dm-knn": {PRODUCTS: ["knn", "dm-knn", "dm-knn:margin=0", "dm-knn:upper_levels=centres"]},
    "knnfw": {Split("fudan7"): KNNFW_ROWS, Split("fudan7", test=1000, seen=True): KNNFW_ROWS},
    "domain": {Split("sogou-reduced"): ["knn:features=1000,k=50", "domain", "domain:left_out=0.2"]},
    "representatives": {
        Split("sogou-reduced", train=600, test=400): ["knn", "representatives"],
        Split("fudan7"): ["knn", "representatives"],
    },
    "information": {
        Split("sogou-reduced"): [
            "knn:features=3000,stop_list=true",
            seeds("information:keep=130,"),
            seeds("random:keep=130,"),
            seeds("information:"),
            seeds("random:"),
        ]
    },
    "k-medoids": {
        Split("fudan7"): [
            "knn:min_frequency=190,k=20,stop_list=true",
            seeds("k-medoids:"),
            seeds("k-means:"),
        ]
    },
    "short-texts": {
        Split(corpus, train=6000, test=2000): [name for name in METHODS if "ml-" not in name]
        for corpus in ("thucnews-titles", "banking77")
    },
    "ml-knn": {Split("reuters21578"): ML_KNN_ROWS, Split("duee-events"): ML_KNN_ROWS},
}


class Rows(NamedTuple):
    texts: list[str]
    labels: list[list[str]]


def sample(rows, size):
    rows = random.Random(0).sample(rows, min(size or len(rows), len(rows)))
    return Rows(texts(rows), [list(row.labels) for row in rows])


def load(data, split):
    train, test = data.split(split.corpus)
    return sample(train, split.train), sample(train if split.seen else test, split.test)


@cache
def counted(data, split, stop_list):
    """Segment once for all methods. Return the counts and the labels of train, then of test."""
    train, test = load(data, split)
    vocabulary = Vocabulary(ModelSettings(), stop_list=stop_list)
    return vocabulary.learn(train.texts), train.labels, vocabulary.count(test.texts), test.labels


def single_label_scores(truth, answers):
    truth = [labels[0] for labels in truth]
    given = [labels[0] if labels else "" for labels in answers]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, given, labels=sorted(set(truth)), average="macro", zero_division=0
    )
    scores = {"accuracy": metrics.accuracy_score(truth, given)}
    scores |= {"macro-P": precision, "macro-R": recall, "macro-F1": f1}
    return {name: 100 * score for name, score in scores.items()}


def multi_label_scores(truth, answers, best, classes, scores=None):
    binarizer = MultiLabelBinarizer(classes=classes)
    wanted, given = binarizer.fit_transform(truth), binarizer.fit_transform(answers)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        wanted, given, average="micro"
    )
    row = {
        "Hamming loss": 100 * metrics.hamming_loss(wanted, given),
        "one-error": 100 * mean(top not in labels for top, labels in zip(best, truth, strict=True)),
    }
    if scores is not None:
        row["coverage"] = metrics.coverage_error(wanted, scores) - 1
        row["ranking loss"] = 100 * metrics.label_ranking_loss(wanted, scores)
        row["avg. precision"] = 100 * metrics.label_ranking_average_precision_score(wanted, scores)
    return row | {"micro-P": 100 * precision, "micro-R": 100 * recall, "micro-F1": 100 * f1}


def run_method(description, data, split):
    """Return the fitted method and its scores."""
    method = create_method(description)
    train, train_labels, test, test_labels = counted(data, split, method.stop_list)
    scores, answers = method.fit_counts(train, train_labels).answer_counts(test)
    if method.multi_label:
        best = np.array(method.classes_)[scores.argmax(axis=1)]
        return method, multi_label_scores(test_labels, answers, best, method.classes_, scores)
    row = single_label_scores(test_labels, answers)
    known = set(method.classes_)
    row["no taught label"] = 100 * mean(known.isdisjoint(labels) for labels in answers)
    row["comparisons"] = method.comparisons / test.shape[0]
    if description == "cluster":
        row["clusters, % of texts"] = 100 * (method.clusters_.max() + 1) / train.shape[0]
    return method, row


def add_times(runs, test_counts):
    """Time search and vote in interleaved repeats, as a share of the first run's CPU time."""
    seconds = [[] for _ in runs]
    for _ in range(REPEATS):
        for taken, (method, _) in zip(seconds, runs, strict=True):
            counts = test_counts(method.stop_list)[:TIMED_TEXTS]
            start = time.process_time()
            method.answer_counts(counts)
            taken.append(time.process_time() - start)
    for taken, (_, row) in zip(seconds, runs, strict=True):
        row["time"] = median(np.divide(taken, seconds[0]))


def method_rows(data, split, rows):
    groups = [[row] if isinstance(row, str) else row for row in rows]
    runs = {each: run_method(each, data, split) for group in groups for each in group}
    if not runs[groups[0][0]][0].multi_label:
        add_times(list(runs.values()), lambda stop_list: counted(data, split, stop_list)[2])
    table = {}
    for group in groups:
        title = group[0] + (f"..{group[-1].rpartition('=')[2]}" if len(group) > 1 else "")
        scores = [runs[each][1] for each in group]
        table[title] = {key: mean(row[key] for row in scores) for key in scores[0]}
    return table


@cache
def default_row(data, split):
    """Score the default classifier after one pass. Its best candidate is its single label."""
    train, test = load(data, split)
    multi_label = any(len(labels) > 1 for labels in train.labels)
    classifier = Classifier(multi_label=multi_label)
    classifier.learn_many(train.texts, train.labels)
    results = classifier.tag_many(test.texts)
    best = [result.candidates[0].label if result.candidates else "" for result in results]
    if not multi_label:
        return single_label_scores(test.labels, [[label] for label in best])
    classes = sorted({label for labels in train.labels for label in labels})
    answers = [result.labels if result.status == "known" else [] for result in results]
    return multi_label_scores(test.labels, answers, best, classes)


def print_table(title, table):
    columns = list(dict.fromkeys(key for row in table.values() for key in row))
    print(f"\n### {title}\n\n| method | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in table.items():
        cells = [
            f"{row[key]:.{3 if row[key] < 1 else 2}f}" if key in row else "" for key in columns
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--rows", choices=["all", "methods", "default"], default="all")
    parser.add_argument("--dev", action="store_true", help="score on a split of train")
    options = parser.parse_args()
    data = Data(options.data, options.dev)
    for paper in options.only:
        for split, rows in EXPERIMENTS[paper].items():
            table = {} if options.rows == "default" else method_rows(data, split, rows)
            if options.rows != "methods":
                table["default classifier"] = default_row(data, split)
            print_table(f"{paper} on {split}", table)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\n{time.process_time():.0f} s of CPU time, {peak:.0f} MB at the peak")


if __name__ == "__main__":
    main()
