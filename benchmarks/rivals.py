"""Tagging and learning beside other classifiers, from text in to label out, on one core."""

import itertools
import os
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.support import peers
from benchmarks.support.chart import Point, draw
from benchmarks.support.corpora import Data, header, main, row, texts
from benchmarks.support.timing import medians, seconds
from knnstream import Classifier
from knnstream.events import Learn

CORPORA = ("weibo-hot-stream", "products-zh", "sogou-reduced")
CHART = Path(__file__).parents[1] / "docs" / "speed.png"
PIECES = 20
BATCH_PEERS: dict[str, Callable[[], peers.Tagger]] = {
    "fastText": peers.FastText,
    "fastText, words only": peers.FastTextOnWords,
    "LinearSVC": peers.LinearSvm,
    "knnstream, exact engine": partial(peers.Knnstream, index={"engine": "exact"}),
    "scikit-learn kNN": peers.NearestNeighbors,
    "River": peers.RiverBayes,
}
# With its hundreds of categories, these would take most of the run.
LEFT_OUT = {"products-zh": ("LinearSVC", "River")}
# The variable PEERS picks, as in "fastText;River".
WANTED = os.environ.get("PEERS", ";".join(BATCH_PEERS)).split(";")


def beside_peers(data: Data) -> None:
    """Accuracy, and µs a message"""
    points = {corpus: _compare(corpus, *data.split(corpus)) for corpus in CORPORA}
    if not data.dev:
        draw(points, CHART)


def _compare(corpus: str, train: list[Learn], test: list[Learn]) -> list[Point]:
    ours = peers.Knnstream()
    online = {"knnstream": ours, "Vowpal Wabbit": peers.VowpalWabbit(train)}
    learning = _learn_in_turns(online, train)
    wanted = set(WANTED).difference(LEFT_OUT.get(corpus, ()))
    others = {name: make() for name, make in BATCH_PEERS.items() if name in wanted}
    for tagger in others.values():
        tagger.learn(train)

    taggers = online | others
    samples = {name: _spread(test, tagger.timed_on) for name, tagger in taggers.items()}
    works = {name: partial(each.tag, texts(samples[name])) for name, each in taggers.items()}
    samples["tag_one"] = samples["knnstream"]
    works["tag_one"] = partial(_one_by_one, ours.classifier, texts(samples["tag_one"]))
    times = {name: 1e6 * each / len(samples[name]) for name, each in medians(works).items()}

    header(corpus, "accuracy, ± knnstream", "tag", "× knnstream", "learn")
    points = []
    for name, tagger in taggers.items():
        accuracy = tagger.accuracy(_spread(test, tagger.scored_on))
        points.append(Point(name, times[name], accuracy))
        ratio = f"{times[name] / times['knnstream']:,.2f}"
        gain = f"{accuracy - points[0].accuracy:+.1f}"
        row(name, gain, f"{times[name]:,.0f}", ratio, learning.get(name, ""))
    ratio = f"{times['tag_one'] / times['knnstream']:.2f}"
    row("knnstream, `tag_one`", "", f"{times['tag_one']:,.0f}", ratio, "")
    print()
    return points


def _learn_in_turns(taggers: dict[str, peers.Tagger], rows: list[Learn]) -> dict[str, str]:
    """Teach each a piece of the stream in turn, and take the median piece."""
    times: dict[str, list[float]] = {name: [] for name in taggers}
    bounds = [len(rows) * piece // PIECES for piece in range(PIECES + 1)]
    for start, end in itertools.pairwise(bounds):
        for name, tagger in taggers.items():
            times[name].append(seconds(partial(tagger.learn, rows[start:end])) / (end - start))
    return {name: f"{1e6 * statistics.median(each):,.0f}" for name, each in times.items()}


def _spread(rows: list[Learn], count: int) -> list[Learn]:
    return rows[:: max(1, len(rows) // count)]


def _one_by_one(classifier: Classifier, queries: list[str]) -> None:
    for text in queries:
        classifier.tag_one(text)


if __name__ == "__main__":
    main(__doc__, [beside_peers])
