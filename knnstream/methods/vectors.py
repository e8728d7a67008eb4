"""The papers' vector space: word counts, times log(N / n), at unit length."""

from array import array
from collections import Counter
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array, diags_array

from knnstream.events import Document
from knnstream.methods.training_set import Integers
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer
from knnstream.text.prior import is_stop_word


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
        title, body = ("", text) if isinstance(text, str) else (text.title, text.text)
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
