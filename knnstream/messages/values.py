"""How the value of a field is read, be it from Kafka, a file or the library: numbers and labels.

Values often reach us through a table, which has turned an integer into a float, and a list or a
missing value into a string. Such a string is read as what it was. The strings inside a list are
taken as they are.
"""

import ast
import math
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec
from msgspec import Raw

from knnstream.errors import InputError

# Raw is a JSON number with a fraction or an exponent, as it was written.
Number = int | float | Decimal | Raw

# What data frames, spreadsheets and R make of an integer: 7.0, 1,23457E+17, 1e+05.
_INTEGER_AS_FLOAT = re.compile(r"-?(\d+[.]0+|\d[.,]\d+[eE]\+?\d{1,3}|\d[eE]\+\d{1,3})")
_SPREADSHEET_DIGITS = 6
_MAX_LISTED_NAMES = 20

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

# A spreadsheet keeps 15 digits of a number.
MAX_EXACT_NUMBER = 10**15

encode_json = msgspec.json.Encoder(enc_hook=str).encode


def spell_number(number: Number) -> str:
    """A whole number loses its fraction, and any other stays as it was written.

    >>> [spell_number(each) for each in (7, 7.0, Raw("1e3"), Raw("1.10"))]
    ['7', '7', '1000', '1.10']
    >>> spell_number(1.23457e18)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    knnstream.errors.InputError: 1.23457e+18 has lost digits, ...
    """
    if isinstance(number, int):
        return str(number)
    return _spell(as_written(number))


def as_written(number: Number) -> str:
    return bytes(number).decode() if isinstance(number, Raw) else str(number)


def respell(text: str) -> str:
    """Undo a program's writing of an integer as a float. Any other text stays as it is.

    >>> [respell(each) for each in ("7.0", "1e+05", "007", "1.10", "12e45")]
    ['7', '100000', '007', '1.10', '12e45']
    """
    return _spell(text) if _INTEGER_AS_FLOAT.fullmatch(text) else text


def is_float_like(text: str) -> bool:
    """Whether the text looks like an integer that a program has written as a float."""
    return bool(_INTEGER_AS_FLOAT.fullmatch(text))


def lost_digits(written: str) -> InputError:
    return InputError(
        f"{written[:40]} has lost digits, as a spreadsheet or a float has rounded it: "
        "export it as text",
        "rounded_id",
    )


def _spell(written: str) -> str:
    try:
        value = Decimal(written.replace(",", "."))
    except InvalidOperation:
        raise lost_digits(written) from None
    if not value.is_finite() or _is_rounded(value):
        raise lost_digits(written)
    return str(int(value)) if value == int(value) else str(value)


def _is_rounded(value: Decimal) -> bool:
    size = value.copy_abs()
    if size >= 2**53:  # From here on, a float cannot tell one integer from the next.
        return True
    _, digits, exponent = value.as_tuple()
    is_cut_short = int(exponent) >= 3 and size >= 10**7
    was_cut_short = size >= 10**10 and not any(digits[_SPREADSHEET_DIGITS:])
    return is_cut_short or was_cut_short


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
    labels = [_label_text(item) for item in items if item is not None]
    if len(items) > 1 and labels != ["0", "1"] and all(map(_is_probability, items)):
        raise InputError(
            f"[{', '.join(labels)[:60]}] looks like a row of an indicator matrix: "
            "give the names of the categories",
            "bad_label",
        )
    return [label for label in labels if label.strip()]


def _label_text(item: object) -> str:
    if isinstance(item, str):
        return item
    if isinstance(item, bool) or not isinstance(item, Number):
        raise InputError(
            f"a label must be a string or a number, not {type(item).__name__}", "bad_label"
        )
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
        raise InputError(f"{whole[:60]!r} is not a valid list", "bad_label") from None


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
                "set model.separator to something else",
                "separator_in_level",
                separator=separator,
            )
    return separator.join(map(str, levels))


def cell_text(value: Any) -> str:
    """The text that stands for a value in a table without types.

    >>> [cell_text(each) for each in (None, 7.0, True, ["物流"])]
    ['', '7', 'TRUE', '["物流"]']
    """
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "TRUE" if value else "FALSE"
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer() and abs(value) < MAX_EXACT_NUMBER:
            return str(int(value))
        case Decimal():
            return format(value, "f")
        case list() | tuple() | dict() | msgspec.Raw():
            return encode_json(value).decode()
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


def as_number(value: msgspec.Raw | Decimal) -> float | str:
    """A decimal fraction as a float, or as text if a float would lose some of its digits."""
    written = cell_text(value)
    number = float(written)
    with suppress(InvalidOperation):  # The exponent is absurd.
        if Decimal(repr(number)) == Decimal(written):
            return number
    return written


def list_names(names: Iterable[str]) -> str:
    """Names of fields, for an error message."""
    shown = [repr(name[:30]) for name in names if name]
    more = ["..."] if len(shown) > _MAX_LISTED_NAMES else []
    return ", ".join(shown[:_MAX_LISTED_NAMES] + more) or "none"
