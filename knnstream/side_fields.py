"""The fields beside a text that `model.fields` names, such as a channel or a product.

They are kept in front of the title, as in `[channel: email] Late parcel`. So whatever stores,
compares, shows or erases a title does the same for them, and only what reads words takes them off.
"""

from collections.abc import Mapping

BETWEEN_VALUES = " | "  # Of a field that has several.
_END = "]\u2063 "  # The invisible separator tells a field from a title that only looks like one.
_MAX_VALUE_CHARS = 200


def with_fields(title: str, fields: Mapping[str, str]) -> str:
    """The title with just these fields, so a sender cannot smuggle others in through a title.

    >>> title = with_fields("Late parcel", {"tier": "gold", "channel": "email"})
    >>> own_title(title), fields_in(title)
    ('Late parcel', {'channel': 'email', 'tier': 'gold'})
    """
    values = {name: _one_line(fields[name]) for name in sorted(fields)}
    return "".join(f"[{name}: {x}{_END}" for name, x in values.items() if x) + own_title(title)


def own_title(title: str) -> str:
    return title.rpartition(_END)[2]


def fields_in(title: str) -> dict[str, str]:
    parts = (part[1:].partition(": ") for part in title.split(_END)[:-1])
    return {name: value for name, _, value in parts}


def values_of(field: str) -> list[str]:
    """A field's values as they are compared. A data frame writes 7 as 7.0.

    >>> values_of("Gold | 7.0")
    ['gold', '7']
    """
    return [x.casefold().removesuffix(".0") for x in _one_line(field).split(BETWEEN_VALUES) if x]


def _one_line(value: str) -> str:
    return " ".join(value[:_MAX_VALUE_CHARS].replace(_END[1], "").split())
