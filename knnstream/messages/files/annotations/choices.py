"""The labels in the value of a Label Studio `Choices` or `Taxonomy` control."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from knnstream.errors import InputError

_KINDS = ("choices", "taxonomy")
_AS_JSON = re.compile(r'\[?\s*\{\s*"(choices|taxonomy)"')


def chosen_labels(value: Any, separator: str) -> list[Any] | None:
    """None if this is no such value. In a table's cell it is written as JSON.

    >>> chosen_labels('[{"taxonomy": [["售后", "退款"], ["物流"]]}]', "/")
    ['售后/退款', '物流']
    """
    if isinstance(value, str):
        if not _AS_JSON.match(value):
            return None
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value)
    answers = value if isinstance(value, list) else [value]
    if not answers or not all(map(is_choice, answers)):
        return None
    chosen = [each for answer in answers for kind in _KINDS for each in answer.get(kind, ())]
    return [_joined(each, separator) if isinstance(each, list) else each for each in chosen]


def is_choice(value: Any) -> bool:
    """Whether this is a choice for a whole text. One with a `start` is for a span of it."""
    if not isinstance(value, dict) or "start" in value:
        return False
    kinds = [value[kind] for kind in _KINDS if kind in value]
    return bool(kinds) and all(isinstance(each, list) for each in kinds)


def _joined(levels: list[Any], separator: str) -> str:
    for level in map(str, levels):
        if separator in level:
            raise InputError(
                f"{level[:60]!r} holds {separator!r}, which separates levels: "
                "set model.separator to something else"
            )
    return separator.join(map(str, levels))
