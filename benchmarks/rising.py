"""Rising topics: how soon real ones are announced, and how seldom chance announces one."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from benchmarks.support.corpora import SINGLE_LABEL, Data, header, main, row, taught
from knnstream import Classifier
from knnstream.events import Document, Learn
from knnstream.messages.message import Message
from knnstream.pipeline import Outcome, Pipeline
from knnstream.rising.topics import Topics
from knnstream.rising.watch import StartedTopic, Watch, new_watch, observe
from knnstream.state.replica import Replica

CATEGORIES, WITHIN, SHARE = 30, 30, 0.05
WITHHELD_AT_ONCE = {"clinc150": 10, "products-zh": 30, "banking77": 3}
EVENTS = ("台风", "黑神话", "黎巴嫩")
TO_READ = 40


class Tagged:
    """Rows that are tagged once, and can then be watched in any order."""

    def __init__(self, classifier: Classifier, rows: Sequence[Learn]) -> None:
        self._model = classifier.model
        self._baseline = new_watch(self._model).baseline()
        self._messages = [Message(Document(each.id, each.text)) for each in rows]
        self._outcome = Pipeline(Replica.scratch(self._model)).process(self._messages)
        self._positions = {each.id: position for position, each in enumerate(rows)}

    def watch(self, stream: Sequence[Learn]) -> list[StartedTopic]:
        """What a watch announces that knows only the model's examples."""
        order = [self._positions[each.id] for each in stream]
        outcome = Outcome([self._outcome.results[at] for at in order])
        outcome.segmented = dict(enumerate(self._outcome.segmented[at] for at in order))
        watch = Watch(self._model.engine.analyzer, Topics(), self._model.was_forgotten)
        watch.start_from(self._baseline, [])
        return observe(watch, [self._messages[at] for at in order], outcome, now=0)


