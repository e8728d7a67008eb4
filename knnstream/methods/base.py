"""What all methods share, from texts to vectors, and `knn`: the baseline of every paper."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, get_type_hints

import msgspec
import numpy as np
from msgspec import Meta
from scipy.sparse import csr_array

from knnstream.errors import InputError, SettingsError
from knnstream.events import Document
from knnstream.methods.search import InvertedIndex, vote
from knnstream.methods.vectors import (
    ExampleLabels,
    Floats,
    Selection,
    TfIdf,
    TrainingSet,
    Vocabulary,
    first_classes,
    select_words,
)
from knnstream.results import Candidate, Result, Status
from knnstream.settings import ModelSettings

Count = Annotated[int, Meta(ge=1, le=10**9)]
Seed = Annotated[int, Meta(ge=0)]

# Scores are dense, a text by a class, so texts are answered this many at a time.
BATCH = 4096


class Predictions(NamedTuple):
    """For each text, a score for each of `classes_`, and the labels chosen, best first."""

    scores: Floats
    labels: list[list[str]]


@dataclass(kw_only=True, eq=False)
class Method(ABC):
    """A batch classifier. Its fields are its parameters, and their defaults are its paper's.

    It reads the `features` best words by `selection` (all if None) among those found in at least
    `min_frequency` examples. "auto" is its paper's number, or more where texts are too short for
    that. `comparisons` counts the similarities that its answers have needed.
    """

    multi_label: ClassVar[bool] = False
    paper_features: ClassVar[int | None] = None

    features: Count | Literal["auto"] | None = "auto"
    selection: Selection = "gain"
    min_frequency: Count = 1
    stop_list: bool = False
    settings: ModelSettings = field(default=ModelSettings(), repr=False)

    def __post_init__(self) -> None:
        types = get_type_hints(type(self), include_extras=True)
        for key, value in self.get_params().items():
            # Next to a string, msgspec would not read "10" as a number.
            kind = Count | None if key == "features" and value != "auto" else types[key]
            try:
                checked = msgspec.convert(value, kind, strict=False)
            except msgspec.ValidationError as error:
                raise SettingsError(f"{key}={value}: {error}") from None
            if checked != value:
                setattr(self, key, checked)
        self.comparisons = 0

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """Return the constructor's arguments. `deep` is scikit-learn's, and changes nothing."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def fit(self, texts: Sequence[str | Document], labels: ExampleLabels) -> Self:
        """Learn from these examples alone. Single-label methods take each one's first label."""
        if len(texts) != len(labels):
            raise InputError(f"got {len(texts)} texts but labels for {len(labels)}")
        self._vocabulary = Vocabulary(self.settings, self._title_weight(), self.stop_list)
        return self.fit_counts(self._vocabulary.learn(texts), labels)

    def fit_counts(self, counts: csr_array, labels: ExampleLabels) -> Self:
        """`fit` on word counts, a row an example, so that one segmentation serves many methods."""
        if not len(labels):
            raise InputError("there are no labelled examples to learn from")
        size = self._paper_features(counts) if self.features == "auto" else self.features
        classes, widen = first_classes(labels), self.features == "auto"
        self._words = select_words(counts, classes, self.selection, size, self.min_frequency, widen)
        counts = counts[:, self._words]
        self._weights = TfIdf(counts)
        examples = TrainingSet.of(counts, self._weights.vectors(counts), labels, self.multi_label)
        self.classes_ = examples.names
        self._fit(examples)
        self.comparisons = 0
        return self

    def answer_counts(self, counts: csr_array) -> Predictions:
        """Answer rows of word counts. A text with no known word gets no score and no label."""
        queries = self._weights.vectors(counts[:, self._words])
        scores = np.zeros((queries.shape[0], len(self.classes_)))
        labels: list[list[str]] = [[] for _ in scores]
        readable = np.flatnonzero(np.diff(queries.indptr))
        for start in range(0, len(readable), BATCH):
            rows = readable[start : start + BATCH]
            batch = queries[rows]
            scores[rows] = self._score(batch)
            for row, chosen in zip(rows, self._choose(batch, scores[rows]), strict=True):
                labels[row] = chosen
        return Predictions(scores, labels)

    def decision_function(self, texts: Sequence[str | Document]) -> Floats:
        """Return each text's score, from 0 to 1, for each of `classes_`."""
        return self.answer_counts(self._vocabulary.count(texts)).scores

    def predict(self, texts: Sequence[str | Document]) -> list[str | None] | list[list[str]]:
        """Return each text's label or None; from a multi-label method, its list of labels."""
        labels = self.answer_counts(self._vocabulary.count(texts)).labels
        return labels if self.multi_label else [next(iter(chosen), None) for chosen in labels]

    def tag(self, documents: Sequence[Document]) -> list[Result]:
        """Answer as the default classifier does, except that confidence is not calibrated."""
        answers = self.answer_counts(self._vocabulary.count(documents))
        return [self._result(*each) for each in zip(documents, *answers, strict=True)]

    def _result(self, document: Document, scores: Floats, labels: list[str]) -> Result:
        best = [i for i in np.argsort(-scores, kind="stable")[:3] if scores[i] > 0]
        candidates = [Candidate(self.classes_[i], round(float(scores[i]), 4)) for i in best]
        label = next(iter(labels), None)
        status: Status = "unknown"
        if label is not None:
            status = "known" if label == candidates[0].label else "discovered"
        confidence = candidates[0].confidence if status == "known" else 0.0
        result = Result(document.id, status, label, labels, confidence, candidates, None, 0)
        if candidates and label is None:
            result.reason = "unsure"
        elif label is None:
            result.reason = "novel" if self._vocabulary.words(document) else "blank"
        return result

    def _paper_features(self, counts: csr_array) -> int | None:
        return self.paper_features

    def _title_weight(self) -> int:
        return 1

    def _choose(self, queries: csr_array, scores: Floats) -> list[list[str]]:
        return [[self.classes_[row.argmax()]] if row.any() else [] for row in scores]

    @abstractmethod
    def _fit(self, examples: TrainingSet) -> None: ...

    @abstractmethod
    def _score(self, queries: csr_array) -> Floats: ...


@dataclass(kw_only=True, eq=False)
class KNN(Method):
    """Compare a text with every example, and let the `k` nearest vote with their similarity."""

    k: Count = 30

    def _fit(self, examples: TrainingSet) -> None:
        self._index = InvertedIndex(examples.vectors)
        self._membership = examples.membership

    def _score(self, queries: csr_array) -> Floats:
        self.comparisons += queries.shape[0] * self._index.size
        return vote(self._index.nearest(queries, self.k), self._membership)
