"""How often each term comes in the latest messages, against how often it usually does."""

import functools
import math
import zlib
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from knnstream.engine import surges

WINDOW = 500
ROWS = 1024  # The ring buffer's size: a window, and the largest batch that is added at once.
MIN_LIFT = 2.5
# Surprise is -ln p. A term starts a topic at ALARMING, and keeps one going while it is RAISED.
ALARMING, RAISED = -math.log(2e-7), -math.log(1e-2)

_UNUSUAL = -math.log(1e-4)  # Above this surprise, a term hardly adds to its own baseline.
_TEST = surges.SurgeTest(
    WINDOW, memory=40_000.0, ratio=MIN_LIFT, alarming=_UNUSUAL, settling=50_000.0
)
_LEARNING = _TEST._replace(window=1, alarming=math.inf)
_COMMON_TERMS = 200
_DEVIATIONS = 3  # Standard deviations.

_PENALTY = 2.0  # Taken off the surprise for each window added, to allow for multiple testing.

_CHECKED_MESSAGES = 1500  # At most. A smaller baseline is checked for as many as it holds.
_MIN_SAMPLE = 30  # The fewest messages that a baseline is checked against.
_MISFIT = 2.5  # A mean of squared z-scores, which is 1 for a fair sample.


class Hit(Struct, frozen=True, gc=False):
    """A term that was more frequent than usual when the message at `position` came with it."""

    position: int
    term: int
    is_label: bool
    recent: int
    expected: float
    surprise: float

    @property
    def is_of_answer(self) -> bool:
        """Whether the term depends on what the model made of the message."""
        return self.term % 2 == 1


class Baseline(Struct):
    """The usual counts, as they are stored. They hold no text, and nothing of any one message."""

    counts: bytes
    messages: float
    answered: float
    traffic: "Baseline | None" = None  # If `counts` includes examples: the counts without them.


