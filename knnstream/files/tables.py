"""CSV and TSV, as spreadsheets and databases write them."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from knnstream.errors import InputError
from knnstream.files.cells import message_fields
from knnstream.files.fields import Layout, list_names
from knnstream.files.lines import MAX_LINE_CHARS, Lines, check_decoded, check_length
from knnstream.files.rows import BadRow, FileOptions, Row

DELIMITERS = ",\t;|"
MAX_LINES_ABOVE_HEADER = 30

_NO_DELIMITER = "\x1f"


def read_table(lines: Lines, name: str, options: FileOptions) -> Iterator[Row | BadRow]:
    if options.columns:
        first = next(lines)
        lines = chain([first], lines)
        header = list(options.columns)
        delimiter = _delimiter_for(first, len(header), name)
        number = first[0]
    else:
        number, header, delimiter = _find_header(lines, name, options)
    try:
        layout = Layout(header, options)
        if layout.missing:
            raise InputError(
                f"no column {list_names(sorted(layout.missing))}; "
                f"the columns are {list_names(header)}"
            )
    except InputError as error:
        raise InputError(f"{name}:{number}: {error}") from None

    for row in _split_rows(lines, name, delimiter, options.encoding):
        if isinstance(row, BadRow):
            yield row
            continue
        number, cells = row
        if _trimmed(cells) in ([], header):
            continue
        try:
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise InputError(
                    f"{len(cells)} cells under {len(header)} columns: "
                    f"a text that holds {delimiter!r} or a line break needs quotes"
                )
            record = dict(zip(header, cells, strict=False))
            yield Row(name, number, message_fields(record, layout), record, layout.used)
        except InputError as error:
            yield BadRow(f"{name}:{number}", str(error))


def header_in(line: str, options: FileOptions) -> tuple[list[str], str] | None:
    """Return the column names and the delimiter, if this line is a table's header."""
    names, delimiter = _widest_split(line)
    # Which of two like names is meant is for the caller's own layout to refuse.
    layout = Layout([name for name in dict.fromkeys(names) if name], options)
    if layout.text:
        return names, delimiter if delimiter in line else _NO_DELIMITER
    # Without a text column, any unknown column could be the text under another name.
    if layout.id and 1 < len(layout.used) == len(names):
        return names, delimiter
    return None


def _find_header(lines: Lines, name: str, options: FileOptions) -> tuple[int, list[str], str]:
    """Skip titles and notes, up to the first line that names the text column."""
    widest: tuple[int, list[str]] = (1, [])
    for number, line in islice(lines, MAX_LINES_ABOVE_HEADER):
        try:
            check_decoded(line, options.encoding)
            if found := header_in(line, options):
                return number, *found
        except InputError as error:
            raise InputError(f"{name}:{number}: {error}") from None
        if len(names := _widest_split(line)[0]) > len(widest[1]):
            widest = (number, names)
    raise InputError(
        f"{name}:{widest[0]}: no column {options.text_field or 'text'!r} among "
        f"{list_names(widest[1])}: name it with --text-field, or give --columns if there is "
        "no header"
    )


def _widest_split(line: str) -> tuple[list[str], str]:
    splits = [(_trimmed(_cells(line, delimiter)), delimiter) for delimiter in DELIMITERS]
    names, delimiter = max(splits, key=lambda split: len(split[0]))
    if len(names) == 1:
        return min(splits, key=lambda split: len("".join(split[0])))
    return names, delimiter


def _delimiter_for(first: tuple[int, str], columns: int, name: str) -> str:
    """A tab comes first: a text between tabs often holds commas, and seldom the reverse."""
    number, line = first
    for delimiter in (_NO_DELIMITER, "\t", *DELIMITERS):
        if len(_cells(line, delimiter)) == columns:
            return delimiter
    raise InputError(f"{name}:{number}: the row does not have the {columns} cells of --columns")


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _split_rows(
    lines: Lines, name: str, delimiter: str, encoding: str
) -> Iterator[tuple[int, list[str]] | BadRow]:
    """Yield each row's first line number and its cells. A quoted cell may span lines."""
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        for number, line in lines:
            taken.append((number, line))
            # A strict reader takes a space after the closing quote for a mistake.
            yield line.rstrip(" \n") + "\n"

    csv.field_size_limit(MAX_LINE_CHARS)
    while True:
        taken.clear()
        reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        try:
            check_length(taken[-1][1], lines)
            cells = _unquoted(taken, delimiter) if cells is None else cells
            check_decoded("".join(cells), encoding)
        except InputError as error:
            yield BadRow(f"{name}:{taken[0][0]}", str(error))
        else:
            yield taken[0][0], [cell.strip() for cell in cells]


def _unquoted(taken: Sequence[tuple[int, str]], delimiter: str) -> list[str]:
    """Most programs that write tabs quote nothing, so there a text may begin with a quote."""
    if delimiter in ("\t", _NO_DELIMITER) and len(taken) == 1:
        return taken[0][1].split(delimiter)
    reach = f", which takes the lines up to {taken[-1][0]} with it" if len(taken) > 1 else ""
    raise InputError(f"a quote is not closed at the end of its cell{reach}")
