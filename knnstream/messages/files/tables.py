"""Tables, as spreadsheets and databases write them: CSV and TSV, and the rows below a header.

Their cells are all text, and are given the values that they would have had in JSON.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.header import find_header, given_header, trimmed
from knnstream.messages.files.lines import Lines, with_plain_ends
from knnstream.messages.files.mapping import (
    FieldMapping,
    list_names,
    split_doccano_labels,
    to_row,
    unique_names,
)
from knnstream.messages.files.quoting import RowSplitter
from knnstream.messages.files.rows import BadRow, FileOptions, Heading, Item, Row, SpareRow
from knnstream.messages.parser import decode_record
from knnstream.messages.values import (
    MAX_EXACT_NUMBER,
    NULL_MARKS,
    NULL_VALUES,
    cell_text,
    is_float_like,
    is_plain,
    lost_digits,
    respell,
)

_TOTAL = re.compile(r"(?:(?:Grand )?Totals?|TOTAL|Sub-?total|Sum|合计|总计|小计|合計|總計)[:：]?")
_AMOUNT = re.compile(r"[-+$€£¥]?\d[\d., ]*%?")
_CONTINUED = re.compile(r"(.*) \(continued \d+\)", re.DOTALL)
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_NULL_FIELDS = NULL_VALUES | {"N/A", "n/a"}  # for an id, a title or `forget`
# A missing value to R, Python, a person or a localised spreadsheet, or else a category.
_PERHAPS_NULL = re.compile(r"NA|None|(?i:null|nan|#?n/a)|[-–—?？]+|#NV|#N/[A-Z]|#[A-Z/0]+[!?]")

# Real tables expand 5 to 50 times. Below the size, any ratio is harmless.
MAX_EXPANSION = 200
HARMLESS_BYTES = 100_000_000
# A value that many rows point to takes no more memory than once, so only time is at stake.
HARMLESS_REPEATS = 2_000_000_000


class Table:
    """The rows below a header that stands at `line`. `keys` are its names, made unique."""

    def __init__(self, file: str, line: int, names: list[str], options: FileOptions) -> None:
        self.file = file
        self._names = names
        self.of_path = {name: cell for name, cell in options.folder_columns if name not in names}
        names = [*names, *self.of_path]
        self.keys = unique_names(names)
        # A text too long for a workbook's cell goes on in further columns: each, to its first.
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

    def is_spare(self, cells: Iterable[str]) -> bool:
        """Whether the row is empty, or the header again."""
        return trimmed([cell.strip() for cell in cells]) in ([], self._names)

    def row(self, number: int, written: list[str], values: dict[str, Any] | None = None) -> Item:
        """`written` has the text under each name, and `values` are those of a table with types."""
        whole = self._joined(dict(zip(self.keys, written, strict=False)))
        cells = {key: trim(cell) for key, cell in whole.items()}
        record = cells if values is None else self._joined(values)
        if self.is_spare(written):
            return self.heading if any(cells.values()) else SpareRow(record)
        cells |= self.of_path
        cells |= {name: whole[name] for name in self.mapping.exact_columns(cells)}
        row = table_row(self.file, number, cells, self.mapping)
        if self.mapping.id and not any(row.fields.values()):
            return SpareRow(record)  # Only other columns are filled in, as in a row of units.
        if _is_total(cells.values()) and not self.mapping.as_written:
            if row.fields.get("text"):
                raise InputError(
                    "this looks like a spreadsheet's row of totals: remove it", "totals_row"
                )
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
                    f"a text that holds {header.delimiter!r} or a line break needs quotes",
                    "cell_count",
                    count=width,
                )
            yield table.row(number, cells)
        except InputError as error:
            names = [*table.keys, *(f"column {n + 1}" for n in range(width, len(cells)))]
            record = dict(zip(names, map(trim, cells), strict=False))
            yield BadRow(f"{file}:{number}", error.detail, record)


def _is_total(cells: Iterable[str]) -> bool:
    """Whether the row is a word such as "Total" followed by nothing but amounts."""
    word, *amounts = filter(None, cells)
    return bool(_TOTAL.fullmatch(word) and amounts) and all(map(_AMOUNT.fullmatch, amounts))


def table_row(file: str, line: int, cells: dict[str, str], mapping: FieldMapping) -> Row:
    options, exact = mapping.options, mapping.exact_columns(cells)
    record: dict[str, Any] = dict(cells)
    for name, *_ in mapping.text:
        if cells[name] in NULL_MARKS:
            record[name] = ""
    for name, *_ in (*mapping.title, *mapping.id, *mapping.forget):
        if cells[name] in _NULL_FIELDS or cells[name] in options.null_values:
            record[name] = ""
    for name, *_ in (*mapping.id, *mapping.forget):
        if name not in exact:
            record[name] = _respell(name, record[name])
    for name in exact:  # A tab in front only keeps a spreadsheet from changing the cell.
        record[name] = cells[name].removeprefix("\t")
    for name, *_ in mapping.forget:
        record[name] = _TRUTH.get(record[name].casefold(), record[name])
    if not options.ignore_labels:
        for name, *_ in mapping.all_labels:
            record[name] = _label(name, cells[name], mapping)
    for name, *inner in mapping.used:
        if inner:  # A dotted path reaches into a cell of JSON.
            with suppress(InputError):
                record[name] = decode_record(cells[name])

    row = to_row(file, line, record, mapping)
    row.record = cells
    # An empty cell is the only way for a table to leave the text out of a correction.
    fields = row.fields
    teaches = "label" in fields or "labels" in fields or fields.get("forget")
    if options.ignore_labels:
        teaches = teaches or any(cells[name] for name, *_ in mapping.all_labels)
    if teaches and "id" in fields and fields.get("text") == "" and "title" not in fields:
        del fields["text"]
    return row


def trim(cell: str) -> str:
    return with_plain_ends(cell.strip())


def is_as_read(cell: str) -> bool:
    """Whether a table's id, title or text is sure to be read as just this."""
    return cell == trim(cell) and cell not in _NULL_FIELDS and not is_float_like(cell)


