"""Spell as text the typed values that workbooks, Parquet and JSON hold."""

import math
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

# A spreadsheet keeps 15 digits of a number.
MAX_EXACT_NUMBER = 10**15

encode_json = msgspec.json.Encoder(enc_hook=str).encode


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
