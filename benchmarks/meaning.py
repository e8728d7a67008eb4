"""Words alone against words and a sentence encoder, which the variable ENCODER may name.

Vectors are kept in .cache/vectors, so only a first run takes the hour that encoding needs.
"""

import contextlib
import os
import pickle
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.discovery import find_withheld
from benchmarks.support.corpora import (
    SINGLE_LABEL,
    Data,
    accuracy,
    best_is_right,
    calibration_error,
    first_of_each,
    header,
    main,
    percent,
    row,
    taught,
    texts,
)
from benchmarks.support.timing import medians
from knnstream import Classifier
from knnstream.events import Document, Learn
from knnstream.meaning import load_encoder
from knnstream.model.encoding import Encoding

ENCODER = os.environ.get("ENCODER", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
SHORT_TEXTS = ("thucnews-titles", "banking77", "clinc150")
MOST_TRAIN, MOST_TEST = 20_000, 5000  # Of the two corpora with more: the rows next to the split.


def few_examples(data: Data) -> None:
    """A few examples a category: the mean of five draws"""
    header("corpus", "examples", "words", "with encoder", "ECE", "encoded, %")
    for corpus in SHORT_TEXTS:
        train, test = data.split(corpus)
        for count in (5, 10, 50):
            figures = []
            for seed in range(5):
                rows = _draw(train, count, seed)
                figures.append([accuracy(taught(rows), test), *_figures(_with_encoder(rows), test)])
            words, both, error, encoded = np.mean(figures, axis=0)
            row(corpus, count, words, both, f"{error:.3f}", encoded)


def all_examples(data: Data) -> None:
    """All of train"""
    header("corpus", "words", "with encoder", "ECE", "encoded, %")
    for corpus in os.environ.get("CORPORA", " ".join(SINGLE_LABEL)).split():
        train, test = data.split(corpus)
        if len(train) > MOST_TRAIN:
            train, test = train[-MOST_TRAIN:], test[:MOST_TEST]
        both, error, encoded = _figures(_with_encoder(train), test)
        row(corpus, accuracy(taught(train), test), both, f"{error:.3f}", encoded)


def multi_label(data: Data) -> None:
    """Several labels a text: micro-F1"""
    header("corpus", "words", "with encoder")
    for corpus in ("duee-events", "reuters21578"):
        train, test = data.split(corpus)
        wanted, scores = [each.labels for each in test], []
        for encoder in (None, ENCODER):
            results = taught(train, multi_label=True, encoder=encoder).tag_many(texts(test))
            given = [each.labels for each in results]
            matrix = MultiLabelBinarizer().fit([*given, *wanted]).transform
            scores.append(100 * f1_score(matrix(wanted), matrix(given), average="micro"))
        row(corpus, *scores)


def names(data: Data) -> None:
    """Each category's name as its description: accuracy without and with, the mean of 3 draws"""
    header("corpus", "examples", "words", "and names", "with encoder", "and names")
    for corpus in SHORT_TEXTS:
        train, test = data.split(corpus)
        described = dict.fromkeys({each.labels[0] for each in train}, "")
        settings = [
            {"encoder": encoder, "descriptions": descriptions}
            for encoder in (None, ENCODER)
            for descriptions in ({}, described)
        ]
        for count in (0, 5, 50):
            draws = [_draw(train, count, seed) for seed in range(3 if count else 1)]
            scores = [[accuracy(taught(rows, **each), test) for each in settings] for rows in draws]
            row(corpus, count, *np.mean(scores, axis=0))


def novelty(data: Data) -> None:
    """clinc150: requests that no category covers, and 30 withheld labels (mean of five choices)"""
    header("", "test gets its label", "out-of-scope declined", "found", "categories", "strays, %")
    train, test = data.split("clinc150")
    if data.dev:  # Train has no such requests, so those of another corpus stand in.
        strangers = [each.text[:60] for each in data.read("tweets", "stream")[:1000]]
    else:
        strangers = texts(data.read("clinc150", "out-of-scope"))
    for encoder in (None, ENCODER):
        classifier = taught(train, encoder=encoder)
        pairs = zip(classifier.tag_many(texts(test)), test, strict=True)
        right = percent([result.label in each.labels for result, each in pairs])
        declined = percent([each.label is None for each in classifier.tag_many(strangers)])
        finds = [find_withheld(data, "clinc150", first, encoder=encoder) for first in range(5)]
        row("with encoder" if encoder else "words", right, declined, *np.mean(finds, axis=0)[1:])


def cost(data: Data) -> None:
    """banking77 with all of train: µs of processor time a message, one message at a time"""
    train, test = data.split("banking77")
    classifier, words, encoder = _with_encoder(train), taught(train), load_encoder(ENCODER)
    queries = texts(random.Random(0).sample(test, 1000))
    del encoder.encode  # From here on, nothing comes from the cache.

    def with_encoder() -> None:
        model = classifier.model
        model.encoding = Encoding(model.settings, model.encoding.record)  # It keeps recent texts.
        for text in queries:
            classifier.tag_one(text)

    works = {
        "words": lambda: [words.tag_one(text) for text in queries],
        "with encoder": with_encoder,
        "encoding each": lambda: [encoder.encode([text]) for text in queries],
    }
    times = medians(works, 3, time.process_time)
    header(*times, "ratio")
    ratio = times["with encoder"] / times["encoding each"]
    row(*[1e6 * each / len(queries) for each in times.values()], f"{ratio:.2f}")


def _draw(train: Sequence[Learn], count: int, seed: int) -> list[Learn]:
    draw = random.Random(seed)
    rows = first_of_each(count, draw.sample(train, len(train)))
    return draw.sample(rows, len(rows))


def _with_encoder(rows: Sequence[Learn]) -> Classifier:
    return taught(rows, encoder=ENCODER)


def _figures(classifier: Classifier, rows: Sequence[Learn]) -> tuple[float, float, float]:
    tagged, _ = classifier.model.judge([Document(each.id, each.text) for each in rows])
    right, encoded = best_is_right(tagged.results, rows), 100 * len(tagged.vectors) / len(rows)
    return percent(right), calibration_error(tagged.results, rows), encoded


@contextlib.contextmanager
def kept_vectors(name: str) -> Iterator[None]:
    encoder = load_encoder(name)
    file, encode = Path(".cache/vectors", encoder.identity), encoder.encode
    kept = pickle.loads(file.read_bytes()) if file.exists() else {}

    def encode_once(wordings: Sequence[str]) -> list[bytes]:
        new = [each for each in wordings if each not in kept]
        kept.update(zip(new, encode(new), strict=True))
        return [kept[each] for each in wordings]

    encoder.encode = encode_once
    try:
        yield
    finally:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(kept))


if __name__ == "__main__":
    with kept_vectors(ENCODER):
        main(__doc__, [few_examples, all_examples, multi_label, names, novelty, cost])
