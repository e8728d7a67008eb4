"""Recognise a labelling tool's flat export by its columns, whose names are given plain."""

import re
from collections.abc import Collection

# What Label Studio adds to a task's data, and what `tag -o` does.
_BOOKKEEPING = re.compile(
    r"id|annotator|annotationid|(cre|upd)atedat|leadtime|agreement|history|result\d*"
    r"(labels?|confidence|status|reason|candidates|cluster|rule|error|terms|neighbors)?|"
)
_DOCCANO_JOINT = re.compile(r"(?<=\S)#(?=[^#\s])")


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
