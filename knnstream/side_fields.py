"""The fields beside a text that `model.fields` names, such as a channel or a product.

They are kept in front of the title, as in `[channel: email] Late parcel`. So whatever stores,
compares, shows or erases a title does the same for them, and only what reads words takes them off.
"""

from collections import Counter
from collections.abc import Mapping

# The labels of the examples with a field's name and value. The value "" stands for any.
FieldCounts = dict[tuple[str, str], Counter[str]]

BETWEEN_VALUES = " | "  # Of a field that has several.
_END = "]\u2063 "  # The invisible separator tells a field from a title that only looks like one.
_MAX_VALUE_CHARS = 200


def with_fields(title: str, fields: Mapping[str, str]) -> str:
    """The title with just these fields, so a sender cannot smuggle others in through a title."""
    lines = {x: " ".join(fields[x][:_MAX_VALUE_CHARS].replace(_END[1], "").split()) for x in fields}
    return "".join(f"[{x}: {lines[x]}{_END}" for x in sorted(lines) if lines[x]) + own_title(title)


def own_title(title: str) -> str:
    return title.rpartition(_END)[2]


def fields_in(title: str) -> dict[str, str]:
    return dict(part[1:].partition(": ")[::2] for part in title.split(_END)[:-1])


def values_in(title: str) -> list[tuple[str, str]]:
    """Each field's name with each of its values, as they are compared. Tables write 7 as 7.0."""
    fields = ((name, x.casefold().split(BETWEEN_VALUES)) for name, x in fields_in(title).items())
    return sorted({(name, x.removesuffix(".0") or x) for name, each in fields for x in each if x})
