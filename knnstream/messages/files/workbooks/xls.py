"""Read a workbook of Excel 97 to 2003. The format holds at most 65,536 rows of 256 cells."""

import io
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from knnstream.errors import InputError, needs_extra
from knnstream.messages.files.workbooks.number_formats import number_reader
from knnstream.messages.files.workbooks.sheet import Merge, Sheet, SheetRow

MAX_XLS_BYTES = 200_000_000  # It is read whole.

_PASSWORD = "the workbook has a password: save a copy without one"
# An .xlsx workbook with a password is a container like that of .xls, with this stream in it.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


def xls_sheets(stream: IO[bytes]) -> list[Sheet]:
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
