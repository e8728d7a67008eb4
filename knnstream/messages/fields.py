"""Where a message keeps its fields, and which of them its result repeats."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from knnstream.errors import SettingsError
from knnstream.messages.paths import listed
from knnstream.results import Result

FieldPath = Annotated[str, Meta(min_length=1)]
FieldPaths = FieldPath | Annotated[tuple[FieldPath, ...], Meta(min_length=1)]

_encode = msgspec.json.Encoder().encode
_PATTERN = re.compile(r"(?<!\[)\*|\*(?!\])|^\$\.")
_INDEX = re.compile(r"\[(-?\d*|\*)\]")


class FieldNames(Struct, frozen=True, forbid_unknown_fields=True):
    """The key or path under which a message keeps each field. Several make the lines of a text."""

    id: FieldPath = "id"
    title: FieldPaths = "title"
    text: FieldPaths = "text"
    label: FieldPath = "label"
    labels: FieldPath = "labels"
    forget: FieldPath = "forget"
    labelled_by: FieldPath = "labelled_by"
    label_source: FieldPath = "label_source"

    def __post_init__(self) -> None:
        for path in self.paths:
            _check_path(path)

    @property
    def paths(self) -> list[str]:
        return [path for paths in msgspec.structs.astuple(self) for path in listed(paths)]


def check_copied(paths: Iterable[str]) -> None:
    """Refuse the paths that cannot be copied from a message into its result."""
    for path in paths:
        _check_path(path)
        if _INDEX.search(path):
            raise SettingsError(
                f"cannot copy {path!r}: name each field without an index, "
                "as in items.sku for that of every item"
            )
        if path.partition(".")[0] in Result.__struct_fields__:
            raise SettingsError(f"cannot copy {path!r}: results have a field of that name")


def _check_path(path: str) -> None:
    if _PATTERN.search(path):
        raise SettingsError(f"{path!r} is a pattern: name each field, as in customer.tier")


def pick(record: Mapping[str, Any], paths: tuple[str, ...]) -> dict[str, Any]:
    """Return the part of `record` that lies at `paths`, nested as it was.

    >>> pick({"user": {"tier": 2, "phone": "555"}}, ("user.tier", "absent"))
    {'user': {'tier': 2}}
    """
    picked = {path: record[path] for path in paths if path in record}
    for first in dict.fromkeys(path.partition(".")[0] for path in paths if "." in path):
        if first not in picked and isinstance(inner := record.get(first), dict | list):
            below = tuple(path[len(first) + 1 :] for path in paths if path.startswith(first + "."))
            if isinstance(inner, list):
                picked[first] = [pick(item, below) for item in inner if isinstance(item, dict)]
            elif found := pick(inner, below):
                picked[first] = found
    return picked


def encode_result(result: Result | msgspec.Raw, copied: Mapping[str, Any] | None = None) -> bytes:
    """Return the result's JSON, followed by the fields copied from its message."""
    if not copied:
        return _encode(result)
    return b"%s,%s" % (_encode(result)[:-1], _encode(copied)[1:])
