"""What unlabelled messages add: accuracy from few labels, and what that costs."""

import copy
import random
import time
import tracemalloc
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.meaning import ENCODER, kept_vectors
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
    teach,
    texts,
)
from knnstream import Classifier
from knnstream.events import Learn, TermVectors

DRAWS, MOST_TRAFFIC, MOST_SCORED = 5, 25_000, 5000


def few_labels(data: Data) -> None:
    """Train passes unlabelled, then so many examples a category are taught. Means of five draws"""
    header("corpus", "examples", "no traffic", "best candidate", "label given", "ECE")
    for corpus in ("reviews-zh", *SINGLE_LABEL):
        _compare(data, corpus, (5, 10, 50, 300))


def with_an_encoder(data: Data) -> None:
    """The same with the multilingual encoder"""
    header("corpus", "examples", "no traffic", "best candidate", "label given", "ECE")
    with kept_vectors(ENCODER):
        for corpus in ("thucnews-titles", "banking77"):
            _compare(data, corpus, (10,), encoder=ENCODER)


def _compare(data: Data, corpus: str, sizes: Sequence[int], **settings: Any) -> None:
    train, test = _split(data, corpus)
    observed = _observed(train, **settings)
    for size in sizes:
        figures = []
        for seed in range(DRAWS if size < 100 else 1):
            examples = _drawn(size, train, seed)
            results = teach(copy.copy(observed), examples).tag_many(texts(test))
            given = [each.label in row.labels for each, row in zip(results, test, strict=True)]
            alone = accuracy(taught(examples, **settings), test)
            best, error = percent(best_is_right(results, test)), calibration_error(results, test)
            figures.append((alone, best, percent(given), error))
        *shares, error = np.mean(figures, axis=0).tolist()
        row(corpus, size, *shares, f"{error:.3f}")


def other_traffic(data: Data) -> None:
    """thucnews-titles at ten examples a category, by what else passes beside its train"""
    header("traffic", "best candidate")
    train, test = _split(data, "thucnews-titles")
    other = data.read("weibo-hot-stream", "train")[:40_000]
    flood = [Learn(f"f{n}", f"订单 {n} 已发货，请注意查收", ()) for n in range(50_000)]
    streams = {
        "nothing": train,
        "50,000 copies of a template, mixed in": random.Random(0).sample(
            train + flood, len(train) + len(flood)
        ),
        "the same, before": flood + train,
        "the same, after": train + flood,
        "40,000 headlines of weibo, before": other + train,
    }
    for name, stream in streams.items():
        observed = _observed(stream)
        draws = [teach(copy.copy(observed), _drawn(10, train, seed)) for seed in range(DRAWS)]
        row(name, float(np.mean([accuracy(each, test) for each in draws])))


def tagging(data: Data) -> None:
    """`tag_many` at ten examples a category, against the same model without term vectors"""
    header("corpus", "µs a message", "without", "ratio")
    for corpus in ("thucnews-titles", "reviews-zh", "banking77", "clinc150", "products-zh"):
        train, test = _split(data, corpus)
        used = teach(_observed(train), _drawn(10, train, 0))
        unused = copy.copy(used)
        unused.model.apply([TermVectors(used.model.traffic.generation + 1)])
        turns = [[_seconds(each, texts(test)) for each in (used, unused)] for _ in range(9)]
        first, second = np.min(turns, axis=0) * 1e6 / len(test)
        row(corpus, first, second, f"{first / second:.2f}")


def making(data: Data) -> None:
    """Making the vectors once, after so many messages have passed"""
    header("corpus", "messages", "sampled", "making, s", "peak, MB", "switching, ms", "kept, MB")
    for corpus, count in (("weibo-hot-stream", 25_000), ("products-zh", 25_000), ("both", 250_000)):
        names = ("weibo-hot-stream", "products-zh") if corpus == "both" else (corpus,)
        stream = [
            each for name in names for part in ("train", "test") for each in data.read(name, part)
        ]
        stream = random.Random(0).sample(stream, count)
        model = _observed(stream).model
        work = model.renewal()
        started = time.process_time()
        vectors = work()
        made = time.process_time()
        model.apply([vectors])
        switched = time.process_time()
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        kept = (model.traffic.table.sums.nbytes + model.traffic.table.entries.nbytes) / 1e6
        row(
            corpus,
            count,
            model.traffic.pool_size,
            made - started,
            peak,
            1e3 * (switched - made),
            kept,
        )


def _split(data: Data, corpus: str) -> tuple[list[Learn], list[Learn]]:
    train, test = data.split(corpus)
    return train[-MOST_TRAFFIC:], random.Random(0).sample(test, min(len(test), MOST_SCORED))


def _observed(stream: Sequence[Learn], **settings: Any) -> Classifier:
    """Discovery would only take time: it changes no candidate."""
    classifier = Classifier(discovery={"mode": "off"}, **settings)
    classifier.observe_many(texts(stream), [str(number) for number in range(len(stream))])
    return classifier


def _drawn(size: int, train: Sequence[Learn], seed: int) -> list[Learn]:
    draw = random.Random(seed)
    examples = first_of_each(size, draw.sample(train, len(train)))
    return draw.sample(examples, len(examples))


def _seconds(classifier: Classifier, batch: list[str]) -> float:
    started = time.process_time()
    classifier.tag_many(batch)
    return time.process_time() - started


if __name__ == "__main__":
    main(__doc__, [few_labels, with_an_encoder, other_traffic, tagging, making])
