"""What the latest imports changed, so that each can be undone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from knnstream.events import Import, Learn
from knnstream.model.records import ImportRecord
from knnstream.model.reused_ids import displaced_from, displaced_id

MAX_IMPORTS = 20
# Of all imports but the latest. A text that is kept counts once more for every so many characters.
MAX_KEPT, _CHARS_EACH = 200_000, 500


class ImportLog:
    """For each import, what its ids were before it: another example, or None.

    Any other change to an id takes it out of every import, with the text that was kept for it.
    """

    def __init__(self, records: Iterable[ImportRecord]) -> None:
        self.imports = {each.id: each for each in records}  # Oldest first.
        self._cause: ImportRecord | None = None
        self._is_undoing = False

    def saved(self) -> list[ImportRecord]:
        return [replace(each, before=dict(each.before)) for each in self.imports.values()]

    def begin(self, event: Import) -> None:
        if event.id in self.imports:
            return
        sizes = {id: _size(each) for id, each in self.imports.items()}
        while len(sizes) >= MAX_IMPORTS or sum(sizes.values()) > MAX_KEPT:
            oldest = next(iter(sizes))
            del sizes[oldest], self.imports[oldest]
        self.imports[event.id] = ImportRecord(event.id, event.name, event.at)

    @contextmanager
    def importing(self, import_id: str) -> Iterator[None]:
        """The changes in this block are an import's."""
        self._cause = self.imports.get(import_id)
        try:
            yield
        finally:
            self._cause = None

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """The changes in this block lead back to what earlier imports left."""
        self._is_undoing = True
        try:
            yield
        finally:
            self._is_undoing = False

    def note_change(self, id: str, present: Learn | None, removing: bool) -> None:
        """Call it before the example with this id is stored or removed."""
        if self._is_undoing:
            return
        # A forget finds a displaced text only among the examples.
        cause = None if removing and displaced_from(id) else self._cause
        for each in reversed(self.imports.values()):
            if each is cause:
                each.touched += id not in each.before
                each.before.setdefault(id, present)
                break
            each.before.pop(id, None)

    def keeps(self, id: str) -> bool:
        return any(each.before.get(id) for each in self.imports.values())

    def forget(self, id: str) -> None:
        for each in self.imports.values():
            each.before.pop(id, None)
            if (kept := each.before.get(displaced_from(id))) and displaced_id(kept) == id:
                each.before[kept.id] = None

    def change_labels(self, new_label: Callable[[str], str | None]) -> None:
        """Let the kept examples follow a rename or a deletion, for which `new_label` gives None."""
        for record in self.imports.values():
            for kept in filter(None, list(record.before.values())):
                labels = tuple(dict.fromkeys(filter(None, map(new_label, kept.labels))))
                record.before[kept.id] = replace(kept, labels=labels) if labels else None

    def later_than(self, record: ImportRecord) -> list[ImportRecord]:
        return list(self.imports.values())[list(self.imports).index(record.id) + 1 :]

    def take_back(self, import_id: str, ids: Iterable[str]) -> dict[str, Learn | None]:
        """Take ids out of an import, and return what to make of them. With its last id, it goes.

        Where a later import has changed an id again, that stands, until it is undone too.
        """
        if (record := self.imports.get(import_id)) is None:
            return {}
        changes: dict[str, Learn | None] = {}
        later = self.later_than(record)
        for id in ids:
            if id in record.before:
                heir = next((each.before for each in later if id in each.before), changes)
                heir[id] = record.before.pop(id)
        if not record.before:
            del self.imports[import_id]
        return changes


def _size(record: ImportRecord) -> int:
    chars = sum(len(each.title) + len(each.text) for each in record.before.values() if each)
    return len(record.before) + chars // _CHARS_EACH
