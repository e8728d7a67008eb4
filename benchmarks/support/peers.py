"""Other classifiers, each given our segmenter and the same kinds of features."""

import itertools
import operator
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import fasttext
import numpy as np
import vowpalwabbit
from river.naive_bayes import MultinomialNB
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from benchmarks.support.corpora import percent, teach, texts
from knnstream import Classifier
from knnstream.engine.tuning import NGRAM_CHARS
from knnstream.events import Learn
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer
from knnstream.text.characters import HAN_RANGES, WORD_BREAK

_analyzer = Analyzer(ModelSettings())
_WORDS = re.compile(r"[^\W_]+").findall
_HAN_RUNS = re.compile(f"[{HAN_RANGES}]+").findall
_OTHER_WORDS = re.compile(f"[^\\W_{HAN_RANGES}]+").findall


def features(text: str) -> list[str]:
    """Words; and from the opening, Han 1- and 2-grams, other words' pairs and their 4-grams."""
    segmented = _analyzer.segment(text)
    found = _WORDS(segmented)
    opening = segmented[:NGRAM_CHARS]
    for run in _HAN_RUNS(opening.replace(WORD_BREAK, "")):
        found += run
        found += map(operator.add, run, run[1:])
    if words := _OTHER_WORDS(opening):
        found += map("_".join, itertools.pairwise(words))
        for word in map("_{}_".format, words):
            found += [word[start : start + 4] for start in range(len(word) - 3)]
    return found


class Tagger:
    # About how many test rows. The slow ones get fewer.
    timed_on, scored_on = 3000, 100_000

    def learn(self, rows: Sequence[Learn]) -> None:
        raise NotImplementedError

    def tag(self, texts: list[str]) -> Sequence[str | None]:
        raise NotImplementedError

    def accuracy(self, rows: Sequence[Learn]) -> float:
        pairs = zip(self.tag(texts(rows)), rows, strict=True)
        return percent([label in each.labels for label, each in pairs])


class Knnstream(Tagger):
    def __init__(self, **settings: object) -> None:
        self.classifier = Classifier(**settings)

    def learn(self, rows: Sequence[Learn]) -> None:
        teach(self.classifier, rows)

    def tag(self, texts: list[str]) -> Sequence[str | None]:
        results = self.classifier.tag_many(texts)
        return [each.candidates[0].label if each.candidates else None for each in results]


class FastText(Tagger):
    def __init__(self, tokens: Callable[[str], list[str]] = features, passes: int = 0) -> None:
        self._tokens, self._passes = tokens, passes

    def learn(self, rows: Sequence[Learn]) -> None:
        numbers = _numbered(rows)
        self._labels = {f"__label__{number}": label for label, number in numbers.items()}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            lines = (f"__label__{numbers[r.labels[0]]} {self._line(r.text)}\n" for r in rows)
            path.write_text("".join(lines), encoding="utf-8")
            # Small corpora need more passes. With fewer threads this build meets a NaN.
            epochs = self._passes or (10 if len(rows) > 50_000 else 25)
            self._model = fasttext.train_supervised(
                str(path), lr=0.5, epoch=epochs, thread=10, verbose=0
            )

    def tag(self, texts: list[str]) -> Sequence[str | None]:
        best, _ = self._model.predict([self._line(text) for text in texts])
        return [self._labels[each[0]] for each in best]

    def _line(self, text: str) -> str:
        return " ".join(self._tokens(text))


class FastTextOnWords(FastText):
    def __init__(self) -> None:
        super().__init__(_analyzer.words)


class VowpalWabbit(Tagger):
    def __init__(self, all_rows: Sequence[Learn]) -> None:
        self._numbers = _numbered(all_rows)
        self._labels = [None, *self._numbers]
        bits = 19 + len(self._numbers).bit_length()
        options = f"--oaa {len(self._numbers)} -b {min(bits, 27)} --loss_function logistic"
        self._model = vowpalwabbit.Workspace(options, quiet=True)

    def learn(self, rows: Sequence[Learn]) -> None:
        for each in rows:
            self._model.learn(f"{self._numbers[each.labels[0]]} | {self._line(each.text)}")

    def tag(self, texts: list[str]) -> Sequence[str | None]:
        return [self._labels[self._model.predict(f"| {self._line(text)}")] for text in texts]

    def _line(self, text: str) -> str:
        return " ".join(dict.fromkeys(features(text)))


class _ScikitLearn(Tagger):
    def __init__(self, model: LinearSVC | KNeighborsClassifier) -> None:
        self._vectors = TfidfVectorizer(analyzer=features, sublinear_tf=True, dtype=np.float32)
        self._model = model

    def learn(self, rows: Sequence[Learn]) -> None:
        self._model.fit(self._vectors.fit_transform(texts(rows)), [r.labels[0] for r in rows])

    def tag(self, texts: list[str]) -> Sequence[str | None]:
        return list(self._model.predict(self._vectors.transform(texts)))


class LinearSvm(_ScikitLearn):
    def __init__(self) -> None:
        super().__init__(LinearSVC(random_state=0))

    def learn(self, rows: Sequence[Learn]) -> None:
        super().learn(rows)
        # In any other layout, each prediction copies the whole matrix.
        self._model.coef_ = np.asfortranarray(self._model.coef_, np.float32)


class NearestNeighbors(_ScikitLearn):
    timed_on, scored_on = 500, 3000

    def __init__(self) -> None:
        super().__init__(KNeighborsClassifier(30, metric="cosine", weights="distance"))


class RiverBayes(Tagger):
    timed_on, scored_on = 50, 1000

    def __init__(self) -> None:
        self._model = MultinomialNB(alpha=0.1)

    def learn(self, rows: Sequence[Learn]) -> None:
        for each in rows:
            self._model.learn_one(Counter(features(each.text)), each.labels[0])

    def tag(self, texts: list[str]) -> Sequence[str | None]:
        return [self._model.predict_one(Counter(features(text))) for text in texts]


def _numbered(rows: Sequence[Learn]) -> dict[str, int]:
    return {label: n for n, label in enumerate(sorted({r.labels[0] for r in rows}), start=1)}
