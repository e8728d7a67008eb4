"""Recognise a labelling tool's export by its columns, named plainly, and read their values."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from knnstream.errors import InputError

# What Label Studio adds to a task's data, and what `tag -o` does.
_BOOKKEEPING = re.compile(
    r"id|annotator|annotationid|(cre|upd)atedat|leadtime|agreement|history|result\d*"
    r"(labels?|confidence|status|reason|candidates|cluster|rule|error|terms|neighbors)?|"
)
_DOCCANO_JOINT = re.compile(r"(?<=\S)#(?=[^#\s])")
_KINDS = ("choices", "taxonomy")
_AS_JSON = re.compile(r'\[?\s*\{\s*"(choices|taxonomy)"')


def is_label_studio(names: Collection[str]) -> bool:
    """Whether these are the columns of its CSV or JSON-MIN, which have a row an annotation."""
    return "annotationid" in names and "annotator" in names


def is_bookkeeping(name: str) -> bool:
    """Any other column of Label Studio's could hold the labels, as each project names it."""
    return bool(_BOOKKEEPING.fullmatch(name))


def is_doccano(names: Collection[str]) -> bool:
    """Its older versions call the text `data`, and newer ones add `Comments`."""
    return {*names} == {"id", "data", "label"} or {*names} >= {"id", "text", "label", "comments"}


def has_intents(names: Collection[str]) -> bool:
    """doccano keeps them in `cats`, with or without their slots in `entities`."""
    is_bare = {*names} <= {"id", "text", "cats", "comments"}
    return "cats" in names and (is_bare or "entities" in names)


def split_doccano_labels(cell: str) -> list[str]:
    """Its CSV joins a row's labels with #. It sorts them, so a number that comes last is a name's.

    >>> [split_doccano_labels(cell) for cell in ("C##Java", "物流#投诉", "C# basics", "shop#1")]
    [['C#', 'Java'], ['物流', '投诉'], ['C# basics'], ['shop#1']]
    """
    labels = _DOCCANO_JOINT.split(cell)
    return [cell] if labels[-1].isdigit() and labels != sorted(labels) else labels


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
