"""Find the labels in the value of a label field, be it from Kafka, a file or the library.

Labels often reach us through a table, which has turned a list or a missing value into a string.
Such a string is read as what it was. The strings inside a list are taken as they are.
"""

import ast
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from knnstream.errors import InputError
from knnstream.messages.numerals import Number, as_written, spell_number

# What spreadsheets and databases write in a cell that has no value.
NULL_MARKS = frozenset(
    r"\N NULL #N/A #NA #NULL! #REF! #VALUE! #NAME? #DIV/0! #NUM! #SPILL! #CALC! #ERROR!".split()  # noqa: SIM905
)
# And what programs do. Not "N/A", which people also use as a category.
NULL_VALUES = NULL_MARKS | {"null", "(null)", "NaN", "nan", "NaT", "<NA>", "<null>"}

_BRACKETED = re.compile(
    r"(?:ARRAY)?\[(.*)\]|\{(.*)\}|\((\s*['\"].*)\)|(?:c|set|array|List|WrappedArray)\((.*)\)",
    re.DOTALL,
)
_CHOICES = re.compile(r"""\{\s*['"]choices['"]\s*:\s*(\[.*\])\s*\}""", re.DOTALL)
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?""")
_ITEMS = re.compile(rf"\s*+(?:(?:{_ITEM.pattern})(?:\s*+,\s*+|\s++|\Z))*+")
_STRUCTURE = re.compile(r"""^\s*['"“‘\[{]|[,，]|[(:=]\s*['"]""")
# Labels of parts of a text, as printed: [[0, 5, "PER"]], or objects with a start.
_SPANS = re.compile(r"""\[\s*([\[(]\d+,\s*\d+,|\{[^{}]*['"]start(_offset)?['"])""")
_LIST_MARK = re.compile("[|;,；，]")
_CHOICE_KINDS = ("choices", "taxonomy")
_CHOICES_AS_JSON = re.compile(r'\[?\s*\{\s*"(choices|taxonomy)"')


def read_labels(
    value: object,
    *,
    plural: bool = False,
    delimiters: Sequence[str] = (),
    nulls: Collection[str] = NULL_VALUES,
) -> list[str]:
    """The labels in a value, not yet cleaned. A `plural` field is one that is meant for a list.

    >>> [read_labels(each) for each in ("退款", 7.0, "['物流' '投诉']", "#N/A", ["#N/A"])]
    [['退款'], ['7'], ['物流', '投诉'], [], ['#N/A']]
    """
    if _SPANS.match(value if isinstance(value, str) else repr(value)):
        raise InputError(
            "these are spans, which mark parts of a text: give labels for the whole text", "spans"
        )
    if isinstance(value, str):
        return _from_string(value, plural, delimiters, nulls)
    if isinstance(value, dict) and list(value) == ["choices"]:  # as Label Studio exports them
        value = value["choices"]
    return _from_list(value if isinstance(value, list | tuple) else [value])


def is_plain(label: str) -> bool:
    """Whether this label can be written as a string and read back. Any other needs a list."""
    return label not in NULL_VALUES and not _BRACKETED.fullmatch(label)


def several_or_one(value: str, mark: str) -> InputError:
    return InputError(
        f"{value[:60]!r} may be one label or several: write a list, or for a file pass "
        f"--label-delimiter {mark!r}, or --label-delimiter '' if it is one",
        "one_or_several",
    )


def _from_list(items: Sequence[object]) -> list[str]:
    labels = [_spell(item) for item in items if item is not None]
    if len(items) > 1 and labels != ["0", "1"] and all(map(_is_probability, items)):
        raise InputError(
            f"[{', '.join(labels)[:60]}] looks like a row of an indicator matrix: "
            "give the names of the categories"
        )
    return [label for label in labels if label.strip()]


def _spell(item: object) -> str:
    if isinstance(item, str):
        return item
    if isinstance(item, bool) or not isinstance(item, Number):
        raise InputError(f"a label must be a string or a number, not {type(item).__name__}")
    return spell_number(item)


def _is_probability(item: object) -> bool:
    return isinstance(item, Number) and 0 <= Decimal(as_written(item)) <= 1


def _from_string(
    value: str, plural: bool, delimiters: Sequence[str], nulls: Collection[str]
) -> list[str]:
    text = value.strip()
    if not text or text in nulls:
        return []
    if choices := _CHOICES.fullmatch(text):
        text = choices[1]
    if bracketed := _BRACKETED.fullmatch(text):
        inside = bracketed[bracketed.lastindex or 0]
        if _ITEMS.fullmatch(inside):
            return _from_list([_read_item(item, text) for item in _ITEM.findall(inside)])
        if "," in delimiters and not re.search(r"""['"\[{]""", inside):  # {a,b} or [a, b]
            text = inside
        elif _STRUCTURE.search(inside):
            raise InputError(
                f"{text[:60]!r} is neither a label nor a list of quoted labels: write it as "
                """["a", "b"], or for a file's [a, b] pass --label-delimiter ','""",
                "no_delimiter",
            )
    if any(delimiters):
        parts = re.split("|".join(map(re.escape, filter(None, delimiters))), text)
        return [label for label in map(str.strip, parts) if label and label not in nulls]
    if plural and not delimiters and (mark := _LIST_MARK.search(text)):
        raise several_or_one(text, mark[0])
    return [text]


def _read_item(item: str, whole: str) -> Any:
    try:
        if item.startswith('"'):
            return msgspec.json.decode(item)
        return ast.literal_eval(item) if item.startswith("'") else Decimal(item)
    except (ValueError, SyntaxError):
        raise InputError(f"{whole[:60]!r} is not a valid list") from None


def chosen_labels(value: Any, separator: str) -> list[Any] | None:
    """The labels in Label Studio's answers, or None for any other value.

    >>> chosen_labels('[{"taxonomy": [["售后", "退款"], ["物流"]]}]', "/")
    ['售后/退款', '物流']
    """
    if isinstance(value, str):
        if not _CHOICES_AS_JSON.match(value):
            return None
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value)
    answers = value if isinstance(value, list) else [value]
    if not answers or not all(map(is_choice, answers)):
        return None
    chosen = [each for answer in answers for kind in _CHOICE_KINDS for each in answer.get(kind, ())]
    return [_joined(each, separator) if isinstance(each, list) else each for each in chosen]


def is_choice(value: Any) -> bool:
    """Whether this is a choice for a whole text. One with a `start` is for a span of it."""
    if not isinstance(value, dict) or "start" in value:
        return False
    kinds = [value[kind] for kind in _CHOICE_KINDS if kind in value]
    return bool(kinds) and all(isinstance(each, list) for each in kinds)


def _joined(levels: list[Any], separator: str) -> str:
    for level in map(str, levels):
        if separator in level:
            raise InputError(
                f"{level[:60]!r} holds {separator!r}, which separates levels: "
                "set model.separator to something else"
            )
    return separator.join(map(str, levels))
