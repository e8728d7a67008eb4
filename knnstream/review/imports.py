"""List the latest imports, and undo one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.events import UndoImport
from knnstream.state.replica import Replica
from knnstream.state.steps import Steps

if TYPE_CHECKING:
    from knnstream.model.model import Model
    from knnstream.model.records import ImportRecord

_STEP = 50  # Examples.


class ImportSummary(Struct):
    """An import, and what undoing it would do now."""

    id: str
    name: str
    at: int  # In ms since 1970.
    taught: int  # The examples that it added, changed or pushed out.
    to_remove: int
    to_restore: int
    changed_since: int  # These are left alone.


def list_imports(model: Model) -> list[ImportSummary]:
    """Those that can be undone, the latest first."""
    return [_summary(model, each) for each in reversed(model.import_log.imports.values())]


def undoing(replica: Replica, id: str, step: int = _STEP) -> Steps[ImportSummary]:
    """Undo an import, and return what that did. If it is cut short, it can be taken up again."""
    replica.catch_up()
    if (record := replica.model.import_log.imports.get(id)) is None:
        raise InputError(
            f"there is no import {id!r} to undo: it is too old, or has been undone", "no_import"
        )
    summary, before = _summary(replica.model, record), record.before
    # Removals come first: they make room under `max_examples`.
    ids = [id for id, kept in before.items() if not kept]
    ids += [id for id, kept in before.items() if kept]
    for start in range(0, max(len(ids), 1), step):
        yield start, len(ids)
        replica.append([UndoImport(record.id, tuple(ids[start : start + step]))])
    return summary


def _summary(model: Model, record: ImportRecord) -> ImportSummary:
    later = (each.before.keys() for each in model.import_log.later_than(record))
    superseded = set[str]().union(*(ids & record.before.keys() for ids in later))
    restored = sum(each.id not in superseded for each in record.before.values() if each)
    removed = len(record.before) - len(superseded) - restored
    left = record.touched - removed - restored
    return ImportSummary(record.id, record.name, record.at, record.touched, removed, restored, left)
