"""A pool that is kept ranked in short steps, while messages arrive and the model learns."""

import heapq
from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter
from typing import TypeVar

from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.review.batch import choose
from knnstream.review.pool import RANDOM_ONE_IN, Entry, Pool, sample_of
from knnstream.review.ranking import Ranking

Item = TypeVar("Item")

# A step reads this many characters, and counts each text as so many longer than it is.
_STEP_CHARS, _TEXT_OVERHEAD = 5000, 80
_SHORTLIST, _SHORTLIST_EACH = 40, 4  # Entries that are assessed anew for a choice.
_TRIES = 8
_STALE_SHARE = 0.02  # Once this much of the model is new, all entries are assessed again.
_WORTH, _KEY = attrgetter("worth"), attrgetter("key")


class Backlog:
    def __init__(self, capacity: int) -> None:
        self.pool = Pool(capacity)
        self._capacity = capacity
        self._arrivals: deque[Document] = deque(maxlen=capacity)
        self._stale: deque[Entry] = deque()
        self._ranked_at: int | None = None  # The model's version when the last round began.
        self._turn = 0

    def __len__(self) -> int:
        return len(self.pool) + len(self._arrivals)

    def add(self, documents: Iterable[Document]) -> None:
        self._arrivals.extend(sample_of(documents, self._capacity))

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
            free = [each for each in self.pool if each.key not in barred]
            reserve = [each for each in free if each.is_reserved]
            ranked = [each for each in free if not each.is_reserved]
            best = heapq.nlargest(_SHORTLIST + _SHORTLIST_EACH * count, ranked, _WORTH)
            drawn = heapq.nsmallest(count + RANDOM_ONE_IN, reserve, _KEY)
            shortlist = self._rate(model, best + drawn)
            is_all = len(shortlist) == len(free) and not self._arrivals
            if len(shortlist) >= count or is_all:  # Else many were taught already.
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
            self._stale = deque(sorted(self.pool, key=_WORTH, reverse=True))
            self._ranked_at = model.version

    def _rate(self, model: Model, entries: Sequence[Entry]) -> list[Entry]:
        """Bring the entries' worth up to date, and return those that still need a label."""
        self.pool.assess(model, [each for each in entries if each.version != model.version])
        if wanted := [each for each in entries if each in self.pool]:
            worth = Ranking(model, self.pool, wanted).worth().tolist()
            for entry, value in zip(wanted, worth, strict=True):
                entry.worth = value
        return wanted


def _one_step(waiting: deque[Item], document_of: Callable[[Item], Document]) -> list[Item]:
    taken, chars = [], 0
    while waiting and chars < _STEP_CHARS:
        taken.append(waiting.popleft())
        chars += len(document_of(taken[-1]).text) + _TEXT_OVERHEAD
    return taken
