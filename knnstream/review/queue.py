"""Hand the messages that are most worth labelling to several people, and teach their labels."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from knnstream.errors import InputError
from knnstream.events import Document, Forget, Learn
from knnstream.labels import clean_labels
from knnstream.pipeline import Pipeline
from knnstream.review.items import ReviewItem
from knnstream.review.pool import Entry, Pool

CAPACITY = 20_000
LEASE_SECONDS = 300
_STEP = 64


class ReviewQueue:
    """Use it only on the thread that owns the pipeline's model."""

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        capacity: int = CAPACITY,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._replica, self._capacity = pipeline.replica, capacity
        self.clear()

    def __len__(self) -> int:
        return len(self._pool) + len(self._arrivals)

    def clear(self) -> None:
        self._pool = Pool(self._capacity)
        self._arrivals: deque[Document] = deque(maxlen=self._capacity)
        self._held: dict[str, dict[str, Entry]] = {}
        self._done: dict[str, list[tuple[Entry, bool]]] = {}

    def add(self, documents: Iterable[Document]) -> None:
        self._arrivals.extend(documents)

    def work(self) -> bool:
        model = self._replica.model
        if count := min(len(self._arrivals), _STEP):
            self._pool.admit(model, [self._arrivals.popleft() for _ in range(count)])
            return True
        self._pool.score(model, stale := self._pool.stale(model, _STEP))
        return bool(stale)

    def take(self, who: str, count: int = 1) -> list[ReviewItem]:
        self.work()
        held = self._held.setdefault(who, {})
        ranked = sorted(self._pool, key=lambda e: sum(c.confidence for c in e.candidates[:1]))
        for entry in ranked[: max(count - len(held), 0)]:
            self._pool.remove(entry)
            held[entry.document.id] = entry
        return [_item(each) for each in held.values()][:count]

    def label(self, who: str, id: str, labels: Sequence[str]) -> str:
        model, entry = self._replica.model, self._entry(who, id)
        names = clean_labels(labels, model.settings.separator)
        event = Learn(id, entry.document.text, names, entry.document.title)
        model.check(event)
        self._replica.append([event])
        self._done.setdefault(who, []).append((self._held[who].pop(id), True))
        return id

    def skip(self, who: str, id: str) -> None:
        self._entry(who, id)
        self._done.setdefault(who, []).append((self._held[who].pop(id), False))

    def can_undo(self, who: str) -> bool:
        return bool(self._done.get(who))

    def undo(self, who: str) -> ReviewItem:
        if not self.can_undo(who):
            raise InputError("there is nothing to undo")
        entry, taught = self._done[who].pop()
        if taught:
            self._replica.append([Forget(entry.document.id, keeps_displaced=True)])
        self._held[who] = {entry.document.id: entry} | self._held[who]
        return _item(entry)

    def _entry(self, who: str, id: str) -> Entry:
        if id not in self._held.get(who, {}):
            raise InputError(f"message {id!r} is no longer waiting for your label")
        return self._held[who][id]


def _item(entry: Entry) -> ReviewItem:
    document = entry.document
    return ReviewItem(document.id, document.text, False, entry.candidates, document.title)
