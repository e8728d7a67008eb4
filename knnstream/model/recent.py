"""A set that remembers only its latest entries."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator


class Recent:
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
