"""The texts of recent messages, kept so that a label with only an id can teach one of them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from knnstream.errors import InputError
from knnstream.events import FIRST, Delete, Document, Event, Forget, Learn

if TYPE_CHECKING:
    from knnstream.model.model import Model

DEFAULT_RECENT_TEXTS = 100_000
_CHARS_A_TEXT = 500

# The latest text of each id, oldest first. None drops the id.
TextChanges = Mapping[str, Document | None]


class TextMemory(Protocol):
    """Holds the latest texts, up to a limit on their `room_taken`."""

    def recall(self, ids: Collection[str]) -> Mapping[str, Document]:
        """The texts that it holds of these ids."""

    def update(self, changes: TextChanges) -> None: ...


class RecentTexts:
    """A `TextMemory` inside the process.

    >>> memory = RecentTexts(limit=1)
    >>> memory.update({"a": Document("a", "first"), "b": Document("b", "second")})
    >>> list(memory.recall(["a", "b"]))
    ['b']
    """

    def __init__(self, limit: int = DEFAULT_RECENT_TEXTS) -> None:
        self.limit = limit
        self._documents: OrderedDict[str, Document] = OrderedDict()
        self._room = 0

    def recall(self, ids: Collection[str]) -> dict[str, Document]:
        return {id: self._documents[id] for id in ids if id in self._documents}

    def update(self, changes: TextChanges) -> None:
        for id, document in changes.items():
            if (replaced := self._documents.pop(id, None)) is not None:
                self._room -= room_taken(replaced)
            if document is not None:
                self._documents[id] = document
                self._room += room_taken(document)
        while self._room > self.limit:
            self._room -= room_taken(self._documents.popitem(last=False)[1])


def room_taken(document: Document) -> int:
    """How many texts this one counts as. Long ones count as several, which bounds the bytes."""
    return 1 + (len(document.title) + len(document.text)) // _CHARS_A_TEXT


def superseded_ids(model: Model, events: Iterable[Event]) -> Iterator[str]:
    """The ids whose recent messages must not be taught once these events have been applied."""
    for event in events:
        if isinstance(event, Learn | Forget):
            yield event.id
        elif isinstance(event, Delete) and event.question == FIRST:
            with suppress(InputError):  # someone else has deleted it
                yield from model.catalog.member_ids(event.label, event.most)
