"""Read the log of changes: who changed what and when, and what an undo would do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from heapq import merge
from itertools import pairwise, repeat
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from knnstream.batches import full_batches
from knnstream.errors import InputError
from knnstream.events import FIRST, Door, Learn, Origin, Selection, Source
from knnstream.messages.origins import now, read_origin
from knnstream.pipeline import Pipeline
from knnstream.results import UndoSummary
from knnstream.state.steps import Steps

if TYPE_CHECKING:
    from knnstream.model.model import Model
    from knnstream.model.records import ChangeRecord

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_TEXT_CHARS = 300
_STEP = 5000  # Examples, or changes.


class Change(Struct):
    """One change to one question. The last four fields are of an example that it labelled."""

    id: str  # It is empty for a label that is older than the log.
    kind: str  # label, import, rename, merge, split, adopt, delete, forget or undo
    at: int  # In ms since 1970, or 0 if that is not known.
    by: str
    source: Source
    via: Door
    examples: int = 1
    can_undo: bool = False
    name: str = ""  # Of the file, the category or the forgotten id, or whose changes were undone.
    target: str = ""  # Where the category went.
    question: str = FIRST
    example: str = ""
    text: str = ""
    labels: tuple[str, ...] = ()
    former_labels: tuple[str, ...] = ()


class History(Struct):
    changes: list[Change]
    total: int


class Labeller(Struct):
    """Counts the labels that are stored, and the replaced ones that the log still has."""

    by: str
    source: Source
    labels: int
    overruled: int  # Someone else gave those examples other labels.


class ImportSummary(Struct):
    """An import, and what undoing it would do now."""

    id: str
    name: str
    at: int  # In ms since 1970.
    taught: int  # The examples that it added, changed or pushed out.
    to_remove: int
    to_restore: int
    changed_since: int  # These are left alone.
    finished: bool  # If not, it is under way or was cut short: importing the file again ends it.


def select(
    changes: tuple[str, ...] = (),
    by: str | None = None,
    source: str | None = None,
    since: str | None = None,
    question: str | None = None,
) -> Selection:
    """`since` is a date, a time as in ISO 8601 or in ms since 1970, or a span such as `2h`.

    >>> select(by="support", since="1970-01-01T00:01Z").since
    60000
    """
    kind = None if source is None else read_origin("", source, ("by", "source")).source
    selection = Selection(changes, by and by.strip(), kind, 0 if since is None else _ms(since))
    if changes and selection != Selection(changes):
        raise InputError("name either changes, or a person, a source and a time", "bad_request")
    return replace(selection, question=question)


def history(
    model: Model, selection: Selection, id: str = "", offset: int = 0, limit: int | None = None
) -> History:
    """The changes of all examples, or of the one with this id. The latest come first."""
    shown = slice(offset, None if limit is None else offset + limit)
    models = model.selected(selection)
    if id:
        changes = merge(*(_of_example(own, id) for own in models), key=lambda each: -each.at)
        fitting = [each for each in changes if selection.fits(each.by, each.source, each.at)]
        return History(fitting[shown], len(fitting))
    logged = (zip(_records(own, selection), repeat(own)) for own in models)
    found = list(merge(*logged, key=lambda pair: -pair[0].at))
    return History([_change(own, record) for record, own in found[shown]], len(found))


def _records(model: Model, selection: Selection) -> list[ChangeRecord]:
    """Every question logs every import. A further one shows only those that changed it."""
    return [
        each
        for each in reversed(model.changes.by_token.values())
        if each.kind != "request"
        and (each.is_in(selection) or (selection.by in each.authors and each.at >= selection.since))
        and (each.touched or each.kind != "import" or model.question == FIRST)
    ]


def labellers(model: Model) -> Steps[list[Labeller]]:
    """Those with the most labels first."""
    author, models = attrgetter("origin.by", "origin.source"), model.by_question.values()
    examples = [example for own in models for example in own.examples.values()]
    given, overruled = Counter[tuple[str, Source]](), Counter[tuple[str, Source]]()
    for start in range(0, len(examples), _STEP):
        yield start, len(examples)
        given.update(map(author, examples[start : start + _STEP]))
    records = [(own, record) for own in models for record in own.changes.by_token.values()]
    for part in full_batches(records, _STEP):
        yield len(examples), len(examples)
        for own, record, old in ((*e, old) for e in part for old in e[1].before.values() if old):
            new = own.changes.after(record, old.id, own.examples.get(old.id))
            if new is None or new.origin != old.origin:
                given[who := author(old)] += 1
                if new and new.labels != old.labels and who != author(new):
                    overruled[who] += new.text == old.text and {*new.labels} != {*old.labels}
    return [Labeller(*who, count, overruled[who]) for who, count in given.most_common()]


def previewing_undo(model: Model, selection: Selection) -> Steps[UndoSummary]:
    """What `undoing` would do now. Raises InputError if a change cannot be undone."""
    _check(model, selection)
    return (yield from model.planning_undo(selection))[0]


def undoing(pipeline: Pipeline, selection: Selection, origin: Origin) -> Steps[UndoSummary]:
    """Take changes back, and return what that did. `origin` is who does it."""
    pipeline.replica.catch_up()
    _check(pipeline.model, selection)
    return (yield from pipeline.undoing(selection, origin))


def listing_imports(model: Model) -> Steps[list[ImportSummary]]:
    """Those that can be undone, the latest first."""
    found = []
    for each in reversed(model.changes.imports):
        if records := model.changes_named(selection := Selection((each.id,))):
            undo, _ = yield from model.planning_undo(selection)
            found.append(_import_summary(records, undo))
    return found


def undoing_import(pipeline: Pipeline, id: str, origin: Origin) -> Steps[ImportSummary]:
    """Undo an import, and return what that did."""
    pipeline.replica.catch_up()
    records = pipeline.model.changes_named(Selection((id,)))
    if not records or records[0].kind != "import":
        raise InputError(
            f"there is no import {id!r} to undo: it is too old, or has been undone", "no_import"
        )
    return _import_summary(records, (yield from pipeline.undoing(Selection((id,)), origin)))


def _import_summary(records: Sequence[ChangeRecord], undo: UndoSummary) -> ImportSummary:
    record, taught = records[0], sum(each.touched for each in records)
    counts = taught, undo.to_remove, undo.to_restore, undo.changed_since
    return ImportSummary(record.id, record.name, record.at, *counts, record.is_finished)


def _check(model: Model, selection: Selection) -> None:
    # A blank name, as from an unset variable, would select every label that has no author.
    if selection.by == "" or replace(selection, until=None, question=None) == Selection():
        raise InputError("say what to undo: changes, a person, a source or a time", "undo_what")
    for token in selection.changes:
        change = next(iter(model.changes_named(replace(selection, changes=(token,)))), None)
        if change is None or change.kind == "request":
            cause = "it has been undone, is too old, or its examples are gone"
            raise InputError(f"there is no change {token!r} to undo: {cause}", "no_change")
        if change.is_final:
            raise InputError(f"change {token!r} is final: that {change.kind} stays", "final")


def _ms(when: str) -> int:
    when = when.strip()
    if span := re.fullmatch(r"(\d{1,6}) ?([smhdw])", when):
        return max(1, now() - int(span[1]) * _UNIT_MS[span[2]])
    if re.fullmatch(r"\d{13}", when):
        return int(when)
    with suppress(ValueError, OverflowError):  # Without a zone, it is this machine's local time.
        return max(1, round(datetime.fromisoformat(when).timestamp() * 1000))
    examples = "2026-03-01, 2026-03-01T14:30, 30m, 2h or 7d"
    raise InputError(f"{when!r} is not a time such as {examples}", "bad_time", when=when)


def _of_example(model: Model, id: str) -> list[Change]:
    log, found = model.changes, list[Change]()
    forgets = [e for e in log.by_token.values() if e.kind == "forget" and e.name == id]
    versions = log.versions(id, model.examples.get(id))
    for (_, old), (record, new) in pairwise([(None, None), *versions]):
        if new is None:
            continue
        origin = new.origin
        entry = Change("", "label", origin.at, origin.by, origin.source, origin.via)
        entry.question = model.question
        if record:
            entry = _change(model, record)
            if origin.token == record.id:  # The rows of an import may name their own authors.
                entry.at, entry.by, entry.source = origin.at, origin.by, origin.source
        found.append(_with_example(entry, old, new))
    return [*reversed(found), *(_change(model, each) for each in reversed(forgets))]


def _change(model: Model, record: ChangeRecord) -> Change:
    facts = record.id, record.kind, record.at, record.by, record.source, record.via
    target = record.curation.target if record.curation else ""
    change = Change(
        *facts, record.touched, not record.is_final, record.name, target, model.question
    )
    for id, old in record.before.items() if record.kind == "label" else ():
        if new := model.changes.after(record, id, model.examples.get(id)):
            return _with_example(change, old, new)
    return change


def _with_example(change: Change, old: Learn | None, new: Learn) -> Change:
    change.example, change.text = new.id, f"{new.title} {new.text}".strip()[:_TEXT_CHARS]
    change.labels, change.former_labels = new.labels, old.labels if old else ()
    return change
