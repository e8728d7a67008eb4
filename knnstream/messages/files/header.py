"""Find a table's header and its delimiter."""

import csv
from itertools import islice
from typing import NamedTuple

from knnstream.errors import InputError
from knnstream.messages.files.lines import Lines, check_decoded
from knnstream.messages.files.mapping import FieldMapping, list_names, name_of_text
from knnstream.messages.files.rows import FileOptions

DELIMITERS = ",\t;|"
# The delimiter of a table with a single column: a character that texts do not hold.
NO_DELIMITER = "\x1f"
MAX_LINES_ABOVE_HEADER = 30


class Header(NamedTuple):
    names: list[str]
    delimiter: str


class NoHeader(InputError):
    """No line names a text column. `names` are the cells of the widest line."""

    names: list[str]


def header_in(line: str, options: FileOptions) -> Header | None:
    """This line as a header, or None unless it names the columns that a message needs."""
    names, delimiter = _widest_split(line)
    if is_header(names, options):
        return Header(names, delimiter if delimiter in line else NO_DELIMITER)
    return None


def is_header(names: list[str], options: FileOptions) -> bool:
    """Whether these are the names of the columns that a message needs."""
    # Which of two like names is meant is for the table's own mapping to refuse.
    mapping = FieldMapping([name for name in dict.fromkeys(names) if name], options)
    # Without a text column, any unknown column could be the text under another name.
    all_known = (mapping.id or mapping.title) and 1 < len(mapping.used) == len(names)
    return bool(mapping.text or all_known)


def no_header(where: str, names: list[str], options: FileOptions) -> NoHeader:
    error = NoHeader(
        f"{where}: no column {name_of_text(options)} among {list_names(names)}: "
        "name the text's column with --text-field, or give --columns if there is no header",
        "no_text_column",
    )
    error.names = names
    return error


def find_header(lines: Lines, file: str, options: FileOptions) -> tuple[int, Header]:
    """Read past any titles and notes. Return the header's line number and the header."""
    widest: tuple[int, list[str]] = (1, [])
    for number, line in islice(lines, MAX_LINES_ABOVE_HEADER):
        try:
            check_decoded(line, options.encoding)
            if header := header_in(line, options):
                return number, header
        except InputError as error:
            raise InputError(f"{file}:{number}: {error}") from None
        if len(names := _widest_split(line).names) > len(widest[1]):
            widest = (number, names)
    raise no_header(f"{file}:{widest[0]}", widest[1], options)


def given_header(first_line: str, where: str, options: FileOptions) -> Header:
    """The header of --columns, with the delimiter that splits the first line to match.

    A tab is tried first: a text between tabs often holds commas, and seldom the reverse.
    """
    names = list(options.columns)
    for delimiter in (NO_DELIMITER, "\t", *DELIMITERS):
        if len(names) in (len(_cells(first_line, delimiter)), first_line.count(delimiter) + 1):
            return Header(names, delimiter)
    raise InputError(
        f"{where}: the row does not have the {len(names)} cells of --columns",
        "cell_count",
        count=len(names),
    )


def trimmed(cells: list[str]) -> list[str]:
    """The cells without the empty ones at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _widest_split(line: str) -> Header:
    splits = [Header(trimmed(_cells(line, delimiter)), delimiter) for delimiter in DELIMITERS]
    widest = max(splits, key=lambda split: len(split.names))
    if len(widest.names) == 1:
        return min(splits, key=lambda split: len("".join(split.names)))
    return widest


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]
