"""How many of the first suspects are labels that were changed at random, beside two peers.

cleanlab needs an environment of its own: set CLEANLAB_PYTHON to that environment's python.
"""

import functools
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import LinearSVC

from benchmarks.support import corpora
from benchmarks.support.peers import features
from knnstream.events import Learn

SEEDS = (0, 1, 2)
EXAMPLES, CHANGED, FIRST = 5000, 250, 100

_CLEANLAB = """
import sys, time, numpy as np
from cleanlab.filter import find_label_issues
given, started = np.load(sys.argv[1]), time.perf_counter()
order = find_label_issues(
    given["labels"], given["probabilities"], return_indices_ranked_by=sys.argv[2], n_jobs=1
)
print(time.perf_counter() - started, *order)
"""

# Gives the positions of the suspects, the likeliest first, and the seconds that it took.
Finder = Callable[[Sequence[Learn]], tuple[Sequence[int], float]]


def with_wrong_labels(train: list[Learn], seed: int) -> list[Learn]:
    """The first `CHANGED` of the rows have another category's label."""
    generator, labels = random.Random(seed), sorted({row.labels for row in train})
    rows = generator.sample(train, EXAMPLES)
    for place, row in enumerate(rows[:CHANGED]):
        wrong = generator.choice([each for each in labels if each != row.labels])
        rows[place] = Learn(row.id, row.text, wrong)
    return rows


def ours(rows: Sequence[Learn]) -> tuple[Sequence[int], float]:
    places = {row.id: place for place, row in enumerate(rows)}
    classifier = corpora.taught(random.Random(0).sample(rows, len(rows)))
    started = time.perf_counter()
    found = classifier.suspects()
    return [places[each.id] for each in found], time.perf_counter() - started


def svm(rows: Sequence[Learn]) -> tuple[Sequence[int], float]:
    """By how far the best other category is ahead of the given one."""
    started = time.perf_counter()
    labels, scores = _cross_validated(rows, LinearSVC(random_state=0), "decision_function")
    own = scores[np.arange(len(rows)), labels]
    scores[np.arange(len(rows)), labels] = -np.inf
    return np.argsort(own - scores.max(axis=1)).tolist(), time.perf_counter() - started


def cleanlab(rows: Sequence[Learn], ranking: str) -> tuple[Sequence[int], float]:
    seconds, labels, probabilities = _probabilities(tuple(rows))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "given.npz")
        np.savez(path, labels=labels, probabilities=probabilities)
        command = [os.environ["CLEANLAB_PYTHON"], "-c", _CLEANLAB, str(path), ranking]
        own_seconds, *order = subprocess.check_output(command).split()
    return list(map(int, order)), seconds + float(own_seconds)


@functools.lru_cache(maxsize=len(SEEDS))
def _probabilities(rows: tuple[Learn, ...]) -> tuple[float, np.ndarray, np.ndarray]:
    started = time.perf_counter()
    found = _cross_validated(rows, LogisticRegression(C=10, max_iter=300), "predict_proba")
    return time.perf_counter() - started, *found


def _cross_validated(
    rows: Sequence[Learn], model: LinearSVC | LogisticRegression, method: str
) -> tuple[np.ndarray, np.ndarray]:
    labels = np.unique([row.labels[0] for row in rows], return_inverse=True)[1]
    vectorizer = TfidfVectorizer(analyzer=features, sublinear_tf=True, dtype=np.float32)
    vectors = vectorizer.fit_transform(corpora.texts(rows))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return labels, cross_val_predict(model, vectors, labels, cv=folds, method=method)


def _measure(data: corpora.Data, corpus: str, name: str, finder: Finder) -> None:
    train = data.split(corpus)[0]
    seeds = [seed + 10 * data.dev for seed in SEEDS]
    runs = [finder(with_wrong_labels(train, seed)) for seed in seeds]
    hits = [[place < CHANGED for place in order] for order, _ in runs]
    first = ", ".join(str(sum(each[:FIRST])) for each in hits)
    most = float(np.mean([sum(each[:CHANGED]) for each in hits]))
    corpora.row(corpus, name, first, most, float(np.mean([seconds for _, seconds in runs])))


def _header() -> None:
    corpora.header(
        "corpus", "finder", f"of the first {FIRST}", f"of the first {CHANGED}", "seconds"
    )


def found(data: corpora.Data) -> None:
    """Changed labels among the first suspects, with 250 of 5,000 changed. Three seeds."""
    _header()
    for corpus in ("banking77", "clinc150", "thucnews-titles"):
        _measure(data, corpus, "knnstream", ours)


def peers(data: corpora.Data) -> None:
    """The same by five-fold cross-validation: an SVM, and cleanlab on a logistic regression."""
    _header()
    _measure(data, "banking77", "SVM", svm)
    for ranking in ("self_confidence", "normalized_margin"):
        finder = functools.partial(cleanlab, ranking=ranking)
        _measure(data, "banking77", f"cleanlab, {ranking}", finder)


if __name__ == "__main__":
    corpora.main(__doc__, [found, peers])
