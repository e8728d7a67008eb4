"""Paths into a record: `ticket.body`, `posts[0].body`, `posts[-1].body` and `posts[*].body`."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

Paths = str | tuple[str, ...]

_STEP = re.compile(r"(\[(?:-?\d{1,9}|\*)?\]|\[?[^.\[]*)\.?")
_INDEX = re.compile(r"\[?(-?\d{1,9})\]?")
EVERY_ITEM = ("[*]", "[]")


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
    return int(index[1]) if (index := _INDEX.fullmatch(step)) else None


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
