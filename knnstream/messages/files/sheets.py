"""Choose the sheets of a workbook, and read each as a table."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

from knnstream.errors import Detail, InputError
from knnstream.messages.files.mapping import plain_name
from knnstream.messages.files.rows import AnyRow, FileOptions, SourceFile, SpareRow
from knnstream.messages.files.tables import (
    MAX_LINES_ABOVE_HEADER,
    Table,
    find_header,
    is_header,
    trim,
)
from knnstream.messages.files.workbooks import (
    DAMAGE,
    Merge,
    Sheet,
    SheetRow,
    Uncalculated,
    open_sheets,
)
from knnstream.messages.values import cell_text, list_names

# Rows times columns, from A1 to the farthest cell with a value.
MAX_SHEET_CELLS = 200_000_000
MAX_EMPTY_ROWS = 10_000  # in a run
ALL_SHEETS = "*"  # No sheet can have this name.


def read_workbook(stream: IO[bytes], source: SourceFile) -> Iterator[AnyRow]:
    """A row's place is given as book.xlsx[sheet]:row."""
    name, options = source.name, source.options
    try:
        chosen, left_out = _choose_sheets(open_sheets(stream), options)
        for sheet in chosen:
            prefix = options.id_prefix.replace("{sheet}", sheet.name)
            source.name, source.line = f"{name}[{sheet.name}]", 0
            source.options = replace(options, id_prefix=prefix)
            yield from _read_sheet(sheet, source)
    except InputError:
        raise  # It is a ValueError too, but no sign of damage.
    except DAMAGE:
        raise InputError("the file is cut off or damaged, or is no workbook", "cut_off") from None
    if left_out:
        note = f"{name}: left out {_names(left_out)}, as hidden or without a text column"
        source.notes[Detail(f"{note}: see --sheet.", "sheets_left_out")] = None


def _choose_sheets(
    sheets: Sequence[Sheet], options: FileOptions
) -> tuple[list[Sheet], list[Sheet]]:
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
        chosen = [sheet for sheet in visible if _has_header(sheet, options)] or visible[:1]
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
        raise InputError(f"no sheet {name!r}; the sheets are {_names(sheets)}", "which_sheet")
    return found[0]


def _names(sheets: Sequence[Sheet]) -> str:
    return list_names(sheet.name for sheet in sheets)


def _filled_rows(sheet: Sheet, merges: list[Merge], source: SourceFile) -> Iterator[SheetRow]:
    """The rows, with the value of cells that are merged downwards repeated in each."""
    bottoms = {(merge.top, merge.column): merge.bottom for merge in merges}
    merged: dict[int, tuple[int, Any]] = {}  # by column: the last row, and the value
    previous = width = 0
    for source.line, cells in sheet.rows():
        number, width = source.line, max(width, max(cells) + 1)
        if number * width > MAX_SHEET_CELLS or number - previous > MAX_EMPTY_ROWS + 1:
            raise InputError(
                f"the cells reach as far as column {width:,} and row {number:,}, past the limit "
                f"of {MAX_SHEET_CELLS:,} cells or {MAX_EMPTY_ROWS:,} empty rows in a run: "
                "delete what lies outside the table",
                "stray_cells",
            )
        merged = {column: each for column, each in merged.items() if number <= each[0]}
        cells |= {column: value for column, (_, value) in merged.items()}  # also over a hidden one
        if bottoms:
            merged |= {x: (bottoms[number, x], cells[x]) for x in cells if (number, x) in bottoms}
        yield number, cells
        previous = number


def _has_header(sheet: Sheet, options: FileOptions) -> bool:
    top = islice(sheet.rows(), MAX_LINES_ABOVE_HEADER)
    return any(is_header(_header_names(cells), options) for _, cells in top)


def _read_sheet(sheet: Sheet, source: SourceFile) -> Iterator[AnyRow]:
    merges = sheet.merges()
    rows = _filled_rows(sheet, merges, source)
    if (first := next(rows, None)) is None:
        return
    rows = chain([first], rows)
    if source.options.columns:
        left = min(min(cells) for _, cells in islice(sheet.rows(), MAX_LINES_ABOVE_HEADER))
        previous, names = first[0] - 1, dict(enumerate(source.options.columns, left))
    else:
        previous, names, rows = _find_header(rows, merges, source)
    source.line = previous
    table = Table(source, list(names.values()))
    keys = dict(zip(names, table.keys, strict=False))
    for number, cells in rows:
        for _ in range(previous + 1, number):
            yield SpareRow({})
        source.line = previous = number
        # A cell under no heading is kept, but is no part of the message.
        columns = sorted(keys.keys() | cells.keys())
        record = {keys.get(each) or f"column {each + 1}": cells.get(each) for each in columns}
        formulas = [name for name, value in record.items() if type(value) is Uncalculated]
        record |= {name: str(record[name]) for name in formulas}
        try:
            _check_values(record, formulas, table)
            if row := table.row([cell_text(cells.get(column)) for column in keys], record):
                yield row
        except InputError as error:
            yield source.bad_row(error, record)


def _find_header(
    rows: Iterator[SheetRow], merges: list[Merge], source: SourceFile
) -> tuple[int, dict[int, str], Iterator[SheetRow]]:
    """The number of the header's last row, its names by column, and the rows below it."""
    number, cells = find_header(rows, lambda row: _header_names(row[1]), source)
    names = _texts(cells)
    # A header of several rows: the cells that are merged over all of them come again.
    for below, cells in rows:
        lower = _texts(cells)
        repeated = [name for column, name in lower.items() if names.get(column) == name]
        is_merged = any(merge.top <= number < below <= merge.bottom for merge in merges)
        if not (is_merged and is_header(repeated, source.options)):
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
                "open the workbook in a spreadsheet and save it",
                "uncalculated",
                column=name,
            )
    for name, *_ in (*labels, *(mapping.id if len(mapping.id) == 1 else ())):
        if isinstance(record[name], dt.date | dt.time | dt.timedelta):
            raise InputError(
                f"{name!r} is the date or time {record[name]}, as a spreadsheet makes of 1-2 "
                "or 3/4: format the column as text and enter it again",
                "became_a_date",
                column=name,
            )


def _header_names(cells: dict[int, Any]) -> list[str]:
    return list(_texts(cells).values())


def _texts(cells: dict[int, Any]) -> dict[int, str]:
    return {column: text for column in sorted(cells) if (text := trim(cell_text(cells[column])))}
