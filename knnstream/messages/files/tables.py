"""Tables, as spreadsheets and databases write them: the rows below a header, and CSV and TSV."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.cells import table_row, trim
from knnstream.messages.files.header import find_header, given_header, trimmed
from knnstream.messages.files.lines import Lines
from knnstream.messages.files.mapping import FieldMapping, list_names, unique_names
from knnstream.messages.files.quoting import RowSplitter
from knnstream.messages.files.rows import BadRow, FileOptions, Heading, Item, SpareRow
from knnstream.messages.files.values import cell_text

_TOTAL = re.compile(r"(?:(?:Grand )?Totals?|TOTAL|Sub-?total|Sum|合计|总计|小计|合計|總計)[:：]?")
_CONTINUED = re.compile(r"(.*) \(continued \d+\)", re.DOTALL)
_AMOUNT = re.compile(r"[-+$€£¥]?\d[\d., ]*%?")


class Table:
    """The rows below a header that stands at `line`. `keys` are its names, made unique."""

    def __init__(self, file: str, line: int, names: list[str], options: FileOptions) -> None:
        self.file = file
        self.keys = unique_names(names)
        self._names = names
        # A workbook's cell that is too long goes on in further columns. By each, the first.
        self._continued = {
            key: found[1]
            for key in self.keys
            if (found := _CONTINUED.fullmatch(key)) and found[1] in self.keys
        }
        self.heading = Heading([key for key in self.keys if key not in self._continued])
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
        return trimmed([cell.strip() for cell in cells]) in ([], self._names)

    def row(self, number: int, written: list[str], values: dict[str, Any] | None = None) -> Item:
        """`written` has the text under each name, and `values` are those of a table with types."""
        whole = self._joined(dict(zip(self.keys, written, strict=False)))
        cells = {key: trim(cell) for key, cell in whole.items()}
        record = cells if values is None else self._joined(values)
        if self.is_spare(written):
            return self.heading if any(cells.values()) else SpareRow(record)
        cells |= {name: whole[name] for name in self.mapping.exact_columns(cells)}
        row = table_row(self.file, number, cells, self.mapping)
        if self.mapping.id and not any(row.fields.values()):
            return SpareRow(record)  # Only other columns are filled in, as in a row of units.
        if _is_total(cells.values()) and not self.mapping.as_written:
            if row.fields.get("text"):
                raise InputError("this looks like a spreadsheet's row of totals: remove it")
            return SpareRow(record)
        row.record = record
        return row

    def _joined(self, record: dict[str, Any]) -> dict[str, Any]:
        for key, first in self._continued.items():
            if rest := record.pop(key, None):
                record[first] = cell_text(record.get(first)) + cell_text(rest)
        return record


def read_table(lines: Lines, file: str, options: FileOptions) -> Iterator[Item]:
    if options.columns:
        number, line = first = next(lines)
        lines = chain([first], lines)
        header = given_header(line, f"{file}:{number}", options)
    else:
        number, header = find_header(lines, file, options)
    table, width = Table(file, number, header.names, options), len(header.names)
    yield table.heading
    if table.mapping.as_written:  # An export quotes whatever needs it.
        options = replace(options, quotes=options.quotes is not False)

    for row in RowSplitter(lines, file, header, options):
        if isinstance(row, BadRow):
            yield row
            continue
        number, cells = row
        try:
            if (len(cells) < width or "".join(cells[width:]).strip()) and not table.is_spare(cells):
                found = f"{len(cells)} cells" if cells[1:] else f"only {cells[0].strip()[:30]!r}"
                raise InputError(
                    f"{found} under {width} columns: remove a line that is not a row; "
                    f"a text that holds {header.delimiter!r} or a line break needs quotes"
                )
            yield table.row(number, cells)
        except InputError as error:
            names = [*table.keys, *(f"column {n + 1}" for n in range(width, len(cells)))]
            record = dict(zip(names, map(trim, cells), strict=False))
            yield BadRow(f"{file}:{number}", str(error), record)


def _is_total(cells: Iterable[str]) -> bool:
    """Whether the row is a word such as "Total" followed by nothing but amounts."""
    word, *amounts = filter(None, cells)
    return bool(_TOTAL.fullmatch(word) and amounts) and all(map(_AMOUNT.fullmatch, amounts))
