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


class Sums(NamedTuple):
    """Of some texts. Each sum of vectors is followed by how many of the texts have one."""

    terms: NDArray[np.int64]
    meaning: NDArray[np.int64]
    known: NDArray[np.int64]  # One number: the percentages of their words that have a term vector.


class Subjects:
    """A cluster's sums are taken when they are first needed, and dropped when vectors change."""

    def __init__(self, traffic: Traffic, analyzer: Analyzer, dimensions: int) -> None:
        self._traffic, self._dimensions = traffic, dimensions
        self._hasher = Hasher(analyzer)
        self._sums: dict[int, Sums] = {}
        self._revision = traffic.revision
        self._all = self._meanings([])  # What all members have in common tells none apart.

    def __bool__(self) -> bool:
        return bool(self._dimensions or len(self._traffic.table.entries))

    def of(self, members: Sequence[MemberRecord]) -> Sums:
        words = [TITLE_END + WORD_BREAK.join(each.vector) for each in members]
        embedded, known = self._hasher.embeddings_as_read(words, self._traffic.table)
        percents = np.rint(100 * known).sum(keepdims=True).astype(np.int64)
        return Sums(_summed(embedded), self._meanings(members), percents)

    def of_cluster(self, number: int, members: Sequence[MemberRecord]) -> Sums:
        if self._revision != self._traffic.revision:
            self._revision, self._sums = self._traffic.revision, {}
        if number not in self._sums:
            self._sums[number] = self.of(members)
        return self._sums[number]

    def shift(self, number: int, member: MemberRecord, sign: int) -> None:
        """Follow a member that joins or leaves a cluster."""
        if member.meaning:
            self._all += sign * self._meanings([member])
        if sums := self._sums.get(number):
            for total, part in zip(sums, self.of([member]), strict=True):
                total += sign * part

    def drop(self, number: int) -> None:
        self._sums.pop(number, None)

    def factor(self, first: Sums, second: Sums) -> float:
        """What to multiply the similarity of their words by."""
        ratios = []
        if first.terms[-1] and second.terms[-1]:
            # Term vectors know nothing of a topic that is newer than they are.
            known = min(int(each.known[0]) / int(each.terms[-1]) for each in (first, second)) / 100
            ratio = _mean_cosine(first.terms, second.terms) / _USUAL_BY_TERMS
            ratios.append(1 + max(1 - _DOUBT * (1 - known), 0.0) * (ratio - 1))
        if first.meaning[-1] and second.meaning[-1]:
            mean = self._all.copy()
            mean[-1] += _SHRINKAGE
            shared = _mean_cosine(mean, mean)
            cosine = _mean_cosine(first.meaning, second.meaning) + shared
            cosine -= _mean_cosine(first.meaning, mean) + _mean_cosine(second.meaning, mean)
            ratios.append(cosine / (1 - shared) / _USUAL_BY_MEANING)
        return max(sum(ratios) / len(ratios), 0.0) ** 2 if ratios else 1.0

    def _meanings(self, members: Sequence[MemberRecord]) -> NDArray[np.int64]:
        size, vectors = self._dimensions, [each.meaning for each in members if each.meaning]
        if not vectors:
            return np.zeros(size + 1, np.int64)
        joined = b"".join(vector[-size:] for vector in vectors)
        rows = np.frombuffer(joined, np.int8).reshape(len(vectors), size).astype(np.int64)
        lengths = np.sqrt((rows * rows).sum(axis=1, keepdims=True))
        return _summed(np.rint(rows * _UNIT / np.maximum(lengths, 1)))


def _summed(rows: NDArray[np.generic]) -> NDArray[np.int64]:
    return np.append(rows.sum(axis=0), np.count_nonzero(rows.any(axis=1))).astype(np.int64)


def _mean_cosine(first: NDArray[np.int64], second: NDArray[np.int64]) -> float:
    return int(first[:-1] @ second[:-1]) / (_UNIT**2 * int(first[-1]) * int(second[-1]))
