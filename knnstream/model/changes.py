"""The log of the latest changes, from every door: the history, and what an undo goes back to."""

import itertools
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from knnstream.events import Learn, Origin, Selection
from knnstream.model.records import ChangeKind, ChangeRecord, Section
from knnstream.model.reused_ids import displaced_from, displaced_id, stem

# The most changes of each section, and the most examples that all but its latest may have touched.
# With a limit for each, a busy topic pushes out neither an import nor a day's work in the console.
LIMITS: dict[Section, tuple[int, int]] = {
    "addition": (20_000, 40_000),
    "correction": (20_000, 40_000),
    "console": (20_000, 40_000),
    "import": (20, 200_000),
    "category": (100, 200_000),
    "request": (50_000, 0),
}
MAX_OF_EXAMPLE = 100
_CHARS_EACH = 500  # A text that is kept counts as one more example for every so many characters.
_MAX_AUTHORS = 100


# What an id has held, and the change that made it so: None if that is older than the log.
Version = tuple[ChangeRecord | None, Learn | None]


def is_selected(change: ChangeRecord | None, example: Learn | None, selection: Selection) -> bool:
    """Whether an undo of the selection takes this version of an id back."""
    if change and change.is_in(selection):
        return True
    if selection.changes or example is None:
        return False
    # An import also vouches for the rows that it found stored as they are.
    is_vouched_for = change and change.kind == "import" and example.origin.token != change.id
    return not is_vouched_for and selection.covers(example.origin)


