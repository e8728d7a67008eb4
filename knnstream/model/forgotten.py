"""The ids that were forgotten lately, so that a late copy of a text is not stored again."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping

from knnstream.events import Event, Forget, Learn, Observe

REMEMBERED_IDS = 100_000


class ForgottenIds:
    """`ids` holds those that have not been taught since, and `times` when each was forgotten.

    A time outlasts a new teaching, which an old copy must not replace either. A prune's forgets
    have no time, so they push none out. `barred_rows` holds the ids that were not forgotten by a
    change stream: if one is a row of a table, the stream goes on repeating it.
    """

    def __init__(self, ids: Iterable[str], times: Mapping[str, int], rows: Iterable[str]) -> None:
        self.ids = Recent(REMEMBERED_IDS, ids)
        self.times = OrderedDict(times)
        self.barred_rows = Recent(REMEMBERED_IDS, rows)

    def __contains__(self, id: str) -> bool:
        return id in self.ids

    def add(self, event: Forget) -> None:
        self.ids.add(event.id)
        if event.sent_at:
            (self.barred_rows.discard if event.from_row else self.barred_rows.add)(event.id)
            self.times[event.id] = max(event.sent_at, self.times.pop(event.id, 0))
            if len(self.times) > REMEMBERED_IDS:
                self.times.popitem(last=False)

    def discard(self, id: str) -> None:
        self.ids.discard(id)
        self.barred_rows.discard(id)

    def is_late_copy(self, event: Event) -> bool:
        """Whether the event carries a text that a forget has overtaken."""
        if isinstance(event, Learn):
            return 0 < event.sent_at < self.times.get(event.id, 0)
        return isinstance(event, Observe) and event.id in self.ids


class Recent:
    """A set that remembers only its latest entries."""

    def __init__(self, limit: int, entries: Iterable[str] = ()) -> None:
        self._limit = limit
        self._entries = OrderedDict.fromkeys(entries)

    def add(self, entry: str) -> None:
        self._entries[entry] = None
        if len(self._entries) > self._limit:
            self._entries.popitem(last=False)

    def discard(self, entry: str) -> None:
        self._entries.pop(entry, None)

    def __contains__(self, entry: str) -> bool:
        return entry in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)
