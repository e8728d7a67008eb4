"""Categories that form on the fly: real finds, false births, and clustering with no labels."""

import random
from collections import Counter, defaultdict
from typing import Any

from sklearn.metrics import normalized_mutual_info_score

from benchmarks.support.corpora import Data, header, main, percent, row, taught, texts
from knnstream import Classifier, Result
from knnstream.events import Learn


def withheld_labels(data: Data) -> None:
    """Every fifth label is withheld, and its train rows come unlabelled among the others' test"""
    header("corpus", "from label", "withheld", "found, 70% pure", "categories", "strays, %")
    for corpus, first in [*(("clinc150", first) for first in range(5)), ("products-zh", 0)]:
        row(corpus, first + 1, *find_withheld(data, corpus, first))


def find_withheld(
    data: Data, corpus: str, first: int, **settings: Any
) -> tuple[int, int, int, float]:
    train, test = data.split(corpus)
    withheld = set(sorted({each.labels for each in train})[first::5])
    classifier = taught([each for each in train if each.labels not in withheld], **settings)
    stream = [each for each in train if each.labels in withheld]
    stream += [each for each in test if each.labels not in withheld]
    random.Random(0).shuffle(stream)

    contents: dict[str | None, Counter[tuple[str, ...]]] = defaultdict(Counter)
    strays = []
    for result, each in zip(_observe(classifier, stream), stream, strict=True):
        if result.status == "discovered":
            contents[result.label][each.labels] += 1
        if each.labels not in withheld:
            strays.append(result.status == "discovered")
    pure = {
        label
        for counts in contents.values()
        for label, count in counts.items()
        if count >= 0.7 * counts.total()
    }
    return len(withheld), len(pure & withheld), len(contents), percent(strays)


def false_births(data: Data) -> None:
    """All of train is taught, and test comes unlabelled"""
    header("corpus", "messages", "categories born")
    for corpus in ("products-zh", "clinc150", "banking77"):
        train, test = data.split(corpus)
        results = _observe(taught(train), test)
        row(corpus, len(test), len({each.label for each in results if each.status == "discovered"}))


def no_labels(data: Data) -> None:
    """Nothing is taught: `cluster` against the true topics"""
    header("corpus", "NMI", "clusters")
    for corpus in ("tweets", "tweets-bursty"):
        stream = data.read(corpus, "stream")
        if data.dev:
            stream = stream[: len(stream) // 3]
        clusters = [str(each.cluster) for each in _observe(Classifier(), stream)]
        score = normalized_mutual_info_score([each.labels[0] for each in stream], clusters)
        row(corpus, f"{score:.3f}", len(set(clusters)))


def purity(data: Data) -> None:
    """Nothing is taught: the share of a discovered category's messages with its commonest label"""
    header("corpus", "encoder", "categories", "given one, %", "pure, %")
    train = data.split("banking77")[0]
    for encoder in (None, "Xenova/all-MiniLM-L6-v2"):
        contents: dict[str | None, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for result, each in zip(_observe(Classifier(encoder=encoder), train), train, strict=True):
            if result.status == "discovered":
                contents[result.label][each.labels] += 1
        given = sum(counts.total() for counts in contents.values())
        right = sum(max(counts.values()) for counts in contents.values())
        row("banking77", encoder, len(contents), 100 * given / len(train), 100 * right / given)


def _observe(classifier: Classifier, stream: list[Learn]) -> list[Result]:
    return classifier.observe_many(texts(stream), [each.id for each in stream])


if __name__ == "__main__":
    main(__doc__, [withheld_labels, false_births, no_labels, purity])
