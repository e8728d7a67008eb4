"""The subjects among unlabelled messages, and the messages that stand for the most others.

Both go by the cosine of the messages' vectors. Groups are found by spherical k-means.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from knnstream.engine.engine import Hasher, learn_vectors, table_of, unit_rows, unpacked
from knnstream.errors import InputError
from knnstream.events import Document
from knnstream.model.encoding import Encoding
from knnstream.model.model import Model
from knnstream.state.steps import Steps
from knnstream.text.analyzer import Analyzer
from knnstream.text.phrases import phrase, whole_text, whole_words

Vectors = NDArray[np.float32]  # A row of length 1 for each text.

COMPARED = 4000  # So many messages are compared each with each.
FITTED = 20_000  # Of more, a sample makes the groups and the others join the nearest.
_MOST_BY_DEFAULT, _SAMPLES, _ROUNDS = 100, 5, 12
_NAMED_BY, _LEAST_SUPPORT = 20, 0.4  # Texts, and the share of them that a phrase must speak for.
_HASH_CHARS = 24  # The only word of a text of links is a hash, which is no name.
_NAME_CHARS = 60
_STEP, _CHARS = 256, 1000
_WORD_AXES = 192
_WORDS_WEIGHT, _ENCODER_WEIGHT = 0.5, 1.5  # Beside term vectors of length 1.


class Group(Struct):
    """Messages on one subject, the most typical first. `samples` are the first few texts."""

    name: str
    ids: list[str]
    samples: list[str]


class Space:
    """Gives texts their vectors. It needs the model only to be made, so any thread may use it."""

    def __init__(self, model: Model, encoding: Encoding | None) -> None:
        self.analyzer = Analyzer(model.settings)
        self._hasher, self._encoding = Hasher(self.analyzer), encoding
        self._table = model.traffic.table
        self._keys, self._rarity = np.zeros(0, np.uint32), np.zeros(1)
        self._mean: Vectors | None = None

    def terms(self, documents: Sequence[Document]) -> Steps[list[bytes]]:
        """The hashes of each text's terms. Copies have the same, and a blank text has none."""
        found = []
        for start in range(0, len(documents), _STEP):
            yield start, len(documents)
            found += self._hasher.terms(_openings(documents[start : start + _STEP]))
        return found

    def fit(self, terms: Sequence[bytes]) -> None:
        """Learn term vectors from these texts, unless the model's know their terms as well."""
        self._keys, holders = np.unique(unpacked(terms)[0], return_counts=True)
        # A term of one text joins it to no other, and counts only if the text has no better one.
        self._rarity = np.append(np.where(holders > 1, np.log(2 * len(terms) / holders), 1e-3), 0)
        known = self._table.entries["key"][self._table.entries["holders"] > 1]
        if holders[np.isin(self._keys, known)].sum() <= 0.98 * holders[holders > 1].sum():
            self._table = table_of(learn_vectors({str(n): t for n, t in enumerate(terms)}, 1))

    def vectors(self, documents: Sequence[Document], encoded: bool = True) -> Steps[Vectors]:
        """Term vectors, then words, then the encoder's vector if there is one, side by side."""
        rows, meanings = [], []
        for start in range(0, len(documents), _STEP):
            yield start, len(documents)
            some = _openings(documents[start : start + _STEP])
            embedded = _unit(self._hasher.embeddings(some, self._table))
            rows.append(np.hstack([embedded, _WORDS_WEIGHT * self._words(some)]))
            if self._encoding and encoded:
                size = self._encoding.record.dimensions
                vectors = self._encoding.vectors(documents[start : start + _STEP])
                meanings += [np.frombuffer(each[-size:], np.int8) for each in vectors]
        parts = [np.vstack(rows)]
        if meanings:
            meaning = _unit(np.array(meanings))
            if self._mean is None:  # What all the texts share tells no subject from another.
                self._mean = meaning.mean(axis=0)
            parts.append(_ENCODER_WEIGHT * _unit(meaning - self._mean))
        return _unit(np.hstack(parts))

    def _words(self, documents: Sequence[Document]) -> Vectors:
        """TF-IDF, folded into a few axes by the terms' hashes."""
        keys, bounds = unpacked(self._hasher.terms(documents))
        rows = np.zeros((len(documents), _WORD_AXES), np.float32)
        weights = self._rarity[np.searchsorted(self._keys, keys)] * np.isin(keys, self._keys)
        owners = np.repeat(np.arange(len(documents)), np.diff(bounds))
        np.add.at(rows, (owners, keys // 2 % _WORD_AXES), np.where(keys % 2, weights, -weights))
        return _unit(rows)


def grouping(space: Space, documents: Sequence[Document], count: int | None) -> Steps[list[Group]]:
    """At most `count` groups, the largest first. Each text that has words is in one of them."""
    if count is not None and (not isinstance(count, int | np.integer) or count < 1):
        raise InputError("count must be a whole number, 1 or more")
    copies: dict[bytes, list[Document]] = {}
    for document, terms in zip(documents, (yield from space.terms(documents)), strict=True):
        copies.setdefault(terms, []).append(document)
    copies.pop(b"", None)
    # However the texts were sorted, the first are then a fair sample of the messages.
    distinct = sorted(copies, key=lambda terms: (zlib.crc32(terms) / len(copies[terms]), terms))
    if not distinct:
        return []
    texts = [copies[terms][0] for terms in distinct]
    count = min(count or min(round(math.sqrt(len(texts) / 2)), _MOST_BY_DEFAULT), len(texts))
    fitted = max(FITTED, count)
    space.fit(distinct[:fitted])
    vectors = yield from space.vectors(texts[:fitted])
    weights = np.array([len(copies[terms]) for terms in distinct[:fitted]], np.float32)
    centres = yield from _centres(vectors, weights, count)
    found = _nearest(vectors, centres)
    for start in range(fitted, len(texts), FITTED):  # Encoding them all could take hours.
        vectors = yield from space.vectors(texts[start : start + FITTED], encoded=False)
        rest = _nearest(vectors, _unit(centres[:, : vectors.shape[1]]))
        found += [(number, cosine - 2) for number, cosine in rest]  # So they come last.
    members: dict[int, list[list[Document]]] = {}
    for row in sorted(range(len(texts)), key=lambda row: -found[row][1]):
        members.setdefault(found[row][0], []).append(copies[distinct[row]])
    sample = map(space.analyzer.document_words, _openings(texts[:COMPARED]))
    holders, groups = Counter(word for words in sample for word in set(words)), list[Group]()
    for each in members.values():
        yield len(groups), len(members)
        firsts = [same[0] for same in each]
        ids = [first.id for first in firsts] + [copy.id for same in each for copy in same[1:]]
        name = _name(firsts, space.analyzer, holders, min(len(texts), COMPARED))
        groups.append(Group(name, [*dict.fromkeys(ids)], [*map(whole_text, firsts[:_SAMPLES])]))
    return sorted(groups, key=lambda group: -len(group.ids))


def representatives(
    vectors: Vectors, weights: NDArray[np.float32], taken: Vectors
) -> Iterator[tuple[int, float]]:
    """Each row in turn that stands for the most weight that those before it and `taken` do not.

    It comes with that weight, which only falls. This is greedy facility location.
    """
    likeness, covered = _likeness(vectors, vectors), _likeness(taken, vectors).max(0, initial=0)
    gains = weights @ np.maximum(likeness, covered[:, None]) - weights @ covered
    for _ in vectors:
        row = int(gains.argmax())
        yield row, float(gains[row])
        nearer = np.flatnonzero(likeness[row] > covered)
        before, after = covered[nearer, None], likeness[row, nearer, None]
        gains -= weights[nearer] @ (np.clip(likeness[nearer], before, after) - before)
        covered[nearer], gains[row] = likeness[row, nearer], -np.inf


def _likeness(some: Vectors, others: Vectors) -> Vectors:
    """How well one text stands for another: their cosine, cubed."""
    cosines = some @ others.T
    cosines *= cosines * np.maximum(cosines, 0)
    return cosines


def _name(members: list[Document], analyzer: Analyzer, holders: Counter[str], total: int) -> str:
    """A phrase, or a broad subject's three best words. Of `total` texts, `holders` have a word."""
    # The most typical few are often about one event, so read all through the more typical half.
    texts = [*map(whole_text, members[:: len(members) // (2 * _NAMED_BY) or 1][:_NAMED_BY])]
    weights: dict[str, float] = {}

    def weigh(held: Mapping[str, int]) -> dict[str, float]:
        for word, count in held.items():
            if len(word) < _HASH_CHARS:
                weights[word] = count * math.log((total + 2) / (holders[word] + 1))
        return weights

    found = phrase(texts, analyzer, weigh)
    if found.support >= _LEAST_SUPPORT:
        return found.text
    words = whole_words(sorted(weights, key=lambda word: (len(word) == 1, -weights[word])), texts)
    return " ".join(islice(words, 3)) or " ".join(texts[0][:_NAME_CHARS].split())


def _centres(vectors: Vectors, weights: NDArray[np.float32], count: int) -> Steps[Vectors]:
    best = representatives(vectors[:COMPARED], weights[:COMPARED], vectors[:0])
    seeds, weighted = [row for row, _ in islice(best, count)], vectors * weights[:, None]
    centres = vectors[[*seeds, *range(len(seeds), count)]]
    for done in range(_ROUNDS):
        yield done, _ROUNDS
        sums = 1e-3 * centres  # One that has no members stays where it is.
        for vector, (number, _) in zip(weighted, _nearest(vectors, centres), strict=True):
            sums[number] += vector
        centres = _unit(sums)
    return centres


def _nearest(vectors: Vectors, centres: Vectors) -> list[tuple[int, float]]:
    """For each row, the number of the nearest centre and the cosine to it."""
    found: list[tuple[int, float]] = []
    for start in range(0, len(vectors), _STEP):
        cosines = vectors[start : start + _STEP] @ centres.T
        found += zip(cosines.argmax(axis=1).tolist(), cosines.max(axis=1).tolist(), strict=True)
    return found


def _openings(documents: Sequence[Document]) -> list[Document]:
    return [Document(each.id, each.text[:_CHARS], each.title[:_CHARS]) for each in documents]


def _unit(rows: NDArray[np.number]) -> Vectors:
    return unit_rows(rows.astype(np.float32))
