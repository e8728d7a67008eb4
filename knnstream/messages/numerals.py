"""How a number is spelled when it is an id or a label, whatever it was read from."""

import re
from decimal import Decimal, InvalidOperation

from msgspec import Raw

from knnstream.errors import InputError

# Raw is a JSON number with a fraction or an exponent, as it was written.
Number = int | float | Decimal | Raw

# What data frames, spreadsheets and R make of an integer: 7.0, 1,23457E+17, 1e+05.
_INTEGER_AS_FLOAT = re.compile(r"-?(\d+[.]0+|\d[.,]\d+[eE]\+?\d{1,3}|\d[eE]\+\d{1,3})")
_SPREADSHEET_DIGITS = 6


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
