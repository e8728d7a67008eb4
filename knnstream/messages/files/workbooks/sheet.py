"""What the readers of both workbook formats hand on."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

# The number of a row, from 1, and the values of its cells that are not empty, by column from 0.
SheetRow = tuple[int, dict[int, Any]]

PASSWORD = "the workbook has a password: save a copy without one"


class Uncalculated(str):
    """The text of a formula whose value the file does not hold."""


class Merge(NamedTuple):
    """Merged cells. Only the one at the top left has a value."""

    top: int
    bottom: int
    column: int


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    rows: Callable[[], Iterator[SheetRow]]  # those that have a value, in order
    merges: Callable[[], list[Merge]]


def filled_rows(sheet: Sheet, merges: list[Merge]) -> Iterator[SheetRow]:
    """The rows, with the value of cells that are merged downwards repeated in each."""
    waiting = sorted(merges, reverse=True)
    open_merges: dict[int, tuple[int, Any]] = {}  # by column: the last row, and the value
    for number, cells in sheet.rows():
        for column, (bottom, value) in list(open_merges.items()):
            if number > bottom:
                del open_merges[column]
            else:
                cells[column] = value  # Also over a value that the merge hides.
        while waiting and waiting[-1].top <= number:
            top, bottom, column = waiting.pop()
            if top == number < bottom and column in cells:
                open_merges[column] = bottom, cells[column]
        yield number, cells


def column_letters(column: int) -> str:
    """A column's name in a spreadsheet.

    >>> [column_letters(each) for each in (0, 25, 26, 16_383)]
    ['A', 'Z', 'AA', 'XFD']
    """
    before, last = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)
