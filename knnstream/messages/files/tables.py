"""Tables, as spreadsheets and databases write them: the rows below a header, and CSV and TSV."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.cells import table_row
from knnstream.messages.files.header import find_header, given_header, trimmed
from knnstream.messages.files.lines import Lines
from knnstream.messages.files.mapping import FieldMapping, list_names, unique_names
from knnstream.messages.files.quoting import RowSplitter
from knnstream.messages.files.rows import BadRow, FileOptions, Heading, Item, SpareRow

_TOTAL = re.compile(r"(?:(?:Grand )?Totals?|TOTAL|Sub-?total|Sum|合计|总计|小计|合計|總計)[:：]?")
_AMOUNT = re.compile(r"[-+$€£¥]?\d[\d., ]*%?")


class Table:
    """The rows below a header that stands at `line`. `keys` are its names, made unique."""

    def __init__(self, file: str, line: int, names: list[str], options: FileOptions) -> None:
        self.file = file
        self.keys = unique_names(names)
        self._names = names
        try:
            self.mapping = FieldMapping(names, options)
            if self.mapping.missing:
                raise InputError(
                    f"no column {list_names(sorted(self.mapping.missing))}; "
                    f"the columns are {list_names(names)}"
                )
        except InputError as error:
            raise InputError(f"{file}:{line}: {error}") from None

    def is_spare(self, cells: list[str]) -> bool:
        """Whether the row is empty, or the header again."""
        return trimmed(cells) in ([], self._names)

    def row(self, number: int, cells: list[str], record: dict[str, Any]) -> Item:
        """`cells` has the text under each name, and `record` is the row as it was written."""
        if self.is_spare(cells):
            return Heading(self.keys) if any(cells) else SpareRow(record)
        row = table_row(self.file, number, dict(zip(self.keys, cells, strict=False)), self.mapping)
        if self.mapping.id and not any(row.fields.values()):
            return SpareRow(record)  # Only other columns are filled in, as in a row of units.
        if _is_total(cells):
            if row.fields.get("text"):
                raise InputError("this looks like a spreadsheet's row of totals: remove it")
            return SpareRow(record)
        row.record = record
        return row


def read_table(lines: Lines, file: str, options: FileOptions) -> Iterator[Item]:
    if options.columns:
        number, line = first = next(lines)
        lines = chain([first], lines)
        header = given_header(line, f"{file}:{number}", options)
    else:
        number, header = find_header(lines, file, options)
    table, width = Table(file, number, header.names, options), len(header.names)
    yield Heading(table.keys)

    for row in RowSplitter(lines, file, header, options):
        if isinstance(row, BadRow):
            yield row
            continue
        number, cells = row
        record = dict(zip(table.keys, cells, strict=False))
        try:
            if (len(cells) < width or any(cells[width:])) and not table.is_spare(cells):
                record |= {f"column {n}": cell for n, cell in enumerate(cells[width:], width + 1)}
                found = f"{len(cells)} cells" if cells[1:] else f"only {cells[0][:30]!r}"
                raise InputError(
                    f"{found} under {width} columns: remove a line that is not a row; "
                    f"a text that holds {header.delimiter!r} or a line break needs quotes"
                )
            yield table.row(number, cells, record)
        except InputError as error:
            yield BadRow(f"{file}:{number}", str(error), record)


def _is_total(cells: list[str]) -> bool:
    """Whether the row is a word such as "Total" followed by nothing but amounts."""
    word, *amounts = filter(None, cells)
    return bool(_TOTAL.fullmatch(word) and amounts) and all(map(_AMOUNT.fullmatch, amounts))
