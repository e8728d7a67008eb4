"""A second, bounded single-pass cluster index, for novel texts.

All of it follows from the members that are kept. Weights are integers, so a member that leaves
takes exactly its share of the centre with it.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable
from operator import itemgetter
from typing import TypeVar

from msgspec import Struct

from knnstream.events import SHARE_SCALE, Observe
from knnstream.model.discovery.subjects import Subjects, Sums
from knnstream.model.records import MemberRecord
from knnstream.text.prior import PRIOR_TEXTS, common_words

Vector = dict[str, int]
Key = TypeVar("Key", str, int)
Value = TypeVar("Value", int, float)

UNIT = 1000  # The length of a member's vector.
_WORDS_PER_TEXT = 32
# A word in more clusters than this says little, and would make a search slow.
_MAX_POSTINGS = 100
_SHORTLIST = 6
_REPEAT_OVERLAP = 0.7


class Cluster(Struct, gc=False):
    number: int
    last_seen: int
    members: list[MemberRecord] = []
    size: int = 0  # The distinct texts that ever joined. Only the latest are kept.
    name: str = ""  # Set once it is a category.
    parent: str = ""
    rejected: bool = False  # A deleted category. It absorbs its topic, so that stays quiet.


class NovelClusters:
    def __init__(self, clusters: Iterable[Cluster], subjects: Subjects) -> None:
        self._subjects = subjects
        self.by_number: dict[int, Cluster] = {}
        self.by_member: dict[str, Cluster] = {}
        self._centres: dict[int, Vector] = {}
        self._squares: dict[int, int] = {}
        self._postings: dict[str, dict[int, int]] = {}  # Each word's weight in each centre.
        for cluster in clusters:
            members, cluster.members = cluster.members, []
            self.found(cluster)
            for member in members:
                self.join(cluster, member)

    def weigh(self, event: Observe) -> Vector:
        """The text's heaviest words by TF-IDF, at length `UNIT`.

        IDF counts clusters, not texts, or a busy topic would devalue its own words. It also
        counts taught examples, or stragglers would gather around the words that everyone uses.
        """
        prior = common_words()
        total = len(self.by_number) + PRIOR_TEXTS + 1
        weights = []
        for word, count in Counter(event.words).items():
            holders = 1 + len(self._postings.get(word, ())) + prior.get(word, 0)
            holders += total * event.shares.get(word, 0) // SHARE_SCALE
            weights.append((word, (1 + math.log(count)) * max(math.log(total / holders), 0.1)))
        if len(weights) > _WORDS_PER_TEXT:
            weights = heapq.nlargest(_WORDS_PER_TEXT, weights, key=itemgetter(1))
        scale = UNIT / math.hypot(*[weight for _, weight in weights]) if weights else 0
        return {word: max(round(weight * scale), 1) for word, weight in weights}

    def nearest(self, text: MemberRecord) -> tuple[float, Cluster | None]:
        """The cluster that is most like the text, if any shares a word, and its similarity."""
        found = self._by_words(text.vector, UNIT)
        return self._best(found, self._subjects.of([text]) if found and self._subjects else None)

    def twin(self, cluster: Cluster) -> tuple[float, Cluster | None]:
        """The same for another cluster's centre."""
        length = math.sqrt(self._squares[cluster.number])
        found = self._by_words(dict(self.heaviest(cluster, _WORDS_PER_TEXT)), length)
        others = [each for each in found if each[1] is not cluster]
        return self._best(others, self._sums(cluster) if self._subjects else None)

    def _best(
        self, found: list[tuple[float, Cluster]], sums: Sums | None
    ) -> tuple[float, Cluster | None]:
        if sums and (sums.terms.say or sums.meaning.texts):
            factor = self._subjects.factor
            found = [(cosine * factor(sums, self._sums(each)), each) for cosine, each in found]
        return max(found, key=itemgetter(0), default=(0.0, None))

    def _sums(self, cluster: Cluster) -> Sums:
        return self._subjects.of_cluster(cluster.number, cluster.members)

    def _by_words(self, vector: Vector, length: float) -> list[tuple[float, Cluster]]:
        """The few clusters whose centres are most like the vector, with cosines, best first."""
        products: dict[int, int] = {}
        common = []
        for word, weight in vector.items():
            postings = self._postings.get(word, {})
            if len(postings) > _MAX_POSTINGS:
                common.append((postings, weight))
                continue
            for number, other in postings.items():
                products[number] = products.get(number, 0) + weight * other
        squares = self._squares
        scores = {n: product / math.sqrt(squares[n]) for n, product in products.items()}
        found = []
        for _, number in _highest(scores, _SHORTLIST):
            product = products[number]
            for postings, weight in common:
                product += weight * postings.get(number, 0)
            found.append((product / math.sqrt(squares[number]) / length, number))
        return [(cosine, self.by_number[number]) for cosine, number in sorted(found, reverse=True)]

    def heaviest(self, cluster: Cluster, count: int) -> list[tuple[str, int]]:
        return [(word, weight) for weight, word in _highest(self._centres[cluster.number], count)]

    def has_repeat(self, cluster: Cluster, vector: Vector) -> bool:
        """Whether a member has nearly the same words, as copies with another number or name do."""
        words = vector.keys() & self._centres[cluster.number].keys()
        for member in cluster.members if len(words) >= _REPEAT_OVERLAP * len(vector) else ():
            shared = len(words.intersection(member.vector))
            if shared >= _REPEAT_OVERLAP * (len(vector) + len(member.vector) - shared):
                return True
        return False

    def cohesion(self, cluster: Cluster) -> float:
        """The mean cosine between two of its members."""
        size = len(cluster.members)
        return (self._squares[cluster.number] / UNIT**2 - size) / (size * (size - 1))

    def cohesion_from(self, cluster: Cluster, word: str) -> float:
        """The part of its cohesion that one word gives."""
        weights = [member.vector.get(word, 0) / UNIT for member in cluster.members]
        size = len(weights)
        return (sum(weights) ** 2 - sum([each * each for each in weights])) / (size * (size - 1))

    def found(self, cluster: Cluster) -> None:
        self.by_number[cluster.number] = cluster
        self._centres[cluster.number] = {}
        self._squares[cluster.number] = 0

    def join(self, cluster: Cluster, member: MemberRecord) -> None:
        cluster.members.append(member)
        self.by_member[member.id] = cluster
        self._shift(cluster.number, member.vector, 1)
        self._subjects.shift(cluster.number, member, 1)

    def leave(self, cluster: Cluster, member: MemberRecord) -> None:
        cluster.members.remove(member)
        del self.by_member[member.id]
        self._shift(cluster.number, member.vector, -1)
        self._subjects.shift(cluster.number, member, -1)

    def drop(self, cluster: Cluster) -> None:
        self._subjects.drop(cluster.number)
        for member in list(cluster.members):
            self.leave(cluster, member)
        del self.by_number[cluster.number], self._centres[cluster.number]
        del self._squares[cluster.number]

    def _shift(self, number: int, vector: Vector, sign: int) -> None:
        centre, postings, square = self._centres[number], self._postings, self._squares[number]
        for word, weight in vector.items():
            before = centre.get(word, 0)
            centre[word] = after = before + sign * weight
            square += after * after - before * before
            if after:
                postings.setdefault(word, {})[number] = after
            else:
                del centre[word], postings[word][number]
                if not postings[word]:
                    del postings[word]
        self._squares[number] = square


def _highest(values: dict[Key, Value], count: int) -> list[tuple[Value, Key]]:
    """As `heapq.nlargest` of the pairs, but sorting the bare values first is much quicker."""
    least = min(sorted(values.values())[-count:], default=0)
    return sorted([(x, key) for key, x in values.items() if x >= least], reverse=True)[:count]
