"""Where a message keeps its fields, and how to reach them by dotted paths."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from knnstream.errors import SettingsError
from knnstream.results import Result

FieldPath = Annotated[str, Meta(min_length=1)]

_encode = msgspec.json.Encoder().encode
_PATTERN = re.compile(r"\*|^\$\.|\[\d*\]")


class FieldNames(Struct, frozen=True, forbid_unknown_fields=True):
    """The key or dotted path under which a message keeps each of its fields."""

    id: FieldPath = "id"
    title: FieldPath = "title"
    text: FieldPath = "text"
    label: FieldPath = "label"
    labels: FieldPath = "labels"
    forget: FieldPath = "forget"

    def __post_init__(self) -> None:
        for path in msgspec.structs.astuple(self):
            _check_path(path)


def check_copied(paths: Iterable[str]) -> None:
    """Refuse the paths that cannot be copied from a message into its result."""
    for path in paths:
        _check_path(path)
        if path.partition(".")[0] in Result.__struct_fields__:
            raise SettingsError(f"cannot copy {path!r}: results have a field of that name")


def _check_path(path: str) -> None:
    if _PATTERN.search(path):
        raise SettingsError(
            f"{path!r} is a pattern or an index: name each field, as in customer.tier"
        )


def find(record: Mapping[str, Any], path: str) -> Any:
    """Return the value at a dotted path, or None. A key that itself holds dots comes first.

    >>> find({"ticket": {"body": "hello"}}, "ticket.body")
    'hello'
    """
    if path in record:
        return record[path]
    first, dot, rest = path.partition(".")
    inner = record.get(first)
    return find(inner, rest) if dot and isinstance(inner, dict) else None


def pick(record: Mapping[str, Any], paths: tuple[str, ...]) -> dict[str, Any]:
    """Return the part of `record` that lies at `paths`, nested as it was.

    >>> pick({"user": {"tier": 2, "phone": "555"}}, ("user.tier", "absent"))
    {'user': {'tier': 2}}
    """
    picked = {path: record[path] for path in paths if path in record}
    for first in dict.fromkeys(path.partition(".")[0] for path in paths if "." in path):
        if first not in picked and isinstance(inner := record.get(first), dict):
            below = tuple(path[len(first) + 1 :] for path in paths if path.startswith(first + "."))
            if found := pick(inner, below):
                picked[first] = found
    return picked


def encode_result(result: Result, copied: Mapping[str, Any] | None = None) -> bytes:
    """Return the result's JSON, followed by the fields copied from its message."""
    if not copied:
        return _encode(result)
    return b"%s,%s" % (_encode(result)[:-1], _encode(copied)[1:])
