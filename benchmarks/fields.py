"""`model.closed`, fields beside the text, and the estimator for scikit-learn."""

import random

from benchmarks.questions import with_moods
from benchmarks.support.corpora import (
    Data,
    accuracy,
    best_is_right,
    calibration_error,
    header,
    main,
    percent,
    row,
    taught,
    texts,
)
from knnstream import Classifier
from knnstream.events import Learn
from knnstream.sklearn import TextClassifier


def closed(data: Data) -> None:
    """reviews-zh's sentiment: right in percent, and the calibration error"""
    *_, train, test = with_moods(data)
    header("examples", "closed", "best candidate", "label given", "ECE")
    for size in (20, 1000, len(train)):
        for is_closed in (False, True):
            results = taught(train[:size], closed=is_closed).tag_many(texts(test))
            given = percent([r.label in x.labels for r, x in zip(results, test, strict=True)])
            best, error = percent(best_is_right(results, test)), calibration_error(results, test)
            row(size, is_closed, best, given, f"{error:.3f}")


def fields(data: Data) -> None:
    """Right in percent (and ECE) with a made-up field: the label's top level, or a random value"""
    rng = random.Random(0)

    def top(each: Learn) -> str:
        return each.labels[0].partition("/")[0]

    kinds = {
        "no field": lambda each, train: None,
        "top level": lambda each, train: top(each),
        "the same, 30% at random": lambda x, train: top(
            rng.choice(train) if rng.random() < 0.3 else x
        ),
        "4 random values": lambda each, train: rng.randrange(4),
        "200 random values": lambda each, train: rng.randrange(200),
    }
    header("corpus", "examples", *kinds)
    for corpus in ("clinc150", "products-zh"):
        train, test = data.split(corpus)
        train = rng.sample(train, len(train))
        for size in (1500, len(train)):
            cells = []
            for value in kinds.values():
                classifier, some = Classifier(fields=["field"]), train[:size]
                known, asked = (
                    [{"text": each.text, "field": value(each, train)} for each in part]
                    for part in (some, test)
                )
                classifier.learn_many(known, [each.labels for each in some])
                results = classifier.tag_many(asked)
                right = percent(best_is_right(results, test))
                cells.append(f"{right:.1f} ({calibration_error(results, test):.3f})")
            row(corpus, size, *cells)


def estimator(data: Data) -> None:
    """Right in percent, through `TextClassifier` and through `Classifier`"""
    header("corpus", "TextClassifier", "Classifier")
    for corpus in ("banking77", "clinc150", "thucnews-titles"):
        train, test = data.split(corpus)
        model = TextClassifier().fit(texts(train), [each.labels[0] for each in train])
        score = model.score(texts(test), [each.labels[0] for each in test])
        row(corpus, 100 * score, accuracy(taught(train), test))


if __name__ == "__main__":
    main(__doc__, [closed, fields, estimator])
