"""Who gave a label and when, as messages and exports say it."""

import time
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from knnstream.events import Door, Labels, Learn, Origin, Source, labels_by_question, with_labels
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.values import Number, as_written

# The columns that an export has for an example's origin.
COLUMNS = "labelled_by", "label_source", "labelled_at", "label_check"

_MAX_NAME_CHARS = 200
_SOURCES: dict[str, Source] = {"": "person", "person": "person", "machine": "machine"}
_UNKNOWN = Origin()
_EPOCH, _MS = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)


def now() -> int:
    """In ms since 1970."""
    return time.time_ns() // 1_000_000


def read_origin(by: Any, source: Any, names: tuple[str, ...] = COLUMNS) -> Origin:
    """From the values of two fields, whose `names` are for errors. Raises BadMessage."""
    if by is None and source is None:
        return _UNKNOWN
    name = as_written(by) if isinstance(by, Number) else by or ""
    if not isinstance(name, str) or len(name) > _MAX_NAME_CHARS:
        problem = f"{names[0]!r} must be a name of up to {_MAX_NAME_CHARS} characters"
        raise BadMessage("bad_field", problem, field=names[0])
    if (kind := _SOURCES.get("" if source is None else str(source).strip().lower())) is None:
        raise BadMessage("bad_field", f"{names[1]!r} must be person or machine", field=names[1])
    return Origin(by=name.strip().encode(errors="replace").decode(), source=kind)


def sign(messages: Iterable[Message], via: Door, by: str = "") -> None:
    """Note the door that these came through. `by` takes the place of any author that they name."""
    for message in messages:
        if event := message.teaching:
            origin = replace(event.origin, by=by or event.origin.by, via=via)
            message.teaching = replace(event, origin=origin)


def origin_cells(example: Learn) -> dict[str, str]:
    origin = example.origin
    at = (_EPOCH + origin.at * _MS).isoformat(timespec="milliseconds") if origin.at else ""
    checksums = " ".join(_checksum(*each) for each in labels_by_question(example).items())
    cells = origin.by, origin.source, at.replace("+00:00", "Z"), checksums
    return dict(zip(COLUMNS, cells, strict=True))


def as_exported(example: Learn, cells: Mapping[str, Any]) -> tuple[Learn, Learn | None]:
    """A row of an export is an old decision, unless a label has been edited in the file.

    For an edited row, also return the old decision that its other labels still are.
    """
    at, checksums = 0, str(cells.get("label_check") or "")
    with suppress(ValueError):  # Another program's column of this name may hold anything.
        moment = datetime.fromisoformat(str(cells.get("labelled_at")))
        at = min(now(), max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MS))
    if not (at or checksums):
        return example, None
    old = replace(example, origin=replace(example.origin, at=at, is_delayed=True), sent_at=at or 1)
    given = labels_by_question(example)
    kept = {name: own for name, own in given.items() if _checksum(name, own) in checksums}
    if kept == given or not checksums:
        return old, None
    return replace(old, origin=_UNKNOWN), with_labels(old, kept)


def _checksum(question: str, labels: Labels) -> str:
    """It begins with a letter, or a spreadsheet might take it for a number."""
    return "k" + format(zlib.crc32((question + "\n".join(sorted(labels))).encode()), "08x")
