"""Turn texts into the hashes of their terms, or into embeddings, apart from any index."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, unlocked_entry_point
from knnstream.engine.features import Bag, Texts, extract, new_bag, pack, text_at
from knnstream.engine.index.terms import slot_for
from knnstream.engine.scores.embedding import (
    CENTROID,
    EMBEDDED,
    LEAST_HOLDERS,
    Embedding,
    TermTable,
    embed,
    new_embedding,
)
from knnstream.events import Document, Learn
from knnstream.text.analyzer import Analyzer, TitledText

TERM = np.dtype("<u4")  # How a message's terms are stored, end to end.
_AT_ONCE = 256  # Texts.


class Hasher:
    """It is for one thread."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer, self._bag = analyzer, new_bag()
        self._embedding: Embedding | None = None

    def terms(self, documents: Sequence[TitledText], most: int = tuning.GRAPH_TERMS) -> list[bytes]:
        """The first `most` terms of each sender's own words.

        The first `GRAPH_TERMS` are sorted, and so are the rest: their order would spell the text.
        """
        texts = pack(self._analyzer.read_many(documents))
        keys, bounds = np.empty(len(documents) * most, TERM), np.zeros(len(documents) + 1, np.int64)
        _hash_terms(self._bag, texts, most, keys, bounds)
        for start, stop in pairwise(bounds.tolist()):
            middle = min(start + tuning.GRAPH_TERMS, stop)
            keys[start:middle].sort()
            keys[middle:stop].sort()
        return cut(keys[: bounds[-1]], bounds)

    def by_id(self, documents: Sequence[Document | Learn]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(documents), _AT_ONCE):
            some = documents[start : start + _AT_ONCE]
            found.update(zip([each.id for each in some], self.terms(some), strict=True))
        return found

    def embeddings(self, documents: Sequence[TitledText], table: TermTable) -> Array:
        """A row of length `UNIT` for each text, or of zeros if none of its terms has a vector."""
        return self.embeddings_as_read(self._analyzer.read_many(documents), table)[0]

    def embeddings_as_read(self, read: Sequence[str], table: TermTable) -> tuple[Array, Array]:
        """The same for what `Analyzer.read` gives, and the share of its words with a vector."""
        rows, known = np.zeros((len(read), tuning.DIMENSIONS), np.int8), np.zeros(len(read))
        if len(table.entries):
            if self._embedding is None or self._embedding.table is not table:
                self._embedding = new_embedding(table, np.zeros(0, EMBEDDED), np.zeros(0, CENTROID))
            _embed_texts(self._bag, self._embedding, pack(read), rows, known)
        return rows, known


def unpacked(messages: Sequence[bytes]) -> tuple[Array, Array]:
    """All the terms of these messages, and where each message's begin."""
    bounds = np.cumsum([0, *map(len, messages)]) // TERM.itemsize
    return np.frombuffer(bytearray().join(messages), TERM), bounds


def cut(keys: Array, bounds: Array) -> list[bytes]:
    """The reverse of `unpacked`."""
    joined = keys.tobytes()
    return [joined[start:stop] for start, stop in pairwise((bounds * TERM.itemsize).tolist())]


@unlocked_entry_point
def _hash_terms(bag: Bag, texts: Texts, most: int, keys: Array, bounds: Array) -> None:
    end = 0
    for row in range(len(bounds) - 1):
        size, _ = extract(bag, text_at(texts, row), 1, tuning.NGRAM_CHARS)
        for feature in bag.features[:size]:
            if feature.count > 0 and end - bounds[row] < most:
                keys[end] = feature.term
                end += 1
        bounds[row + 1] = end


@unlocked_entry_point
def _embed_texts(bag: Bag, embedding: Embedding, texts: Texts, rows: Array, known: Array) -> None:
    entries = embedding.table.entries
    for row in range(len(rows)):
        size, words = extract(bag, text_at(texts, row), 1, tuning.NGRAM_CHARS)
        for word in bag.features[:words]:
            known[row] += (entries[slot_for(entries, word.term)].holders > LEAST_HOLDERS) / words
        embed(embedding, bag.features[:size], False)
        for axis in range(tuning.DIMENSIONS):
            rows[row, axis] = embedding.query[axis]