def withheld(data: Data) -> None:
    """A category that was never taught comes as 5% of the traffic, after so many usual messages"""
    header("corpus", "usual messages first", "announced, of 30", "median of its messages by then")
    for corpus, at_once in WITHHELD_AT_ONCE.items():
        train, test = _split(data, corpus)
        sizes = Counter(each.labels for each in train)
        labels = random.Random(0).sample(sorted(x for x in sizes if sizes[x] >= WITHIN), CATEGORIES)
        delays: dict[int, list[int]] = {2000: [], 0: []}
        for first in range(0, CATEGORIES, at_once):
            group = labels[first : first + at_once]
            classifier = _taught([each for each in train if each.labels not in group])
            usual = [each for each in test if each.labels not in group][:5000]
            new = [[each for each in train if each.labels == x][:WITHIN] for x in group]
            tagged = Tagged(classifier, [*usual, *chain(*new)])
            for own in new:
                for before, found in delays.items():
                    stream = list(_mixed(usual, before, own, SHARE))
                    found += _delays(tagged.watch(stream), stream, own)[:1]
        for before, found in delays.items():
            row(corpus, f"{before:,}", len(found), sorted(found)[len(found) // 2])


def fivefold(data: Data) -> None:
    """A taught category comes five times as often, for 1,000 messages after 2,000 usual ones"""
    header("corpus", "categories", "announced", "announcements for each")
    for corpus in ("thucnews-titles", "clinc150", "banking77"):
        rows = _shuffled(list(chain(*_split(data, corpus))))
        third = len(rows) // 3
        classifier, rest = _taught(rows[:third]), rows[third:]
        tagged, found, announced = Tagged(classifier, rest), 0, 0
        sizes = Counter(each.labels for each in rest)
        labels = random.Random(0).sample(sorted(sizes), min(len(sizes), CATEGORIES))
        for label in labels:
            share = 5 * sizes[label] / len(rest)
            own = [each for each in rest[2000:] if each.labels == label][: round(1000 * share)]
            others = [each for each in rest[2000:] if each.labels != label]
            stream = rest[:2000] + list(_mixed(others, 0, own, share))
            topics = tagged.watch(stream)
            found += bool(_delays(topics, stream, [x for x in stream if x.labels == label]))
            announced += len(topics)
        row(corpus, len(labels), found, announced / len(labels))


def shuffled(data: Data) -> None:
    """False announcements: while 15,000 rows of train are learned, then in shuffles of test"""
    header("corpus", "in 200,000 unlabelled messages", "labelled messages", "in those")
    for corpus in (*SINGLE_LABEL, "reuters21578", "duee-events"):
        train, test = _split(data, corpus)
        classifier, stream = Classifier(), train[:15_000]
        watch, pipeline = new_watch(classifier.model), Pipeline(Replica.scratch(classifier.model))
        messages = [Message(Document(each.id, each.text), each) for each in stream]
        learning = observe(watch, messages, pipeline.process(messages), now=0)

        tagged, false = Tagged(classifier, test), 0
        for seed, done in enumerate(range(0, 200_000, len(test))):
            false += len(tagged.watch(_shuffled(test, seed)[: 200_000 - done]))
        row(corpus, false, f"{len(stream):,}", len(learning))


def weibo(data: Data) -> None:
    """weibo-hot-stream in time order: 20,000 are taught, and the next 15,000 come unlabelled"""
    rows = data.read("weibo-hot-stream", "train")
    stream = rows[20_000:35_000]
    topics = Tagged(_taught(rows[:20_000]), stream).watch(stream)
    header("word", "its messages", "announced at its message", "as")
    for word in EVENTS:
        own = [each for each in stream if word in each.text]
        for found in topics:
            if delays := _delays([found], stream, own):
                row(word, len(own), delays[0], found.topic.name)
                break
    print(f"\n{len(topics)} announcements in all.")


def to_read(data: Data) -> None:
    """Announcements and discovered categories of weibo-hot-stream, drawn at random"""
    rows = data.read("weibo-hot-stream", "train")
    # For the figures, a later part than the one that the defaults were chosen on.
    rows = rows[:75_000] if data.dev else rows[-55_000:] + data.read("weibo-hot-stream", "test")
    classifier, stream = taught(rows[:20_000]), rows[20_000:]
    topics = [found.topic for found in Tagged(classifier, stream).watch(stream)]
    categories = [each for each in classifier.categories() if each.kind == "discovered"]
    header("of", "name", "texts")
    for topic in random.Random(1).sample(topics, TO_READ):
        row(f"{len(topics)} topics", topic.name, _some([each.text for each in topic.messages]))
    for category in random.Random(1).sample(categories, TO_READ):
        texts = [each.text for each in classifier.model.members(category.label)]
        row(f"{len(categories)} categories", category.name, _some(texts))


def _split(data: Data, corpus: str) -> tuple[list[Learn], list[Learn]]:
    """Both parts are shuffled, and the files are in order of label, so a split of train is too."""
    train = _shuffled(data.read(corpus, "train"))
    cut = len(train) * 7 // 10
    return (train[:cut], train[cut:]) if data.dev else (train, _shuffled(data.read(corpus, "test")))


def _taught(rows: Sequence[Learn]) -> Classifier:
    return taught(rows[:30_000], discovery={"mode": "off"})


def _shuffled(rows: Sequence[Learn], seed: int = 0) -> list[Learn]:
    return random.Random(seed).sample(rows, len(rows))


def _mixed(usual: list[Learn], before: int, own: list[Learn], share: float) -> Iterator[Learn]:
    rng = random.Random(own[0].id)
    others = iter(rng.sample(usual, len(usual)))
    yield from (next(others) for _ in range(before))
    for each in own:
        while rng.random() > share and (other := next(others, None)):
            yield other
        yield each


def _delays(topics: list[StartedTopic], stream: Sequence[Learn], own: list[Learn]) -> list[int]:
    """For each announcement that is at least half about these rows, how many of them had come."""
    ids = {each.id for each in own}
    return [
        sum(each.id in ids for each in stream[: position + 1])
        for position, topic in topics
        if 2 * sum(each.id in ids for each in topic.messages) >= len(topic.messages)
    ]


def _some(texts: list[str]) -> str:
    return " / ".join(texts[:: -(-len(texts) // 8)])


if __name__ == "__main__":
    main(__doc__, [withheld, fivefold, shuffled, weibo, to_read])