class ChangeLog:
    """For each change, what its ids held before it: another example, or None.

    So the changes of an id, with its present example, give all its versions. When an id is changed
    while there is no `cause`, as by a forget, it leaves the log with the texts kept for it.
    """

    def __init__(self, records: Iterable[ChangeRecord]) -> None:
        self.by_token: dict[str, ChangeRecord] = {}  # Oldest first, like the next two.
        self.by_example: dict[str, tuple[ChangeRecord, ...]] = {}
        self._sections = {name: OrderedDict[str, int]() for name in LIMITS}  # Serial numbers.
        self._sizes = Counter[Section]()
        self._displaced: dict[str, set[str]] = {}  # Such ids in the log, by the id that they had.
        self._numbers, self._last_undo = itertools.count(), -1
        self.category_changes = 0  # It grows whenever one enters or leaves the log.
        self.cause: ChangeRecord | None = None  # The change that is being applied.
        self.is_paused = False  # While examples are moved or put back, which decides nothing new.
        for record in records:
            self._insert(record)

    def section(self, name: Section) -> list[ChangeRecord]:
        return [self.by_token[token] for token in self._sections[name]]

    def after_in_section(self, record: ChangeRecord) -> list[ChangeRecord]:
        records = self.section(record.section)
        return records[records.index(record) + 1 :]

    @property
    def imports(self) -> list[ChangeRecord]:
        return self.section("import")

    def saved(self) -> list[ChangeRecord]:
        for record in self.by_token.values():
            for id in record.before if record.outranked_by else ():  # Some may have gone since.
                later = self.by_example[id][self.by_example[id].index(record) :]
                record.outranked_by = sum(self._number(e) < self._number(record) for e in later)
        return [each if each.kind == "request" else each.copy() for each in self.by_token.values()]

    def begin(
        self, token: str, kind: ChangeKind, origin: Origin, section: Section, name: str = ""
    ) -> ChangeRecord:
        """Log a change, in place of any with its token. The oldest of its section make room."""
        if token in self.by_token:
            self.drop(self.by_token[token])
        tokens, (most, largest) = self._sections[section], LIMITS[section]
        while len(tokens) >= most or self._sizes[section] > largest:
            self.drop(self.by_token[next(iter(tokens))])
        record = ChangeRecord(token, kind, section, origin.at, origin.by, origin.source, origin.via)
        record.name = name
        self._insert(record)
        return record

    def of_label(self, origin: Origin, replaces: bool) -> ChangeRecord:
        """The change that a label is part of. Labels with one token are one change."""
        if (record := self.by_token.get(origin.token)) is None:
            return self.begin(origin.token, "label", origin, section_of(origin, replaces))
        if origin.by not in (record.by, *record.authors) and len(record.authors) < _MAX_AUTHORS:
            record.authors += (origin.by,)
        return record

    def note(self, id: str, present: Learn | None) -> None:
        """Call it before the example with this id is stored or removed."""
        if self.is_paused:
            return
        cause, earlier = self.cause, self.of_example(id)
        # A long import may reach an id after a later change did, which the log cannot express.
        if earlier and (cause is None or self._number(earlier[-1]) > self._number(cause)):
            self._release(earlier, id)
        if cause and id not in cause.before:
            if len(earlier) >= MAX_OF_EXAMPLE:
                self._release(self.of_example(id)[:1], id)
            self._keep(cause, id, present)

    def note_outranked(self, lost: Learn) -> None:
        """Put a label before those that it lost to, so that it returns if they are undone."""
        id, origin = lost.id, lost.origin
        if origin.token in self.by_token or len(self.of_example(id)) >= MAX_OF_EXAMPLE:
            return
        record = self.begin(origin.token, "label", origin, section_of(origin, replaces=True))
        for winner in reversed(self.of_example(id)):
            record.outranked_by += 1
            if not ((old := winner.before[id]) and old.origin.outranks(origin)):
                winner.before[id] = lost
                self._keep(record, id, old)
                return
        self._remove(record)  # It lost to a label that is older than the log.

    def count(self, record: ChangeRecord, examples: int, chars: int = 0) -> None:
        record.touched += examples
        record.size += (size := examples + chars // _CHARS_EACH)
        self._sizes[record.section] += size

    def of_example(self, id: str) -> tuple[ChangeRecord, ...]:
        """The changes of this id that can be undone, oldest first."""
        return self.by_example.get(id, ())

    def versions(self, id: str, present: Learn | None) -> list[Version]:
        """Oldest first. The last is the present one."""
        changes = self.of_example(id)
        examples = [each.before[id] for each in changes]
        return list(zip((None, *changes), (*examples, present), strict=True))

    def after(self, record: ChangeRecord, id: str, present: Learn | None) -> Learn | None:
        """What a change made of an id."""
        changes = self.by_example[id]
        return present if changes[-1] is record else changes[changes.index(record) + 1].before[id]

    def kept(self) -> Iterator[tuple[ChangeRecord, Learn]]:
        """Each example that has been replaced or removed, with the change that did that."""
        return ((e, old) for e in self.by_token.values() for old in e.before.values() if old)

    def has_undo_after(self, record: ChangeRecord) -> bool:
        return self._last_undo > self._number(record)

    def keeps_text(self, id: str) -> bool:
        ids = id, *self._displaced.get(stem(id), ())
        return any(change.before[each] for each in ids for change in self.of_example(each))

    def forget(self, id: str, with_displaced: bool) -> None:
        for each in (id, *sorted(self._displaced.get(stem(id), ()) if with_displaced else ())):
            self._release(self.of_example(each), each)
        for change in self.of_example(former := displaced_from(id)):
            if (kept := change.before[former]) and displaced_id(kept) == id:
                change.before[former] = None

    def change_labels(self, new_labels: Callable[[Learn], tuple[str, ...]]) -> None:
        """Let the kept examples follow a rename or a deletion. One with no label left goes."""
        for record, kept in self.kept():
            if (labels := new_labels(kept)) != kept.labels:
                record.before[kept.id] = replace(kept, labels=labels) if labels else None

    def take_back(self, id: str, present: Learn | None, selection: Selection) -> Learn | None:
        """Take the selected versions of an id out of the log. Return the latest of the others."""
        standing: Learn | None = None
        for change, example in self.versions(id, present):
            if not is_selected(change, example, selection):
                if change:
                    change.before[id] = standing
                standing = example
            elif change:
                self._release([change], id)
                if change.kind == "import" and not change.before:
                    self._remove(change)
        return standing

    def drop(self, record: ChangeRecord) -> None:
        """It stands for good from now on, so no earlier change may be undone over it."""
        self._remove(record)
        for id in list(record.before):
            changes = self.by_example[id]
            self._release(changes[: changes.index(record) + 1], id)

    def _number(self, record: ChangeRecord) -> int:
        return self._sections[record.section][record.id]

    def _insert(self, record: ChangeRecord) -> None:
        self.by_token[record.id] = record
        self._sections[record.section][record.id] = number = next(self._numbers)
        self._sizes[record.section] += record.size
        self.category_changes += record.section == "category"
        if record.kind == "undo" and record.via != "review":  # That takes back no request.
            self._last_undo = number
        plain = (record,)  # One for all the rows of an import, which may be most of the examples.
        for id in record.before:
            if id in self.by_example or "~" in id:
                self._index(record, id)
            else:
                self.by_example[id] = plain

    def _keep(self, record: ChangeRecord, id: str, old: Learn | None) -> None:
        record.before[id] = old
        self._index(record, id)
        self.count(record, 1, len(old.title) + len(old.text) + len(old.vector) if old else 0)

    def _index(self, record: ChangeRecord, id: str) -> None:
        place = len(changes := self.of_example(id)) - record.outranked_by
        self.by_example[id] = (*changes[:place], record, *changes[place:])
        if "~" in id and (former := displaced_from(id)):
            self._displaced.setdefault(former, set()).add(id)

    def _remove(self, record: ChangeRecord) -> None:
        if self.by_token.pop(record.id, None):
            del self._sections[record.section][record.id]
            self._sizes[record.section] -= record.size
            self.category_changes += record.section == "category"

    def _release(self, records: Iterable[ChangeRecord], id: str) -> None:
        for record in records:
            del record.before[id]
            if record.kind == "label" and not record.before and record is not self.cause:
                self._remove(record)
        if others := tuple([each for each in self.by_example.pop(id, ()) if id in each.before]):
            self.by_example[id] = others
        elif "~" in id and (former := displaced_from(id)) in self._displaced:
            self._displaced[former].discard(id)
            if not self._displaced[former]:
                del self._displaced[former]


def version_key(example: Learn) -> str:
    """Tells the labels that an id has had apart, whatever their categories are called by now."""
    return f"{example.origin.token} {example.id}"


def section_of(origin: Origin, replaces: bool) -> Section:
    """A label that adds an example can be withdrawn without the log, so it pushes out no other."""
    if origin.via in ("console", "review", "command"):
        return "console"
    return "correction" if replaces else "addition"
