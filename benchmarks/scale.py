"""How time and memory grow with the model, and how fast a model starts.

Streams longer than a corpus are derived from weibo-hot-stream: each text is the first half of one
headline and the second half of another with the same label.
"""

import logging
import multiprocessing
import random
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.support.corpora import Data, header, main, row, taught, teach, texts
from benchmarks.support.timing import REPEATS, medians, seconds
from knnstream import Classifier
from knnstream.batches import full_batches
from knnstream.events import Learn
from knnstream.model.model import Model
from knnstream.model.saved import reserve_memory

BATCH = 1000
WEIBO = "weibo-hot-stream"


def examples(data: Data) -> None:
    """From 100,000 to 1,000,000 examples, in µs a message"""
    train, test = data.split(WEIBO)
    sizes = 100_000, 1_000_000
    models = {f"{size:,}": _fed(Classifier(), derived(train, size)) for size in sizes}
    _compare("examples", models, dict.fromkeys(models, test))


def categories(data: Data) -> None:
    """From 70 to 700 categories, in µs a message. The examples are products-zh's in both."""
    train, test = data.split("products-zh")
    labels = sorted({each.labels for each in train})[:700]

    def grouped(rows: list[Learn], by: int) -> list[Learn]:
        names = {label: (f"c{number // by}",) for number, label in enumerate(labels)}
        return [Learn(r.id, r.text, names[r.labels]) for r in rows if r.labels in names]

    sizes = {"70": 10, "700": 1}
    models = {name: taught(grouped(train, by)) for name, by in sizes.items()}
    _compare("categories", models, {name: grouped(test, by) for name, by in sizes.items()})


def many_categories(data: Data) -> None:
    """From 1,000 to 10,000 categories of one text each: how many times as long a job takes"""

    def jobs(rows: list[Learn]) -> dict[str, Callable[[], object]]:
        own = [Learn(r.id, r.text, (f"c{number}",)) for number, r in enumerate(rows)]
        described = {each.labels[0]: each.text for each in own}
        return {
            "descriptions": lambda: Classifier(descriptions=described),
            "one example each": lambda: taught(own),
            "suspects": taught(own).suspects,
        }

    header("corpus", *jobs([]))
    for corpus in ("products-zh", "thucnews-titles", "clinc150"):
        rows = data.read(corpus, "train")
        few, many = (medians(jobs(rows[:count]), 3, time.process_time) for count in (1000, 10_000))
        row(corpus, *(many[job] / few[job] for job in few))


def eviction(data: Data) -> None:
    """A label with and without `max_examples`, at 20,000 examples in 5,000 categories, in µs"""
    rows = derived(data.read(WEIBO, "train"), 20_000 + REPEATS * BATCH)
    spread = [Learn(r.id, r.text, (f"c{number % 5000}",)) for number, r in enumerate(rows)]
    stored, later = spread[:20_000], spread[20_000:]
    models = {str(most): taught(stored, max_examples=most) for most in (None, 20_000)}
    _compare("max_examples", models, dict.fromkeys(models, later))


def memory(data: Data) -> None:
    """Resident memory of a whole process, in MB"""
    header("", "at the end", "peak", "at each quarter")
    for case in (_weibo, _products, _million, _unlabelled, _churn):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            row(case.__doc__, *fresh.apply(_measure, (case, data)))


def start(data: Data) -> None:
    """Loading a snapshot against learning it again, and the stop to copy the model for one"""
    header("corpus", "snapshot, MB", "learn, s", "load, s", "copy, ms")
    for corpus in (WEIBO, "products-zh", "sogou-reduced"):
        train, _ = data.split(corpus)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            (classifier := taught(train)).save(path)
            works = {"learn": partial(taught, train), "load": partial(Classifier.load, path)}
            learn, load = medians(works, repeats=3).values()
            copy = statistics.median(_copying(classifier.model) for _ in range(REPEATS))
            row(corpus, path.stat().st_size // 10**6, learn, f"{load:.2f}", round(1e3 * copy))


def _copying(model: Model) -> float:
    return seconds(partial(model.saved, reserve_memory(model.saved_size())))


def _compare(what: str, models: dict[str, Classifier], tests: dict[str, list[Learn]]) -> None:
    works = {
        name: partial(each.tag_many, texts(tests[name][:5000])) for name, each in models.items()
    }
    tagging = medians(works)
    learning = defaultdict(list)
    for repeat in range(REPEATS):
        for name, model in models.items():
            lessons = tests[name][repeat * BATCH :][:BATCH]
            learning[name].append(seconds(partial(teach, model, lessons)))
    header(what, "tag", "learn")
    for name in models:
        row(name, 1e6 * tagging[name] / 5000, 1e6 * statistics.median(learning[name]) / BATCH)


def derived(rows: list[Learn], count: int, seed: int = 0) -> Iterator[Learn]:
    rng, by_label = random.Random(seed), defaultdict(list)
    for each in rows:
        by_label[each.labels].append(each.text)
    for number in range(count):
        first = rng.choice(rows)
        second = rng.choice(by_label[first.labels])
        text = first.text[: len(first.text) // 2] + second[len(second) // 2 :]
        yield Learn(f"derived-{number}", text, first.labels)


def _fed(classifier: Classifier, rows: Iterable[Learn]) -> Classifier:
    for batch in full_batches(rows, BATCH):
        teach(classifier, batch)
    return classifier


def _measure(case: Callable[[Data], Iterator[object]], data: Data) -> tuple[int, int, str]:
    """A case yields whenever memory is to be read."""
    readings = [_megabytes("VmRSS") for _ in case(data)]
    quarters = ", ".join(map(str, readings)) if len(readings) > 1 else ""
    return readings[-1], _megabytes("VmHWM"), quarters


def _megabytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024 // 10**6


def _weibo(data: Data) -> Iterator[object]:
    """weibo-hot-stream"""
    yield _fed(Classifier(), data.read(WEIBO, "train"))


def _products(data: Data) -> Iterator[object]:
    """products-zh"""
    yield _fed(Classifier(), data.read("products-zh", "train"))


def _million(data: Data) -> Iterator[object]:
    """a million headlines"""
    yield _fed(Classifier(), derived(data.read(WEIBO, "train"), 1_000_000))


def _unlabelled(data: Data) -> Iterator[object]:
    """weibo-hot-stream, then two million unlabelled messages"""
    classifier = _fed(Classifier(), data.read(WEIBO, "train"))
    stream = derived(data.read(WEIBO, "test"), 2_000_000)
    for number, batch in enumerate(full_batches(stream, BATCH), 1):
        classifier.observe_many(texts(batch), [each.id for each in batch])
        if number % 500 == 0:
            yield classifier


def _churn(data: Data) -> Iterator[object]:
    """50,000 headlines, each replaced or forgotten and learned anew 16 times"""
    classifier, train = Classifier(), data.read(WEIBO, "train")
    logging.disable(logging.WARNING)  # of each replacement
    for round in range(17):
        for number in range(round % 2, 50_000, 2):
            classifier.forget(f"derived-{number}")
        _fed(classifier, derived(train, 50_000, seed=round))
        if round and round % 4 == 0:
            yield classifier


if __name__ == "__main__":
    main(__doc__, [examples, categories, many_categories, eviction, memory, start])