class TermRates:
    """Messages are known by their positions, from 0 on. Only the latest can be asked about."""

    def __init__(self, baseline: Baseline | None = None) -> None:
        self._counts = counts = surges.new_counts(ROWS)
        # The terms of the message at a position. Several surges mostly hold the same messages.
        self.terms = functools.lru_cache(ROWS)(functools.partial(surges.terms_at, counts))
        if baseline:
            counts.table["usual"] = np.frombuffer(zlib.decompress(baseline.counts), "<f2")
            counts.totals["texts"] = baseline.messages
            counts.totals["answers"] = baseline.answered

    @property
    def window(self) -> range:
        totals = self._counts.totals[0]
        return range(totals["first"], totals["end"])

    @property
    def usual_messages(self) -> float:
        return float(self._counts.totals[0]["texts"])

    def baseline(self) -> Baseline:
        table, totals = self._counts.table, self._counts.totals[0]
        counts = zlib.compress(table["usual"].astype("<f2").tobytes(), level=1)
        return Baseline(counts, float(totals["texts"]), float(totals["answers"]))

    def take_as_usual(self, segmented: Sequence[str]) -> None:
        """Seed the baseline with examples. They count for words, but not for labels."""
        labels = np.zeros((len(segmented), surges.LABEL_COLUMNS), np.int32)
        surges.count(self._counts, _LEARNING, segmented, labels)
        self._counts.totals["answers"] = 0

    def add(self, segmented: Sequence[str], labels: Sequence[str], doubts: Sequence[bool]) -> range:
        """Count up to `ROWS - WINDOW` messages, and return their positions."""
        hashes = {label: zlib.crc32(label.encode()) >> 1 | 1 for label in set(labels)}
        hashes[""] = surges.NO_TERM  # Or each category would rise once it had been taught.
        terms = np.empty((len(labels), surges.LABEL_COLUMNS), np.int32)
        terms[:, 0] = [hashes[label] for label in labels]
        terms[:, 1] = (terms[:, 0] ^ 2) * np.array(doubts)
        start = self.window.stop
        surges.count(self._counts, _TEST, segmented, terms)
        return range(start, start + len(labels))

    def hits(self, positions: range, followed: Iterable[int]) -> list[Hit]:
        """These messages' raised labels, raised `followed` terms and alarming terms, in order."""
        counts, rows = self._counts, np.arange(positions.start, positions.stop) % ROWS
        offsets = np.flatnonzero(counts.peak[rows] >= RAISED)
        if not len(offsets):
            return []
        raised = np.flatnonzero(counts.surprise[rows[offsets]] >= RAISED)
        offsets, columns = offsets[raised // surges.COLUMNS], raised % surges.COLUMNS
        at = rows[offsets], columns
        terms, surprises = counts.terms[at], counts.surprise[at]
        chosen = np.append(np.fromiter(followed, np.int32), terms[surprises >= ALARMING])
        is_label = columns < surges.LABEL_COLUMNS
        wanted = is_label | np.isin(terms, chosen, kind="sort")
        fields = [positions.start + offsets, terms, is_label]
        fields += [counts.recent[at].astype(int), counts.expected[at], surprises]
        return list(map(Hit, *(each[wanted].tolist() for each in fields)))

    def window_at(self, position: int) -> range:
        return range(position + 1 - self._counts.held[position % ROWS], position + 1)

    def latest_surprise(self, term: int, age: int) -> float:
        """The term's surprise at the message that came `age` messages before the last."""
        row = (self.window.stop - 1 - age) % ROWS
        return float(self._counts.surprise[row][self._counts.terms[row] == term].sum())

    def label_term(self, position: int) -> int:
        return int(self._counts.terms[position % ROWS, 0])

    def holders(self, hit: Hit) -> list[int]:
        """The messages of the hit's window that hold its term."""
        return surges.holders(self._counts, hit.term, self.window_at(hit.position))

    def words_rose(self, positions: Sequence[int]) -> bool:
        """Whether the words that these messages share have risen with them.

        They have not if the same messages came before, and only got another label.
        """
        counts, rows = self._counts, np.array(positions[::-1]) % ROWS
        terms, latest, holders = np.unique(
            counts.terms[rows], return_index=True, return_counts=True
        )
        shared = (terms > 0) & (terms % 2 == 0) & (holders >= max(3, len(rows) / 10))
        recent = counts.recent[rows].ravel()[latest[shared]]
        expected = counts.expected[rows].ravel()[latest[shared]]
        # The slope of each word's excess against its holders here: 1 if all of these are new.
        weights = holders[shared] / (expected + 1)
        excess, noise = weights @ (recent - expected), math.sqrt(weights**2 @ expected)
        return bool(excess > max(0.5 * (weights @ holders[shared]), _DEVIATIONS * noise))

    def commonest(self) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The usually commonest words and pairs, and the share of messages that hold each."""
        usual, messages = self._counts.table["usual"], self._counts.totals[0]["texts"]
        terms = 2 * np.flatnonzero(usual[::2] > max(messages / 200, 10))
        terms = terms[np.argsort(-usual[terms], kind="stable")[:_COMMON_TERMS]]
        return terms, usual[terms] / max(messages, 1)

    def occurrences(self, terms: NDArray[np.intp], positions: Sequence[int]) -> NDArray[np.intp]:
        """How many of these messages hold each term."""
        held = np.sort(self._counts.terms[np.array(positions) % ROWS] % surges.BUCKETS, axis=None)
        return np.searchsorted(held, terms, "right") - np.searchsorted(held, terms)


class LastingLabels:
    """Adds up a label's surprise over windows: one alone is too short for a small category."""

    def __init__(self) -> None:
        self._hits: deque[Hit] = deque()  # Those that share messages with the present window.
        self._earlier: dict[int, Hit] = {}  # Each label's latest hit before those.

    def strengthened(self, hit: Hit) -> Hit:
        """The hit with its label's earlier surprise added. Call it for every hit, in order."""
        while self._hits and self._hits[0].position <= hit.position - WINDOW:
            passed = self._hits.popleft()
            self._earlier[passed.term] = passed
        if earlier := self._earlier.get(hit.term):
            if earlier.position > hit.position - 1.5 * WINDOW:
                hit = structs.replace(hit, surprise=hit.surprise + earlier.surprise - _PENALTY)
            else:
                del self._earlier[hit.term]
        self._hits.append(hit)
        return hit


class BaselineCheck:
    """Tests whether a baseline from examples, or from other partitions, fits the traffic.

    If it does not, every second word seems to rise. So before a topic is announced, the messages
    outside it must hold the common words about as often as the baseline says.
    """

    def __init__(self, rates: TermRates) -> None:
        self._size = rates.usual_messages
        start = rates.window.stop
        self.span = range(start, start + int(min(_CHECKED_MESSAGES, self._size)))
        self._rates = rates
        self._terms, self._shares = rates.commonest()

    def is_failed_by(self, positions: Sequence[int]) -> bool:
        positions = [each for each in positions if each in self.span]
        judged = self._shares * len(positions) >= 2
        if len(positions) < _MIN_SAMPLE or not judged.any():
            return False
        shares = self._shares[judged]
        errors = self._rates.occurrences(self._terms[judged], positions) - shares * len(positions)
        variances = len(positions) * shares * (1.01 - shares) * (1 + len(positions) / self._size)
        squares = errors**2 / variances
        return bool(np.minimum(squares, 9).mean() > _MISFIT)
