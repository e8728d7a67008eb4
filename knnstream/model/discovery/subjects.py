"""Whether a novel text is on a cluster's subject, where its words alone would let it join.

Requests to one firm share most of their words. So the mean cosine between a text's vector and
those of a cluster's members raises or lowers their similarity. The vectors come from the traffic's
term vectors, and from the encoder if there is one. All sums are whole, so replicas agree.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knnstream.engine.engine import Hasher, Traffic
from knnstream.model.records import MemberRecord
from knnstream.text import Analyzer
from knnstream.text.characters import TITLE_END, WORD_BREAK

_UNIT = 127
# The mean cosines that leave a similarity as it is.
_USUAL_BY_TERMS, _USUAL_BY_MEANING = 0.68, 0.42
_DOUBT = 4  # With one word in so many unknown to them, term vectors have no say.
_SHRINKAGE = 50  # The mean is that of so many more texts at the origin, or few would be their own.


class Sum(NamedTuple):
    vector: NDArray[np.int64]
    texts: int  # Those that have a vector.
    known: int = 0  # The sum of the percentages of their words that have a term vector.

    def plus(self, other: "Sum", sign: int) -> "Sum":
        if not other.texts:
            return self
        texts, known = self.texts + sign * other.texts, self.known + sign * other.known
        return Sum(self.vector + sign * other.vector, texts, known)

    def mean_cosine(self, other: "Sum") -> float:
        return int(self.vector @ other.vector) / (_UNIT**2 * self.texts * other.texts)

    @property
    def say(self) -> float:
        """Term vectors know nothing of a topic that is newer than they are."""
        return max(1 - _DOUBT * (1 - self.known / (100 * self.texts)), 0.0) if self.texts else 0.0


class Sums(NamedTuple):
    terms: Sum
    meaning: Sum


class Subjects:
    """A cluster's sums are taken when they are first needed, and dropped when vectors change."""

    def __init__(self, traffic: Traffic, analyzer: Analyzer, dimensions: int) -> None:
        self._traffic, self._dimensions = traffic, dimensions
        self._hasher = Hasher(analyzer)
        self._sums: dict[int, Sums] = {}
        self._revision = traffic.revision
        self._no_meaning = Sum(np.zeros(dimensions, np.int64), 0)
        self._all = self._no_meaning._replace(texts=_SHRINKAGE)  # Of all members.

    def __bool__(self) -> bool:
        return bool(self._dimensions or len(self._traffic.table.entries))

    def of(self, members: Sequence[MemberRecord]) -> Sums:
        words = [TITLE_END + WORD_BREAK.join(each.vector) for each in members]
        embedded, known = self._hasher.embeddings_as_read(words, self._traffic.table)
        percents = [round(100 * each) for each in known.tolist() if each]
        vector = (embedded if len(percents) == len(words) else embedded[known > 0]).sum(axis=0)
        return Sums(Sum(vector, len(percents), sum(percents)), self._meanings(members))

    def of_cluster(self, number: int, members: Sequence[MemberRecord]) -> Sums:
        if self._revision != self._traffic.revision:
            self._revision, self._sums = self._traffic.revision, {}
        if number not in self._sums:
            self._sums[number] = self.of(members)
        return self._sums[number]

    def shift(self, number: int, member: MemberRecord, sign: int) -> None:
        """Follow a member that joins or leaves a cluster."""
        if member.meaning:
            self._all = self._all.plus(self._meanings([member]), sign)
        if sums := self._sums.get(number):
            terms, meaning = self.of([member])
            self._sums[number] = Sums(
                sums.terms.plus(terms, sign), sums.meaning.plus(meaning, sign)
            )

    def drop(self, number: int) -> None:
        self._sums.pop(number, None)

    def factor(self, first: Sums, second: Sums) -> float:
        """What to multiply the similarity of their words by."""
        ratios = []
        if first.terms.texts and second.terms.texts:
            ratio = first.terms.mean_cosine(second.terms) / _USUAL_BY_TERMS
            ratios.append(1 + min(first.terms.say, second.terms.say) * (ratio - 1))
        if first.meaning.texts and second.meaning.texts:
            shared = self._all.mean_cosine(self._all)  # What all have in common tells none apart.
            cosine = first.meaning.mean_cosine(second.meaning) + shared
            cosine -= first.meaning.mean_cosine(self._all) + second.meaning.mean_cosine(self._all)
            ratios.append(cosine / (1 - shared) / _USUAL_BY_MEANING)
        return max(sum(ratios) / len(ratios), 0.0) ** 2 if ratios else 1.0

    def _meanings(self, members: Sequence[MemberRecord]) -> Sum:
        size, vectors = self._dimensions, [each.meaning for each in members if each.meaning]
        if not vectors:
            return self._no_meaning
        joined = b"".join(vector[-size:] for vector in vectors)
        rows = np.frombuffer(joined, np.int8).reshape(len(vectors), size).astype(np.int64)
        lengths = np.sqrt((rows * rows).sum(axis=1, keepdims=True))
        units = np.rint(rows * _UNIT / np.maximum(lengths, 1)).astype(np.int64)
        return Sum(units.sum(axis=0), len(vectors))
