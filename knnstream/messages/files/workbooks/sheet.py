"""One sheet, as the readers of both formats hand it on, and how it is read as a table."""

import datetime as dt
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from knnstream.errors import InputError
from knnstream.messages.files.header import MAX_LINES_ABOVE_HEADER, is_header, no_header
from knnstream.messages.files.rows import BadRow, FileOptions, Item, SpareRow
from knnstream.messages.files.tables import Table, check_id_is_exact, trim
from knnstream.messages.values import MAX_EXACT_NUMBER, cell_text

# The number of a row, from 1, and the values of its cells that are not empty, by column from 0.
SheetRow = tuple[int, dict[int, Any]]

# Rows times columns, from A1 to the farthest cell with a value.
MAX_SHEET_CELLS = 200_000_000
MAX_EMPTY_ROWS = 10_000  # in a run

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


class Uncalculated(str):
    """The text of a formula whose value the file does not hold."""


class Merge(NamedTuple):
    """Merged cells. Only the one at the top left has a value."""

    top: int
    bottom: int
    column: int


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    rows: Callable[[], Iterator[SheetRow]]  # those that have a value, in order
    merges: Callable[[], list[Merge]]


def filled_rows(sheet: Sheet, merges: list[Merge]) -> Iterator[SheetRow]:
    """The rows, with the value of cells that are merged downwards repeated in each."""
    waiting = sorted(merges, reverse=True)
    open_merges: dict[int, tuple[int, Any]] = {}  # by column: the last row, and the value
    for number, cells in sheet.rows():
        for column, (bottom, value) in list(open_merges.items()):
            if number > bottom:
                del open_merges[column]
            else:
                cells[column] = value  # Also over a value that the merge hides.
        while waiting and waiting[-1].top <= number:
            top, bottom, column = waiting.pop()
            if top == number < bottom and column in cells:
                open_merges[column] = bottom, cells[column]
        yield number, cells


def column_letters(column: int) -> str:
    """A column's name in a spreadsheet.

    >>> [column_letters(each) for each in (0, 25, 26, 16_383)]
    ['A', 'Z', 'AA', 'XFD']
    """
    before, last = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)


def has_header(sheet: Sheet, options: FileOptions) -> bool:
    top = islice(sheet.rows(), MAX_LINES_ABOVE_HEADER)
    return any(is_header(list(_texts(cells).values()), options) for _, cells in top)


def read_sheet(sheet: Sheet, file: str, options: FileOptions) -> Iterator[Item]:
    merges = sheet.merges()
    rows = _within_limits(filled_rows(sheet, merges))
    if (first := next(rows, None)) is None:
        return
    if options.columns:
        previous, names = first[0] - 1, dict(enumerate(options.columns, min(first[1])))
        rows = chain([first], rows)
    else:
        previous, names, rows = _find_header(chain([first], rows), merges, file, options)
    table = Table(file, previous, list(names.values()), options)
    keys = dict(zip(names, table.keys, strict=False))
    yield table.heading
    for number, cells in rows:
        for _ in range(previous + 1, number):
            yield SpareRow({})
        previous = number
        if cells.keys() <= keys.keys():
            record = {key: cells.get(column) for column, key in keys.items()}
        else:  # A cell under no heading is kept, but is no part of the message.
            record = {
                keys.get(column) or f"column {column_letters(column)}": cells.get(column)
                for column in sorted(keys.keys() | cells.keys())
            }
        formulas = [name for name, value in record.items() if type(value) is Uncalculated]
        record |= {name: str(record[name]) for name in formulas}
        try:
            _check_values(record, formulas, table)
            yield table.row(number, [cell_text(cells.get(column)) for column in keys], record)
        except InputError as error:
            yield BadRow(f"{file}:{number}", error.detail, record)


def _within_limits(rows: Iterator[SheetRow]) -> Iterator[SheetRow]:
    previous = width = 0
    for number, cells in rows:
        width = max(width, max(cells) + 1)
        if number * width > MAX_SHEET_CELLS or number - previous > MAX_EMPTY_ROWS + 1:
            raise InputError(
                f"the cells reach as far as {column_letters(width - 1)}{number}, past the limit "
                f"of {MAX_SHEET_CELLS:,} cells or {MAX_EMPTY_ROWS:,} empty rows in a run: "
                "delete what lies outside the table"
            )
        previous = number
        yield number, cells


def _find_header(
    rows: Iterator[SheetRow], merges: list[Merge], file: str, options: FileOptions
) -> tuple[int, dict[int, str], Iterator[SheetRow]]:
    """The number of the header's last row, its names by column, and the rows below it."""
    widest: tuple[int, list[str]] = (1, [])
    for number, cells in islice(rows, MAX_LINES_ABOVE_HEADER):
        names = _texts(cells)
        if is_header(list(names.values()), options):
            break
        if len(names) > len(widest[1]):
            widest = number, list(names.values())
    else:
        raise no_header(f"{file}:{widest[0]}", widest[1], options)
    # A header of several rows: the cells that are merged over all of them come again.
    for below, cells in rows:
        lower = _texts(cells)
        repeated = [name for column, name in lower.items() if names.get(column) == name]
        is_merged = any(merge.top <= number < below <= merge.bottom for merge in merges)
        if not (is_merged and is_header(repeated, options)):
            return number, names, chain([(below, cells)], rows)
        number, names = below, dict(sorted((names | lower).items()))
    return number, names, rows


def _check_values(record: dict[str, Any], formulas: list[str], table: Table) -> None:
    """Refuse a message whose cells do not hold what was typed or is shown."""
    mapping = table.mapping
    labels = [] if mapping.options.ignore_labels else mapping.all_labels
    for name, *_ in (*mapping.text, *mapping.title, *mapping.id, *mapping.forget, *labels):
        if name in formulas:
            raise InputError(
                f"{name!r} is a formula that has not been calculated: "
                "open the workbook in a spreadsheet and save it"
            )
    for name, *_ in (*labels, *(mapping.id if len(mapping.id) == 1 else ())):
        if isinstance(record[name], dt.date | dt.time | dt.timedelta):
            raise InputError(
                f"{name!r} is the date or time {record[name]}, as a spreadsheet makes of 1-2 "
                "or 3/4: format the column as text and enter it again"
            )
    check_id_is_exact(record, mapping)


def _texts(cells: dict[int, Any]) -> dict[int, str]:
    return {column: text for column in sorted(cells) if (text := trim(cell_text(cells[column])))}


def number_reader(format_id: int, code: str | None, is_1904: bool) -> NumberReader:
    """A workbook stores dates and codes such as 007 as numbers. A cell's format says which it is.

    `is_1904` says that the workbook counts days from 1904, as old Macs did.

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
