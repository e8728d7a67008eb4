"""Open a workbook of either format, and read the sheets that are chosen."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO
from xml.etree.ElementTree import ParseError

from knnstream.errors import InputError
from knnstream.messages.files.mapping import list_names
from knnstream.messages.files.rows import FileOptions, Item, Note
from knnstream.messages.files.workbooks.choice import choose_sheets
from knnstream.messages.files.workbooks.sheet import Sheet
from knnstream.messages.files.workbooks.sheet_table import read_sheet
from knnstream.messages.files.workbooks.xls import XlsBook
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
        raise InputError(f"{place}: the file is cut off or damaged, or is no workbook") from None
    if left_out:
        names = list_names(sheet.name for sheet in left_out)
        yield Note(f"{name}: left out {names}, as hidden or without a text column: see --sheet.")


def sheet_names(stream: IO[bytes]) -> list[str]:
    """Empty for anything but a sound workbook: reading it will say what is wrong."""
    try:
        return [sheet.name for sheet in _sheets(stream)]
    except _DAMAGE:
        return []


def _sheets(stream: IO[bytes]) -> Sequence[Sheet]:
    is_xls = stream.read(len(XLS_START)) == XLS_START
    stream.seek(0)
    return (XlsBook if is_xls else XlsxBook)(stream).sheets
