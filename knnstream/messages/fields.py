"""Where a message keeps its fields, and which of them its result repeats.

A field's path is such as `ticket.body`, `posts[0].body`, `posts[-1].body` or `posts[*].body`.
`turns[role=user].text` goes through only those items whose `role` is `user`.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from knnstream.errors import SettingsError
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.values import NULL_VALUES, cell_text
from knnstream.results import Result
from knnstream.side_fields import BETWEEN_VALUES, with_fields

Paths = str | tuple[str, ...]

_STEP = re.compile(r"(\[(?:-?\d{1,9}|\*|[^][=]+=[^][]+)?\]|\[?[^.\[]*)\.?")
_INDEX_STEP = re.compile(r"\[?(-?\d{1,9})\]?")
EVERY_ITEM = ("[*]", "[]")

FieldPath = Annotated[str, Meta(min_length=1)]
FieldPaths = FieldPath | Annotated[tuple[FieldPath, ...], Meta(min_length=1)]

_encode = msgspec.json.Encoder().encode
_WILDCARD = re.compile(r"(?<!\[)\*|\*(?!\])|^\$\.")
_ANY_INDEX = re.compile(r"\[(-?\d*|\*|.+=.+)\]")


class Several(list[Any]):
    """The values that several paths lead to, or one path through every item of an array."""


def listed(paths: Paths) -> tuple[str, ...]:
    return (paths,) if isinstance(paths, str) else paths


def steps(path: str) -> list[str]:
    """The keys and indexes of a path.

    >>> steps("ticket.posts[0].body")
    ['ticket', 'posts', '[0]', 'body']
    """
    step, rest = _first_step(path)
    return [step, *steps(rest)] if rest else [step]


def index_of(step: str) -> int | None:
    return int(index[1]) if (index := _INDEX_STEP.fullmatch(step)) else None


def condition_of(step: str) -> tuple[str, str] | None:
    """The path and the value of a step such as `[role=user]`. Either may be in quotes."""
    path, equals, value = step[1:-1].partition("=")
    return (path.strip(" '\""), value.strip(" ='\"")) if equals and step[0] == "[" else None


def find(node: Any, path: Paths) -> Any:
    """Return the value at a path, or None. A key that itself holds dots or brackets comes first.

    >>> ticket = {"subject": "late", "posts": [{"body": "hello"}, {"body": "again"}]}
    >>> find(ticket, "posts[-1].body"), find(ticket, ("subject", "posts[*].body"))
    ('again', ['late', 'hello', 'again'])
    """
    if not isinstance(path, str):
        return _gather(find(node, each) for each in path)
    step, rest = _first_step(path)
    if isinstance(node, dict):
        if path in node or not rest:
            return node.get(path)
        return find(node.get(step), rest)
    if not isinstance(node, list):
        return None
    if step in EVERY_ITEM:
        return _gather(find(item, rest) if rest else item for item in node)
    if condition := condition_of(step):
        key, wanted = condition[0], condition[1].casefold()
        chosen = [item for item in node if cell_text(find(item, key)).casefold() == wanted]
        return find(chosen, rest or "[*]")
    if (index := index_of(step)) is None:  # A name stands for that field of every item.
        return _gather(find(item, path) for item in node)
    item = node[index] if -len(node) <= index < len(node) else None
    return find(item, rest) if rest else item


def starts_in(record: Mapping[str, Any], paths: Iterable[str]) -> bool:
    """Whether the record has the key that one of the paths begins with, even if it is null."""
    return any(path in record or _first_step(path)[0] in record for path in paths)


@lru_cache(maxsize=1024)
def _first_step(path: str) -> tuple[str, str]:
    step = _STEP.match(path)
    assert step  # The pattern matches the start of any string.
    return step[1], path[step.end() :]


def _gather(values: Iterable[Any]) -> Several | None:
    found = Several()
    for value in values:
        if isinstance(value, Several):
            found += value
        elif value is not None:
            found.append(value)
    return found or None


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
        if _ANY_INDEX.search(path):
            raise SettingsError(
                f"cannot copy {path!r}: name each field without an index, "
                "as in items.sku for that of every item"
            )
        if path.partition(".")[0] in Result.__struct_fields__:
            raise SettingsError(f"cannot copy {path!r}: results have a field of that name")


def _check_path(path: str) -> None:
    if _WILDCARD.search(path):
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


def with_side_fields(title: str, record: Mapping[str, Any], paths: Iterable[str]) -> str:
    """The title, with the record's values at these paths in front. A null is left out."""
    fields = {}
    for path in paths:
        value = find(record, path)
        texts = map(cell_text, value if isinstance(value, list | tuple) else [value])
        fields[path] = BETWEEN_VALUES.join(x for x in texts if x and x not in NULL_VALUES)
    return with_fields(title, fields)


def encode_result(result: Result | msgspec.Raw, copied: Mapping[str, Any] | None = None) -> bytes:
    """Return the result's JSON, followed by the fields copied from its message."""
    if not copied:
        return _encode(result)
    return b"%s,%s" % (_encode(result)[:-1], _encode(copied)[1:])


def encode_output(
    result: Result | msgspec.Raw, message: Message, result_field: str | None
) -> bytes:
    """Return the JSON to write. With a `result_field`, it is the message plus that field.

    Raises BadMessage if the message has a value there, which the result would hide.
    """
    if result_field is None:
        return encode_result(result, message.copied)
    record = message.record or {}
    if record.get(result_field) not in (None, ""):
        raise BadMessage(
            "result_refused",
            f"the message has a field {result_field!r} already: "
            "give messages.result_field a name that no message uses",
        )
    return _encode({**record, result_field: result})


def check_result_field(name: str, fields: FieldNames) -> None:
    """Refuse a name under which the result cannot be added to a message."""
    if "." in name:
        raise SettingsError(f"result_field {name!r} is a path: give a name without dots")
    if name in {steps(path)[0] for path in fields.paths}:
        raise SettingsError(
            f"result_field {name!r} is a field that is read from messages: choose another name"
        )
