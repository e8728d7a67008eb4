"""The latest messages, by their positions in the stream."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from knnstream.events import Document
from knnstream.results import TopicMessage
from knnstream.rising.rates import ROWS


class Seen(Struct, gc=False):
    """A tagged message. `best` is its best candidate, which an `unknown` one has too."""

    document: Document
    segmented: str
    best: str
    in_doubt: bool
    label: str | None


_ERASED = Seen(Document("", ""), "", "", False, None)


class Window:
    """A ring. `is_gone` says whether an id has been forgotten."""

    def __init__(self, is_gone: Callable[[str], bool]) -> None:
        self._is_gone = is_gone
        self._rows = [_ERASED] * ROWS

    def put(self, position: int, batch: Sequence[Seen]) -> None:
        row = position % ROWS
        fitting = min(len(batch), ROWS - row)
        self._rows[row : row + fitting] = batch[:fitting]
        self._rows[: len(batch) - fitting] = batch[fitting:]

    def at(self, positions: Iterable[int]) -> list[Seen]:
        """Those that have not been erased."""
        return [seen for each in positions if (seen := self._rows[each % ROWS]) is not _ERASED]

    def message(self, position: int) -> TopicMessage | None:
        seen = self._rows[position % ROWS]
        if seen is _ERASED or self._is_gone(seen.document.id):
            return None
        return TopicMessage(seen.document.id, seen.document.text, seen.document.title, seen.label)

    def erase(self, is_gone: Callable[[str], bool]) -> None:
        self._rows = [_ERASED if is_gone(seen.document.id) else seen for seen in self._rows]
