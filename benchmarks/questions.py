"""A topic and a sentiment for reviews-zh, in one model and in a model each."""

import gzip
import io
import json
import time
from collections.abc import Sequence

from msgspec.structs import replace

from benchmarks.support.corpora import (
    Data,
    best_is_right,
    header,
    main,
    percent,
    row,
    taught,
    texts,
)
from benchmarks.support.timing import medians
from knnstream import Classifier
from knnstream.events import Learn
from knnstream.state.snapshot import write_snapshot

MOOD = {"closed": True}


def with_moods(data: Data) -> tuple[Sequence[Learn], ...]:
    """Train and test with their topics, and then with their sentiments."""
    moods = {}
    for path in (data.folder / "reviews-zh").glob("*.jsonl.gz"):
        with gzip.open(path) as lines:
            moods |= {each["id"]: str(each["sentiment"]) for each in map(json.loads, lines)}
    parts = data.split("reviews-zh")
    return *parts, *([replace(x, labels=(moods[x.id],)) for x in part] for part in parts)


def with_both(topics: Sequence[Learn], moods: Sequence[Learn]) -> Classifier:
    classifier, given = Classifier(questions={"mood": MOOD}), {x.id: x.labels for x in moods}
    answers = {id: (("mood", labels),) for id, labels in given.items()}
    classifier._pipeline.teach([replace(x, answers=answers.get(x.id, ())) for x in topics])
    classifier._pipeline.settle()
    return classifier


def accuracy(data: Data) -> None:
    """The best candidate is right, in percent"""
    train, test, mood_train, mood_test = with_moods(data)
    header("examples", "with a sentiment", "topic", "alone", "sentiment", "alone")
    for size, share in (1000, 10), (1000, 3), (len(train), 10), (len(train), 3):
        topics, moods = train[:size], [x for n, x in enumerate(mood_train[:size]) if n % 10 < share]
        results = with_both(topics, moods).tag_many(texts(test))
        figures = [
            percent(best_is_right(each, rows))
            for each, rows in [
                (results, test),
                (taught(topics).tag_many(texts(test)), test),
                ([result.of("mood") for result in results], mood_test),
                (taught(moods, **MOOD).tag_many(texts(test)), mood_test),
            ]
        ]
        row(f"{size:,}", f"{10 * share}%", *figures)


def cost(data: Data) -> None:
    """What the second question adds, as a ratio to the first alone"""
    train, test, mood_train, _ = with_moods(data)
    header("examples", "time of tagging", "stored examples and log", "whole snapshot")
    for size in 1000, len(train):
        models = taught(train[:size]), with_both(train[:size], mood_train[:size])
        works = {n: lambda each=each: each.tag_many(texts(test)) for n, each in enumerate(models)}
        times = medians(works, 9, time.process_time)
        records, files = [], []
        for each in models:
            records.append(len(dict(each.model.saved().sections())["data"]))
            write_snapshot(each.model.saved(), file := io.BytesIO())
            files.append(file.tell())
        row(f"{size:,}", *(f"{x[1] / x[0]:.2f}" for x in (times, records, files)))


if __name__ == "__main__":
    main(__doc__, [accuracy, cost])
