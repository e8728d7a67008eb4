"""An .xlsx workbook of one sheet, in which each value keeps its type and no text is a formula."""

import datetime as dt
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate, chain
from typing import IO, Any

from msgspec import Raw

from knnstream.atomic import scratch_folder
from knnstream.errors import InputError, needs_extra
from knnstream.messages.files.writing.draft import Draft, OutputRow
from knnstream.messages.values import MAX_EXACT_NUMBER, as_number, cell_text

with needs_extra("excel", "writing a workbook"):
    import xlsxwriter

# Excel's own limits. A cell's characters are counted in UTF-16, where an emoji is two.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARS = 32_767

_FIRST_YEAR = 1901  # Excel has no dates before 1900, and counts that year's days wrongly.
_COLUMN_WIDTH = 20
_UNSAFE = re.compile(r"_(?=x[0-9A-Fa-f]{4})|[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_STYLES: dict[type, dict[str, Any]] = {
    str: {"quote_prefix": True},  # It stays text even when someone edits the cell.
    int: {"num_format": "0"},  # The default shows 1.23457E+11.
    dt.datetime: {"num_format": "yyyy-mm-dd hh:mm:ss"},
    dt.date: {"num_format": "yyyy-mm-dd"},
    dt.time: {"num_format": "hh:mm:ss"},
    dt.timedelta: {"num_format": "[h]:mm:ss"},
}


class WorkbookDraft(Draft):
    def save(self, file: IO[bytes]) -> None:
        widths = [1] * len(self.header)  # how many cells each column's longest value takes
        for row in chain.from_iterable(self._table()):
            widths = list(map(max, widths, map(len, map(_cells, row))))
        header = [
            f"{name} (continued {number})" if number else name
            for name, width in zip(self.header, widths, strict=True)
            for number in range(width)
        ]
        starts = [0, *accumulate(widths)]
        _check(len(header), MAX_COLUMNS, "the table has more than {:,} columns")
        with scratch_folder(self._folder) as scratch:
            options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
            book = xlsxwriter.Workbook(file, options)
            styles = {kind: book.add_format(style) for kind, style in _STYLES.items()}
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, max(len(header) - 1, 0), _COLUMN_WIDTH)
            sheet._escape_control_characters = _escaped
            for column, name in enumerate(header):
                sheet.write_string(0, column, name, styles[str])
            for number, row in enumerate(chain.from_iterable(self._table()), 1):
                for start, value in zip(starts, row, strict=False):
                    for column, cell in enumerate(_cells(value), start):
                        write = sheet.write_string if isinstance(cell, str) else sheet.write
                        write(number, column, cell, styles.get(type(cell)))
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None  # the OSError

    def _keep(self, records: Sequence[OutputRow], results: Sequence[bytes]) -> None:
        """Refuse what will not fit now, and not after the last row."""
        _check(self.rows + len(records), MAX_ROWS - 1, "there are more than {:,} rows")
        super()._keep(records, results)


def _as_cell(value: Any) -> Any:
    """The value if a cell can hold it exactly, and otherwise its text."""
    match value:
        case Raw() | Decimal():
            number = as_number(value)
            return number if isinstance(number, str) else _as_cell(number)
        case int() | float() if abs(value) < MAX_EXACT_NUMBER:
            return value
        case dt.date() | dt.time() if getattr(value, "tzinfo", None) is None:
            return value if getattr(value, "year", _FIRST_YEAR) >= _FIRST_YEAR else str(value)
        case dt.timedelta() if value.days >= 0:
            return value
    return cell_text(value)


def _cells(value: Any) -> list[Any]:
    """The cells that hold a value. An empty one takes none, and a very long text several."""
    cell, safe = _as_cell(value), MAX_CELL_CHARS // 2
    is_long = isinstance(cell, str) and len(cell) > safe
    if is_long and len(cell.encode("utf-16-le")) > 2 * MAX_CELL_CHARS:
        return [cell[start : start + safe] for start in range(0, len(cell), safe)]
    return [] if cell == "" else [cell]


def _escaped(value: object) -> str:
    """XlsxWriter's own escaping misses a text such as _x0041_x0042_, whose two codes overlap."""
    return _UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))


def _check(size: int, limit: int, problem: str) -> None:
    if size > limit:
        raise InputError(
            f"{problem.format(limit)}, which a workbook cannot hold, so nothing was written: "
            "write .csv, .parquet or .jsonl"
        )
