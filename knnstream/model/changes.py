"""The log of the latest changes: it serves to undo them, and to recognise their retries."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from knnstream.events import Learn
from knnstream.model.records import ChangeRecord
from knnstream.model.reused_ids import displaced_from, displaced_id

# Each kind has its own limit, so that a busy API pushes out no import.
LIMITS = {"import": 20, "label": 10_000, "request": 50_000}
# Of all imports but the latest. A text that is kept counts once more for every so many characters.
MAX_KEPT, _CHARS_EACH = 200_000, 500


class ChangeLog:
    """For each change, what its ids were before it: another example, or None.

    When an id is changed in a way that is not logged, such as by a forget, it leaves the log
    together with the texts that were kept for it.
    """

    def __init__(self, records: Iterable[ChangeRecord]) -> None:
        self.by_token: dict[str, ChangeRecord] = {}  # Oldest first, like the next two.
        self._by_kind = {kind: OrderedDict[str, int]() for kind in LIMITS}  # Their serial numbers.
        self._by_example: dict[str, tuple[ChangeRecord, ...]] = {}
        self._numbers = itertools.count()
        self._cause: ChangeRecord | None = None
        self._is_undoing = False
        for record in records:
            self._insert(record)

    @property
    def imports(self) -> list[ChangeRecord]:
        return [self.by_token[token] for token in self._by_kind["import"]]

    def saved(self) -> list[ChangeRecord]:
        return [
            each if each.kind == "request" else replace(each, before=dict(each.before))
            for each in self.by_token.values()
        ]

    def add(self, record: ChangeRecord) -> None:
        """Log a change, in place of any with its token. The oldest of its kind make room."""
        if record.id in self.by_token:
            self._drop(record.id)
        tokens = self._by_kind[record.kind]
        while len(tokens) >= LIMITS[record.kind] or (
            record.kind == "import" and sum(map(_size, self.imports)) > MAX_KEPT
        ):
            self._drop(next(iter(tokens)))
        self._insert(record)

    @contextmanager
    def recording(self, token: str) -> Iterator[None]:
        """What happens to examples in this block is part of the change with this token."""
        self._cause = self.by_token.get(token)
        try:
            yield
        finally:
            self._cause = None

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """What happens in this block leads back to what earlier changes left."""
        self._is_undoing = True
        try:
            yield
        finally:
            self._is_undoing = False

    def note(self, id: str, present: Learn | None, removing: bool = False) -> None:
        """Call it before the example with this id is stored or removed."""
        if self._is_undoing or not (self._cause or id in self._by_example):
            return
        # A forget could not find a displaced text that only the log holds.
        cause = None if removing and displaced_from(id) else self._cause
        for each in self.of_example(id):
            if cause is None or self._number(each) > self._number(cause):
                self._release(each, id)
        if cause and id not in cause.before:
            cause.touched += 1
            cause.before[id] = present
            self._by_example[id] = (*self.of_example(id), cause)

    def of_example(self, id: str) -> tuple[ChangeRecord, ...]:
        """The changes of this id that can be undone, oldest first."""
        return self._by_example.get(id, ())

    def is_latest(self, record: ChangeRecord, id: str) -> bool:
        """Whether the example is still as this change left it."""
        return id in record.before and self._by_example[id][-1] is record

    def keeps_text(self, id: str) -> bool:
        return any(each.before[id] for each in self.of_example(id))

    def forget(self, id: str) -> None:
        self.note(id, None)
        for each in self.of_example(former := displaced_from(id)):
            if (kept := each.before[former]) and displaced_id(kept) == id:
                each.before[former] = None

    def change_labels(self, new_label: Callable[[str], str | None]) -> None:
        """Let the kept examples follow a rename or a deletion, for which `new_label` gives None."""
        for record in self.by_token.values():
            for kept in filter(None, list(record.before.values())):
                labels = tuple(dict.fromkeys(filter(None, map(new_label, kept.labels))))
                record.before[kept.id] = replace(kept, labels=labels) if labels else None

    def take_back(self, token: str, ids: Iterable[str]) -> dict[str, Learn | None]:
        """Take ids out of a change, and return what to make of them. With its last id, it goes.

        Where a later change has touched an id again, that stands, until it is undone too.
        """
        if (record := self.by_token.get(token)) is None:
            return {}
        restored: dict[str, Learn | None] = {}
        for id in filter(record.before.__contains__, ids):
            later = (e for e in self.of_example(id) if self._number(e) > self._number(record))
            next((each.before for each in later), restored)[id] = record.before[id]
            self._release(record, id)
        if not record.before:
            self._drop(token)
        return restored

    def _number(self, record: ChangeRecord) -> int:
        return self._by_kind[record.kind][record.id]

    def _insert(self, record: ChangeRecord) -> None:
        self.by_token[record.id] = record
        self._by_kind[record.kind][record.id] = next(self._numbers)
        for id in record.before:
            self._by_example[id] = (*self.of_example(id), record)

    def _drop(self, token: str) -> None:
        record = self.by_token[token]
        for id in list(record.before):
            # An earlier change must not be undone over this one, which now stands for good.
            for each in self.of_example(id):
                if self._number(each) <= self._number(record):
                    self._release(each, id)
        del self.by_token[token], self._by_kind[record.kind][token]

    def _release(self, record: ChangeRecord, id: str) -> None:
        del record.before[id]
        if others := tuple(each for each in self._by_example.pop(id) if each is not record):
            self._by_example[id] = others


def _size(record: ChangeRecord) -> int:
    chars = sum(len(each.title) + len(each.text) for each in record.before.values() if each)
    return len(record.before) + chars // _CHARS_EACH
