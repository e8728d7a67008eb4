"""A training set as matrices, in the papers' vector space: TF-IDF at unit length.

Every measure that selects its words looks at whether a text holds a word, not at how often.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.special import xlogy

from knnstream.errors import InputError
from knnstream.events import Document
from knnstream.settings import ModelSettings
from knnstream.side_fields import own_title
from knnstream.text import Analyzer
from knnstream.text.prior import is_stop_word

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]
ExampleLabels = Sequence[str | Sequence[str]]

Selection = Literal["frequency", "gain", "chi-square", "quota"]

WORDS_PER_TEXT = 50


class TrainingSet(NamedTuple):
    """The texts flagged in `usable`, with a row each in the other arrays.

    Classes are numbered by their place in `names`. `membership` has a column for each.
    """

    counts: csr_array
    vectors: csr_array
    classes: Integers
    membership: csr_array
    names: list[str]
    usable: Flags

    @classmethod
    def of(
        cls, counts: csr_array, vectors: csr_array, labels: ExampleLabels, multi_label: bool
    ) -> Self:
        """Gather the examples that have a vector: one with no selected word is near nothing."""
        usable = np.diff(vectors.indptr) > 0
        kept = np.flatnonzero(usable)
        if not len(kept):
            raise InputError("no selected word tells the examples apart")
        label_lists = [_as_list(labels[row])[: None if multi_label else 1] for row in kept.tolist()]
        names = sorted({label for own in label_lists for label in own})
        number = {name: position for position, name in enumerate(names)}
        columns = np.array([number[label] for own in label_lists for label in own])
        starts = np.cumsum([0, *map(len, label_lists)])
        classes = columns[starts[:-1]]
        membership = csr_array((np.ones(len(columns)), columns, starts))
        return cls(counts[kept], vectors[kept], classes, membership, names, usable)


def first_classes(labels: ExampleLabels) -> Integers:
    """Number each example's first label, in sorted order.

    >>> first_classes(["b", ["a", "b"], "b"]).tolist()
    [1, 0, 1]
    """
    return np.unique([_as_list(own)[0] for own in labels], return_inverse=True)[1]


def one_hot(groups: Integers) -> csr_array:
    """Return the matrix that has a row an example, with a 1 in the column of its group."""
    shape = (len(groups), groups.max() + 1)
    return csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)), shape=shape)


def rank_within(groups: Integers, *keys: NDArray[np.generic]) -> Integers:
    """Return each example's place in its own group, from 0, by ascending keys and then by row.

    >>> rank_within(np.array([0, 1, 0, 1]), np.array([5.0, 1.0, 2.0, 3.0])).tolist()
    [1, 0, 0, 1]
    """
    order = np.lexsort((*reversed(keys), groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _as_list(labels: str | Sequence[str]) -> list[str]:
    if not len(labels):
        raise InputError("an example has no label")
    return [str(labels)] if isinstance(labels, str) else list(dict.fromkeys(labels))


class Vocabulary:
    """Counts words into a matrix with a row a text. A title's words count `title_weight` times."""

    def __init__(
        self, settings: ModelSettings, title_weight: int = 1, stop_list: bool = False
    ) -> None:
        self._analyzer = Analyzer(settings)
        self._stop_list = stop_list
        self._title_weight = title_weight
        self._columns: dict[str, int] = {}

    def learn(self, texts: Iterable[str | Document]) -> csr_array:
        """Count all words, giving each new one a column."""
        return self._matrix(texts, grow=True)

    def count(self, texts: Iterable[str | Document]) -> csr_array:
        """Count the words that have a column."""
        return self._matrix(texts, grow=False)

    def _matrix(self, texts: Iterable[str | Document], grow: bool) -> csr_array:
        known = self._columns
        counts, columns, starts = array("d"), array("i"), array("i", [0])
        for text in texts:
            for word, count in Counter(self.words(text)).items():
                if grow or word in known:
                    columns.append(known.setdefault(word, len(known)))
                    counts.append(count)
            starts.append(len(columns))
        return csr_array((counts, columns, starts), shape=(len(starts) - 1, len(known)))

    def words(self, text: str | Document) -> list[str]:
        title, body = ("", text) if isinstance(text, str) else (own_title(text.title), text.text)
        words = self._analyzer.words(title) * self._title_weight + self._analyzer.words(body)
        return [word for word in words if not is_stop_word(word)] if self._stop_list else words


class TfIdf:
    """Weighs word counts by how rare each word is in the counts that it was made from."""

    def __init__(self, counts: csr_array) -> None:
        self._idf = np.log(counts.shape[0] / document_frequency(counts))

    def vectors(self, counts: csr_array) -> csr_array:
        return unit_rows(counts @ diags_array(self._idf))


