"""The rows of an output, kept on disk until all columns are known, then saved in its format."""

import codecs
import datetime as dt
import pickle
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, chain, count
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Raw

from knnstream.atomic import scratch_folder
from knnstream.errors import InputError, needs_extra
from knnstream.messages.files.mapping import plain_name
from knnstream.messages.values import MAX_EXACT_NUMBER, as_number, cell_text, encode_json

OutputRow = Mapping[str, Any]
# What a spreadsheet would not leave as it is.
_WOULD_CHANGE = re.compile(
    r"""\s*(?:
        (?! -+\Z | -\d{1,11} (?:,\d{3})* (?:\.\d+)? (?:[eE]-\d+|%)? \Z )
        [=+\-@＝＋－＠]                            # a formula, but not a dash or a negative number
      | (?: \d{12,} | 0\d+                         # an id that loses digits or zeros
          | \d+[eE]\d+ | \d\d?[-/]\d\d?            # a code that is taken for a power or a date
        ) \s*\Z
    )""",
    re.VERBOSE,
)
_NEEDS_QUOTES = re.compile('[,;|"\t\r\n]|^[ \ufeff]')
# Stands for the result's key until all rows' keys are known. JSON never holds this byte.
_KEY = b"\0"
_CHUNK_BYTES = 1 << 20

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


@dataclass(frozen=True)
class Added:
    """What is added to each row: a JSON object, under a `name` that no row uses.

    A table has a column for each of its `fields`, which are given with their types.
    """

    name: str
    fields: Mapping[str, type]
    # The files whose rows these are, all of them and in order. Parquet copies their columns.
    sources: Sequence[Path] = ()


class Draft(ABC):
    """A subclass for each format saves it. The `spool` is a temporary file in `folder`."""

    def __init__(self, spool: IO[bytes], folder: Path, added: Added | None) -> None:
        self.columns: dict[str, None] = {}  # in the order in which they first appeared
        self.rows = 0
        self._spool = spool
        self._folder = folder
        self._added = added
        self._batches = 0

    def add(self, records: Sequence[OutputRow], results: Sequence[bytes] = ()) -> None:
        """Add rows, and for each one the JSON object that is `Added` to it."""
        self.columns |= dict.fromkeys(chain.from_iterable(records))
        self._keep(records, results)
        self.rows += len(records)

    @abstractmethod
    def save(self, file: IO[bytes]) -> None: ...

    @property
    def added_name(self) -> str:
        """`result`, or else `result2` and so on: the first that no column could be taken for."""
        assert self._added
        name, fields = self._added.name, self._added.fields
        taken = set(map(plain_name, self.columns))
        candidates = chain([name], (f"{name}{number}" for number in count(2)))
        return next(
            each
            for each in candidates
            if taken.isdisjoint(plain_name(each + key) for key in self._added_keys(fields))
        )

    @property
    def header(self) -> list[str]:
        if not self._added:
            return list(self.columns)
        return [*self.columns, *map(self.name_of, self._added.fields)]

    def name_of(self, field: str) -> str:
        """The name by which an option such as --label-field finds an added field."""
        return f"{self.added_name}_{field}"

    def _added_keys(self, fields: Mapping[str, type]) -> list[str]:
        return list(fields)

    def _keep(self, records: Sequence[OutputRow], results: Sequence[bytes]) -> None:
        rows = [list(map(record.get, self.columns)) for record in records]
        if self._added:
            for row, result in zip(rows, results, strict=True):
                row += map(msgspec.json.decode(result).get, self._added.fields)
        pickle.dump((len(self.columns), self._prepared(rows)), self._spool)
        self._batches += 1

    def _prepared(self, rows: list[list[Any]]) -> list[list[Any]]:
        """Work that is done here overlaps with the making of later rows."""
        return rows

    def _table(self, empty: Any = None) -> Iterator[list[list[Any]]]:
        """Batches of rows, each with a value for each name of the `header`."""
        self._spool.seek(0)
        for _ in range(self._batches):
            width, rows = pickle.load(self._spool)
            if later_columns := [empty] * (len(self.columns) - width):
                for row in rows:
                    row[width:width] = later_columns
            yield rows


class CsvDraft(Draft):
    def save(self, file: IO[bytes]) -> None:
        # Without the mark, Excel reads the system's own encoding.
        file.write(codecs.BOM_UTF8 + _lines(self._prepared([self.header])))
        file.writelines(map(_lines, self._table(empty="")))

    def _prepared(self, rows: list[list[Any]]) -> list[list[Any]]:
        return [list(map(_cell, row)) for row in rows]


def _lines(rows: list[list[str]]) -> bytes:
    return "".join(",".join(row) + "\r\n" for row in rows).encode()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = cell_text(value)
    if _WOULD_CHANGE.match(text) and not isinstance(value, float) and text[0] != "\t":
        # A tab keeps a cell text. Unlike an apostrophe it is not seen, and readers strip it.
        text = "\t" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


class JsonDraft(Draft):
    def save(self, file: IO[bytes]) -> None:
        key = encode_json(self.added_name) if self._added else b""
        self._spool.seek(0)
        while chunk := self._spool.read(_CHUNK_BYTES):
            file.write(chunk.replace(_KEY, key))

    def name_of(self, field: str) -> str:
        return f"{self.added_name}.{field}"

    def _added_keys(self, fields: Mapping[str, type]) -> list[str]:
        return [""]

    def _keep(self, records: Sequence[OutputRow], results: Sequence[bytes]) -> None:
        if not self._added:
            self._spool.writelines(encode_json(record) + b"\n" for record in records)
            return
        self._spool.writelines(
            b"%s%s:%s}\n" % (encode_json(record)[:-1] + b"," if record else b"{", _KEY, result)
            for record, result in zip(records, results, strict=True)
        )


class WorkbookDraft(Draft):
    """An .xlsx of one sheet, in which each value keeps its type and no text is a formula."""

    def __init__(self, spool: IO[bytes], folder: Path, added: Added | None) -> None:
        with needs_extra("excel", "writing a workbook"):
            import xlsxwriter
        super().__init__(spool, folder, added)
        self._xlsxwriter = xlsxwriter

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
            book = self._xlsxwriter.Workbook(file, options)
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
            except self._xlsxwriter.exceptions.FileCreateError as error:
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
            "write .csv, .parquet or .jsonl",
            "not_for_excel",
        )
