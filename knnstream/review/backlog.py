"""A pool that is kept ranked in short steps, while messages arrive and the model learns."""

import heapq
from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeVar

from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.review.batch import choose
from knnstream.review.pool import Entry, Pool, sample_of
from knnstream.review.ranking import Ranking

Item = TypeVar("Item")

# A step reads this many characters, and counts each text as so many longer than it is.
_STEP_CHARS, _TEXT_OVERHEAD = 3000, 80
_SHORTLIST, _SHORTLIST_EACH = 16, 4  # Entries that are assessed anew for a choice.
_TRIES = 4
_STALE_SHARE = 0.02  # Once this much of the model is new, all entries are assessed again.


class _Line:
    """A heap of a pool's entries, the worthiest first, or the random picks in their random order.

    An entry that gets another worth is pushed again, and its old item is skipped when it comes up.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._heap: list[tuple[float, int]] = []

    def push(self, entry: Entry) -> None:
        heapq.heappush(self._heap, self._item(entry))
        if len(self._heap) > 3 * len(self._pool):
            entries = (each for each in self._pool if each.is_reserved == entry.is_reserved)
            self._heap = list(map(self._item, entries))
            heapq.heapify(self._heap)

    def first(self, count: int, barred: Container[int]) -> list[Entry]:
        found: list[Entry] = []
        passed = set()
        while self._heap and len(found) < count:
            _, key = item = heapq.heappop(self._heap)
            if (entry := self._pool.get(key)) and item == self._item(entry) and item not in passed:
                passed.add(item)
                found += [] if key in barred else [entry]
        for item in passed:
            heapq.heappush(self._heap, item)
        return found

    def _item(self, entry: Entry) -> tuple[float, int]:
        return 0.0 if entry.is_reserved else -entry.worth, entry.key


class Backlog:
    def __init__(self, capacity: int) -> None:
        self.pool = Pool(capacity)
        self._capacity = capacity
        self._ranked, self._reserve = _Line(self.pool), _Line(self.pool)
        self._arrivals: deque[Document] = deque(maxlen=capacity)
        self._stale: deque[Entry] = deque()
        self._ranked_at: int | None = None  # The model's version when the last round began.
        self._turn = 0

    def __len__(self) -> int:
        return len(self.pool) + len(self._arrivals)

    def add(self, documents: Iterable[Document]) -> None:
        self._arrivals.extend(sample_of(documents, self._capacity))

    def put_back(self, model: Model, entry: Entry) -> None:
        self.pool.put(entry)
        self._rate(model, [entry])

    def drop(self, ids: Container[str]) -> None:
        self._arrivals = deque((d for d in self._arrivals if d.id not in ids), self._capacity)
        self._stale = deque(each for each in self._stale if each.document.id not in ids)
        for entry in [each for each in self.pool if each.document.id in ids]:
            self.pool.remove(entry)

    def work(self, model: Model) -> bool:
        """Take one step, and return whether another is due."""
        if self._arrivals:
            self._rate(model, self.pool.admit(model, _one_step(self._arrivals, lambda each: each)))
            self._ranked_at = None  # What is common in the pool has changed.
        else:
            due = _one_step(self._stale, lambda entry: entry.document)
            self._rate(model, [each for each in due if each in self.pool])
        return bool(self._arrivals or self._stale)

    def choose(
        self, model: Model, count: int, barred: Container[int], ahead: Sequence[Entry]
    ) -> list[Entry]:
        """Up to `count` of the entries ranked so far, but none with a `barred` key."""
        self._begin_round(model)
        for _ in range(_TRIES):
            best = self._ranked.first(_SHORTLIST + _SHORTLIST_EACH * count, barred)
            drawn = self._reserve.first(count, barred)
            shortlist = self._rate(model, best + drawn)
            is_all = len(shortlist) == len(best + drawn) and not self._arrivals
            if len(shortlist) >= count or is_all:  # Else many were taught, or are yet to be ranked.
                break
            self.work(model)
        turns = range(self._turn, self._turn + count)
        chosen = list(choose(model, self.pool, shortlist, turns, ahead))
        self._turn += len(chosen)
        return chosen

    def _begin_round(self, model: Model) -> None:
        """Only a choice starts one, so that a model that nobody reviews costs nothing."""
        enough = 1 + _STALE_SHARE * len(model.examples)
        is_due = self._ranked_at is None or abs(model.version - self._ranked_at) > enough
        if is_due and not self._stale:
            self._stale, self._ranked_at = deque(self.pool), model.version

    def _rate(self, model: Model, entries: Sequence[Entry]) -> list[Entry]:
        """Bring the entries' worth up to date, and return those that still need a label."""
        self.pool.assess(model, [each for each in entries if each.version != model.version])
        if wanted := [each for each in entries if each in self.pool]:
            worth = Ranking(model, self.pool, wanted).worth().tolist()
            for entry, value in zip(wanted, worth, strict=True):
                entry.worth = value
                (self._reserve if entry.is_reserved else self._ranked).push(entry)
        return wanted


def _one_step(waiting: deque[Item], document_of: Callable[[Item], Document]) -> list[Item]:
    taken, chars = [], 0
    while waiting and chars < _STEP_CHARS:
        taken.append(waiting.popleft())
        chars += len(document_of(taken[-1]).text) + _TEXT_OVERHEAD
    return taken