def document_frequency(counts: csr_array) -> Integers:
    """Return the number of texts that hold each word."""
    return np.bincount(counts.indices, minlength=counts.shape[1])


def unit_rows(matrix: csr_array) -> csr_array:
    """Scale each row to length 1, so that a product of two is a cosine. Empty rows stay empty."""
    rows = csr_array(matrix, copy=True)
    rows.eliminate_zeros()
    # With sorted columns a cosine is summed in one order, and is the same from either side.
    rows.sort_indices()
    rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
    return rows


class Contingency(NamedTuple):
    """One class against the rest. For each word, the texts of each side with and without it."""

    inside_with: Floats
    outside_with: Floats
    inside_without: Floats
    outside_without: Floats


def select_words(
    counts: csr_array,
    classes: Integers,
    selection: Selection,
    size: int | None,
    min_frequency: int,
    widen: bool = False,
) -> Integers:
    """Return the columns of the `size` best words that at least `min_frequency` texts hold.

    `widen` adds the next best until the average text keeps `WORDS_PER_TEXT` distinct words.
    """
    frequent = np.flatnonzero(document_frequency(counts) >= min_frequency)
    if not len(frequent):
        raise InputError(
            f"no word is in {min_frequency} or more of the {len(classes)} examples: "
            "give more examples or a lower min_frequency"
        )
    if size is None or size >= len(frequent):
        return frequent
    counts = counts[:, frequent]
    match selection:
        case "frequency":
            merit = document_frequency(counts).astype(float)
        case "gain":
            merit = information_gain(counts, classes)
        case "chi-square":
            merit = np.zeros(len(frequent))
            for table in class_tables(counts, classes):
                merit = np.maximum(merit, chi_square(table))
        case "quota":
            merit = -best_class_rank(counts, classes)
    ranked = np.argsort(-merit, kind="stable")
    if widen:
        words_per_text = document_frequency(counts)[ranked].cumsum() / len(classes)
        size = max(size, int(np.searchsorted(words_per_text, WORDS_PER_TEXT)) + 1)
    return np.sort(frequent[ranked[:size]])


def information_gain(counts: csr_array, classes: Integers) -> Floats:
    """Return, in nats, how far knowing whether a text holds a word lowers its class's entropy."""
    holders = _holders(counts, classes).tocoo()
    sizes = np.bincount(classes)[holders.row]
    # A class that never holds the word is not split by it, so the stored cells are enough.
    within = np.bincount(holders.col, _split(holders.data, sizes - holders.data), counts.shape[1])
    frequency = document_frequency(counts)
    gain: Floats = (_split(frequency, len(classes) - frequency) - within) / len(classes)
    return gain


def chi_square(table: Contingency) -> Floats:
    """Return Pearson's statistic of each word's two-by-two table."""
    a, b, c, d = table
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    return (a + b + c + d) * (a * d - b * c) ** 2 / np.maximum(margins, 1)


def best_class_rank(counts: csr_array, classes: Integers) -> Floats:
    """Let each class rank the words typical of it by gain, and return each word's best rank.

    Taking words in this order gives every class the same quota, however small the class is.
    """
    best = np.full(counts.shape[1], np.inf)
    for table in class_tables(counts, classes):
        a, b, c, d = table
        typical = np.flatnonzero(a * d > b * c)
        a, b, c, d = (cell[typical] for cell in table)
        gain = _split(a + b, c + d) - _split(a, c) - _split(b, d)
        ranked = typical[np.argsort(-gain, kind="stable")]
        best[ranked] = np.minimum(best[ranked], np.arange(len(ranked)))
    return best


def class_tables(counts: csr_array, classes: Integers) -> Iterator[Contingency]:
    """Yield each class's table in turn: all of them at once would not fit in memory."""
    holders = _holders(counts, classes)
    frequency = document_frequency(counts)
    for number, size in enumerate(np.bincount(classes)):
        inside = holders[[number]].toarray()[0]
        outside = frequency - inside
        yield Contingency(inside, outside, size - inside, len(classes) - size - outside)


def _holders(counts: csr_array, classes: Integers) -> csr_array:
    """Count the texts of each class (row) that hold each word (column)."""
    return csr_array(one_hot(classes).T @ counts.sign())


def _split(left: Floats | Integers, right: Floats | Integers) -> Floats:
    """Return the entropy of a split in two, times the number of texts split."""
    whole = left + right
    entropy: Floats = xlogy(whole, whole) - xlogy(left, left) - xlogy(right, right)
    return entropy