def check_id_is_exact(record: dict[str, Any], mapping: FieldMapping) -> None:
    """In a table with types, refuse an id that was stored as a float with too few digits."""
    for name, *_ in mapping.id:
        if isinstance(value := record[name], float) and abs(value) >= MAX_EXACT_NUMBER:
            raise InputError(f"{name!r}: {lost_digits(f'{value:.15g}')}")


def doubtful_labels(labels: Iterable[str]) -> list[str]:
    """Those that a cell holds only if it is known that they are categories."""
    return [each for each in labels if _PERHAPS_NULL.fullmatch(each) and each not in NULL_VALUES]


def _label(column: str, cell: str, mapping: FieldMapping) -> str | list[str]:
    if cell in NULL_VALUES or cell in mapping.options.null_values + mapping.options.kept_labels:
        return cell
    if _PERHAPS_NULL.fullmatch(cell):
        raise InputError(
            f"{column!r}: {cell!r} may be a category or stand for no label: "
            f"pass --keep-label={cell!r} or --null-value={cell!r}",
            "label_or_null",
            cell=cell,
        )
    if mapping.is_doccano and is_plain(cell) and not mapping.options.label_delimiters:
        labels = split_doccano_labels(cell)
        if labels[1:]:
            return labels
    return _respell(column, cell)


def _respell(column: str, cell: str) -> str:
    try:
        return respell(cell)
    except InputError as error:
        raise InputError(f"{column!r}: {error}") from None


def check_expansion(packed: int, unpacked: int, harmless: int = HARMLESS_BYTES) -> None:
    """Limit how far a compressed part of a workbook or a Parquet file may expand."""
    if unpacked > max(harmless, MAX_EXPANSION * packed):
        raise InputError(
            f"{packed:,} bytes expand to {unpacked:,}, which is more than the limit of "
            f"{MAX_EXPANSION} times: if that is real data, save it as CSV"
        )
