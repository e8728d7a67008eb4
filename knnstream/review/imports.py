"""The history's imports: list them, and undo one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.events import Origin, Selection
from knnstream.pipeline import Pipeline
from knnstream.results import UndoSummary
from knnstream.state.steps import Steps, finish

if TYPE_CHECKING:
    from knnstream.model.model import Model
    from knnstream.model.records import ChangeRecord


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


def list_imports(model: Model) -> list[ImportSummary]:
    """Those that can be undone, the latest first."""
    return [
        _summary(each, finish(model.planning_undo(Selection((each.id,))))[0])
        for each in reversed(model.changes.imports)
    ]


def undoing(pipeline: Pipeline, id: str, origin: Origin) -> Steps[ImportSummary]:
    """Undo an import, and return what that did."""
    pipeline.replica.catch_up()
    record = pipeline.model.changes.by_token.get(id)
    if record is None or record.kind != "import":
        raise InputError(
            f"there is no import {id!r} to undo: it is too old, or has been undone", "no_import"
        )
    return _summary(record, (yield from pipeline.undoing(id, origin)))


def _summary(record: ChangeRecord, undo: UndoSummary) -> ImportSummary:
    counts = record.touched, undo.to_remove, undo.to_restore, undo.changed_since
    return ImportSummary(record.id, record.name, record.at, *counts, record.is_finished)
