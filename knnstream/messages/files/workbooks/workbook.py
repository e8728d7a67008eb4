"""Open a workbook of either format, choose its sheets, and read them."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any
from xml.etree.ElementTree import ParseError

from knnstream.errors import Detail, InputError, needs_extra
from knnstream.messages.files.mapping import list_names, plain_name
from knnstream.messages.files.rows import FileOptions, Item, Note
from knnstream.messages.files.workbooks.sheet import (
    Merge,
    Sheet,
    SheetRow,
    has_header,
    number_reader,
    read_sheet,
)
from knnstream.messages.files.workbooks.xlsx import XlsxBook

XLSX_START = b"PK\x03\x04"
XLS_START = b"\xd0\xcf\x11\xe0"

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    EOFError,
    LookupError,
    NotImplementedError,
    ValueError,
)
ALL_SHEETS = "*"  # No sheet can have this name.

MAX_XLS_BYTES = 200_000_000  # It is read whole.

_PASSWORD = "the workbook has a password: save a copy without one"
# An .xlsx workbook with a password is a container like that of .xls, with this stream in it.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


def read_workbook(stream: IO[bytes], name: str, options: FileOptions) -> Iterator[Item]:
    """A row's place is given as book.xlsx[sheet]:row."""
    place = name
    try:
        chosen, left_out = choose_sheets(_sheets(stream), options)
        for sheet in chosen:
            place = f"{name}[{sheet.name}]"
            own = replace(options, id_prefix=options.id_prefix.replace("{sheet}", sheet.name))
            yield from read_sheet(sheet, place, own)
    except InputError as error:
        if str(error).startswith(place):
            raise
        raise InputError(f"{place}: {error}") from None
    except _DAMAGE:
        raise InputError(
            f"{place}: the file is cut off or damaged, or is no workbook", "cut_off"
        ) from None
    if left_out:
        names = _names(left_out)
        note = f"{name}: left out {names}, as hidden or without a text column: see --sheet."
        yield Note(Detail(note, "sheets_left_out"))


def sheet_names(stream: IO[bytes]) -> list[str]:
    """Empty for anything but a sound workbook: reading it will say what is wrong."""
    try:
        return [sheet.name for sheet in _sheets(stream)]
    except _DAMAGE:
        return []


def _sheets(stream: IO[bytes]) -> Sequence[Sheet]:
    is_xls = stream.read(len(XLS_START)) == XLS_START
    stream.seek(0)
    return xls_sheets(stream) if is_xls else XlsxBook(stream).sheets


def choose_sheets(sheets: Sequence[Sheet], options: FileOptions) -> tuple[list[Sheet], list[Sheet]]:
    """The sheets to read, and those with cells that are left out though the user named none.

    Without a name, the sheet is the only visible one that has the columns of a message.
    """
    if options.sheets and ALL_SHEETS not in options.sheets:
        return list(dict.fromkeys(_named(sheets, name) for name in options.sheets)), []
    used = [sheet for sheet in sheets if next(sheet.rows(), None)]
    visible = [sheet for sheet in used if not sheet.is_hidden]
    chosen = visible
    if len(visible) > 1 and not options.columns:
        # If none has a header, reading the first will say which column is missing.
        chosen = [sheet for sheet in visible if has_header(sheet, options)] or visible[:1]
    if len(chosen) > 1 and not options.sheets:
        raise InputError(
            f"the sheets {_names(chosen)} could each be meant: "
            f"name one with --sheet, or pass --sheet '{ALL_SHEETS}' for all",
            "which_sheet",
        )
    if used and not visible:
        raise InputError(
            f"only hidden sheets have cells: name one of {_names(used)} with --sheet", "which_sheet"
        )
    return chosen, [sheet for sheet in used if sheet not in chosen]


def _named(sheets: Sequence[Sheet], name: str) -> Sheet:
    """By its name, however that is spelled, or else by its place among the visible sheets."""
    places = dict(enumerate((sheet for sheet in sheets if not sheet.is_hidden), 1))
    found = (
        [sheet for sheet in sheets if sheet.name == name]
        or [sheet for sheet in sheets if plain_name(sheet.name) == plain_name(name)]
        or [sheet for place, sheet in places.items() if str(place) == name]
    )
    if len(found) != 1:
        raise InputError(f"no sheet {name!r}; the sheets are {_names(sheets)}")
    return found[0]


def _names(sheets: Sequence[Sheet]) -> str:
    return list_names(sheet.name for sheet in sheets)


def xls_sheets(stream: IO[bytes]) -> list[Sheet]:
    """Those of Excel 97 to 2003, which hold at most 65,536 rows of 256 cells."""
    content = stream.read(MAX_XLS_BYTES + 1)
    if len(content) > MAX_XLS_BYTES:
        raise InputError(f"it is larger than {MAX_XLS_BYTES:,} bytes: save it as .xlsx")
    if _ENCRYPTED in content:
        raise InputError(_PASSWORD)
    with needs_extra("excel", "reading an .xls workbook"):
        import xlrd
    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except Exception as error:  # xlrd meets damage with errors of any kind.
        raise InputError(_PASSWORD) if "encrypted" in str(error) else ValueError(error) from None
    codes = {id: each.format_str for id, each in book.format_map.items()}
    number_readers = [
        number_reader(style.format_key, codes.get(style.format_key), book.datemode == 1)
        for style in book.xf_list
    ]

    def value(cell: Any) -> Any:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            return number_readers[cell.xf_index](cell.value)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows(sheet: Any) -> Iterator[SheetRow]:
        for number, row in enumerate(sheet.get_rows(), 1):
            if cells := {at: value(cell) for at, cell in enumerate(row) if cell.value != ""}:
                yield number, cells

    return [
        Sheet(each.name, each.visibility > 0, partial(rows, each), partial(_merges, each))
        for each in book.sheets()
    ]


def _merges(sheet: Any) -> list[Merge]:
    return [Merge(top + 1, end, column) for top, end, column, _ in sheet.merged_cells]
