"""Recognise a labelling tool's flat export by its columns, and know where it keeps its fields."""

import re
from collections.abc import Sequence

# What Label Studio adds to a task's data, and what `tag -o` does.
_NOT_A_LABEL = re.compile(
    r"id|text|title|annotator|annotation_id|(cre|upd)ated_at|lead_time|agreement|history"
    r"|result\d*(_.*)?"
)
_DOCCANO_JOINT = re.compile(r"(?<=\S)#(?=[^#\s])")


def is_label_studio(names: Sequence[str]) -> bool:
    """Whether these are the columns of its CSV or JSON-MIN, which have a row an annotation."""
    return "annotation_id" in names and "annotator" in names


def is_doccano(names: Sequence[str]) -> bool:
    """Its older versions call the text `data`, and newer ones add `Comments`."""
    is_older = "data" in names and "text" not in names
    return "id" in names and "label" in names and (is_older or "Comments" in names)


def answer_columns(names: Sequence[str], text_names: Sequence[str]) -> list[str]:
    """The columns in which Label Studio may have put the labels. A project names them itself."""
    if names.index("annotator") < names.index("annotation_id") and "id" in names:
        names = names[names.index("id") :]  # JSON-MIN gives a task's data first. CSV is sorted.
    return [name for name in names if name not in text_names and not _NOT_A_LABEL.fullmatch(name)]


def split_doccano_labels(cell: str) -> list[str]:
    """Its CSV sorts a row's labels and joins them with #.

    >>> split_doccano_labels("C##Java"), split_doccano_labels("C# basics")
    (['C#', 'Java'], ['C# basics'])
    """
    return _DOCCANO_JOINT.split(cell)
