"""Feature selection. Every measure looks at whether a text holds a word, not at how often."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from knnstream.errors import InputError
from knnstream.methods.vectors import Floats, Integers, document_frequency, one_hot

Selection = Literal["frequency", "gain", "chi-square", "quota"]

WORDS_PER_TEXT = 50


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
