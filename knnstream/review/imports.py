"""List the latest imports, and undo one."""

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.model.model import Model
from knnstream.review.steps import Steps
from knnstream.state.replica import Replica


class ImportSummary(Struct):
    """What undoing an import would do now."""

    id: str
    name: str
    at: int  # in ms since 1970
    taught: int  # examples that it added or changed
    to_remove: int
    to_restore: int
    changed_since: int  # These are left alone.


def list_imports(model: Model) -> list[ImportSummary]:
    """The latest first."""
    return []


def undoing(replica: Replica, id: str) -> Steps[ImportSummary]:
    yield 0, 0
    raise InputError(f"there is no import {id!r} to undo")
