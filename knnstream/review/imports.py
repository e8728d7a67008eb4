"""List the latest imports, and undo one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.pipeline import Pipeline
from knnstream.state.steps import Steps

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
    return [_summary(model, each) for each in reversed(model.changes.imports)]


def undoing(pipeline: Pipeline, id: str) -> Steps[ImportSummary]:
    """Undo an import, and return what that did."""
    pipeline.replica.catch_up()
    record = pipeline.model.changes.by_token.get(id)
    if record is None or record.kind != "import":
        raise InputError(
            f"there is no import {id!r} to undo: it is too old, or has been undone", "no_import"
        )
    summary = _summary(pipeline.model, record)
    yield from pipeline.undoing(id)
    return summary


def _summary(model: Model, record: ChangeRecord) -> ImportSummary:
    own = {id: kept for id, kept in record.before.items() if model.changes.is_latest(record, id)}
    removed = sum(kept is None for kept in own.values())
    restored = sum(kept not in (None, model.examples.get(id)) for id, kept in own.items())
    counts = record.touched, removed, restored, record.touched - len(own)
    return ImportSummary(record.id, record.name, record.at, *counts, record.is_finished)
