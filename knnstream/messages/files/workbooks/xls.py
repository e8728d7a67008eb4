"""Read a workbook of Excel 97 to 2003. The format holds at most 65,536 rows of 256 cells."""

import io
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from knnstream.errors import InputError, needs_extra
from knnstream.messages.files.workbooks.number_formats import number_reader
from knnstream.messages.files.workbooks.sheet import PASSWORD, Merge, Sheet, SheetRow

MAX_XLS_BYTES = 200_000_000  # It is read whole.

# An .xlsx workbook with a password is a container like that of .xls, with this stream in it.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


class XlsBook:
    def __init__(self, stream: IO[bytes]) -> None:
        content = stream.read(MAX_XLS_BYTES + 1)
        if len(content) > MAX_XLS_BYTES:
            raise InputError(f"it is larger than {MAX_XLS_BYTES:,} bytes: save it as .xlsx")
        if _ENCRYPTED in content:
            raise InputError(PASSWORD)
        with needs_extra("excel", "reading an .xls workbook"):
            import xlrd
        self._xlrd = xlrd
        try:
            book = xlrd.open_workbook(
                file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
            )
        except Exception as error:  # xlrd meets damage with errors of any kind.
            if "encrypted" in str(error):
                raise InputError(PASSWORD) from None
            raise ValueError(error) from None
        codes = {id: each.format_str for id, each in book.format_map.items()}
        self._number_readers = [
            number_reader(style.format_key, codes.get(style.format_key), book.datemode == 1)
            for style in book.xf_list
        ]
        self.sheets = [
            Sheet(each.name, each.visibility > 0, partial(self._rows, each), partial(_merges, each))
            for each in book.sheets()
        ]

    def _rows(self, sheet: Any) -> Iterator[SheetRow]:
        for index in range(sheet.nrows):
            row = enumerate(sheet.row(index))
            if cells := {column: self._value(cell) for column, cell in row if cell.value != ""}:
                yield index + 1, cells

    def _value(self, cell: Any) -> Any:
        xlrd = self._xlrd
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            return self._number_readers[cell.xf_index](cell.value)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value


def _merges(sheet: Any) -> list[Merge]:
    return [Merge(top + 1, end, column) for top, end, column, _ in sheet.merged_cells]
