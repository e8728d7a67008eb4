"""A workbook stores dates and codes such as 007 as numbers. A cell's format says which it is."""

import datetime as dt
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from knnstream.messages.files.values import MAX_EXACT_NUMBER

# Gives the value that a stored number stands for.
NumberReader = Callable[[float], Any]

# Formats that a file names only by their number. Those from 27 are Chinese, Japanese and Korean.
_BUILT_IN = {
    **dict.fromkeys([*range(14, 18), *range(27, 32), 36, *range(50, 59)], "yyyy-mm-dd"),
    **dict.fromkeys([*range(18, 22), *range(32, 36), 45, 47], "hh:mm:ss"),
    22: "yyyy-mm-dd hh:mm",
    46: "[h]:mm:ss",
}
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[(?![hms]+\])[^\]]*\]|General', re.IGNORECASE)
_CODE_PART = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[[^\]]*\]|(.)')
_DIGIT_PATTERN = re.compile(r"[^#?.,%@E]*0[^#?.,%@E]*0[^#?.,%@E]*")
_DAY_MS = 86_400_000
_LEAP_DAY_1900 = 60  # Excel counts a 29 February 1900, which never was.


def number_reader(format_id: int, code: str | None, is_1904: bool) -> NumberReader:
    """`is_1904` says that the workbook counts days from 1904, as old Macs did.

    >>> [number_reader(164, code, False)(46082.0) for code in ("0.00", '"No."000000', "d/m/yy")]
    [46082, 'No.046082', datetime.date(2026, 3, 1)]
    """
    code = code or _BUILT_IN.get(format_id, "")
    symbols = _LITERAL.sub("", code).partition(";")[0].lower()
    if re.search(r"\[[hms]", symbols):
        return _duration
    if re.search("[ymdhs]", symbols):
        return partial(_moment, is_1904=is_1904, shows_time=bool(re.search("[hs]", symbols)))
    if _DIGIT_PATTERN.fullmatch(symbols.upper()):
        return partial(_code, _CODE_PART.findall(code.partition(";")[0]))
    return plain_number


def plain_number(number: float) -> int | float:
    """A whole number is an int, unless it is so long that digits may have been lost."""
    return int(number) if number.is_integer() and abs(number) < MAX_EXACT_NUMBER else number


def _duration(days: float) -> dt.timedelta | float:
    try:
        return dt.timedelta(milliseconds=round(days * _DAY_MS))
    except (OverflowError, ValueError):
        return days


def _moment(days: float, is_1904: bool, shows_time: bool) -> Any:
    start = dt.datetime(1904, 1, 1) if is_1904 else dt.datetime(1899, 12, 30)
    missed = not is_1904 and days < _LEAP_DAY_1900
    try:
        moment = start + dt.timedelta(missed, milliseconds=round(days * _DAY_MS))
    except (OverflowError, ValueError):  # A spreadsheet shows ####.
        return plain_number(days)
    if days < 1:
        return moment.time() if days >= 0 else plain_number(days)
    return moment if shows_time or not days.is_integer() else moment.date()


def _code(parts: list[tuple[str, str, str]], number: float) -> Any:
    """The number as a format such as 000-0000 shows it."""
    value = plain_number(number)
    if not isinstance(value, int) or value < 0:
        return value
    places = sum(symbol == "0" for *_, symbol in parts)
    digits = str(value).zfill(places)
    first = len(digits) - places + 1  # The first place takes all the digits that are over.
    pieces = iter([digits[:first], *digits[first:]])
    return "".join(
        next(pieces) if symbol == "0" else quoted + escaped + symbol
        for quoted, escaped, symbol in parts
    )
