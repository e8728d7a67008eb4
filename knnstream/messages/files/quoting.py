"""Split a table's lines into rows of cells, where a quote may or may not open a quoted cell.

Spreadsheets quote a cell that holds a delimiter, a quote or a line break. Most programs that
write tabs quote nothing, so that there a text may simply begin with a quote.
"""

import csv
import re
from collections import deque
from collections.abc import Iterator

from knnstream.errors import InputError
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.messages.files.header import NO_DELIMITER, Header, trimmed
from knnstream.messages.files.lines import (
    BOM,
    MAX_LINE_CHARS,
    CannotResume,
    Lines,
    check_decoded,
    check_length,
)
from knnstream.messages.files.rows import BadRow, FileOptions, Format, unread

MAX_ROW_LINES = MAX_MESSAGE_BYTES // 2  # In a message, a line end takes two bytes.

_DIGITS = re.compile(r"\d+")


class RowSplitter:
    """Iterates over the rows of a table: the number of each one's first line, and its cells."""

    def __init__(self, lines: Lines, file: str, header: Header, options: FileOptions) -> None:
        self._lines = lines
        self._file = file
        self._delimiter = header.delimiter
        self._width = len(header.names)
        self._options = options
        self._often_unquoted = header.delimiter in ("\t", "|", NO_DELIMITER)
        self._read_ahead: deque[tuple[int, str]] = deque()
        csv.field_size_limit(2 * MAX_LINE_CHARS)

    def __iter__(self) -> Iterator[tuple[int, list[str]] | BadRow]:
        while first := self._next_line():
            number, line = first[0], first[1].removeprefix(BOM)
            if line.isspace() and self._delimiter not in line:
                continue
            taken = [(number, line)]
            try:
                check_length(number, line, self._lines)
                is_quoted = '"' in line and self._options.quotes is not False
                cells = self._quoted(taken) if is_quoted else self._unquoted(line)
                check_decoded("".join(cells), self._options.encoding)
            except InputError as error:
                record = unread("".join(line for _, line in taken))
                yield BadRow(f"{self._file}:{number}", error.detail, record)
            else:
                yield number, cells

    def _next_line(self) -> tuple[int, str] | None:
        return self._read_ahead.popleft() if self._read_ahead else next(self._lines, None)

    def _unquoted(self, line: str) -> list[str]:
        return line.rstrip("\r\n").split(self._delimiter)

    def _quoted(self, taken: list[tuple[int, str]]) -> list[str]:
        """The cells of a row that holds a quote. Any further lines of it are added to `taken`."""
        guessing = self._options.quotes is None
        unquoted = self._unquoted(taken[0][1])
        can_be_unquoted = guessing and self._often_unquoted and self._fits(unquoted)
        cells = None
        try:
            feed = self._feed(taken)
            cells = next(
                csv.reader(feed, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            )
        except csv.Error:
            pass
        except CannotResume:
            if not can_be_unquoted:
                raise
        if can_be_unquoted and not (cells and self._fits(cells)):
            self._read_ahead.extendleft(reversed(taken[1:]))
            del taken[1:]
            return unquoted
        reach = f", which takes the lines up to {taken[-1][0]} with it" if taken[1:] else ""
        if cells is None:
            raise InputError(
                f"a quote is not closed at the end of its cell{reach}: "
                "double the quotes inside a quoted text, or pass --no-quotes",
                "open_quote",
            )
        if guessing and reach and self._are_rows([line for _, line in taken]):
            raise InputError(
                f"a text begins with a quote{reach}, though they look like rows: "
                "pass --no-quotes if they are, or --quotes if they are one text",
                "doubtful_quote",
            )
        return cells

    def _feed(self, taken: list[tuple[int, str]]) -> Iterator[str]:
        """The first line, and as many more as the reader asks for, which are added to `taken`."""
        chars = quotes = 0
        while True:
            line = taken[-1][1]
            quotes += line.count('"')
            # A strict reader takes a space after the closing quote for a mistake.
            ends_row = not quotes % 2 and (bare := line.rstrip(" \r\n")).endswith('"')
            yield bare + "\n" if ends_row else line
            if not (following := self._next_line()):
                return
            taken.append(following)
            chars += len(line)
            if chars + len(following[1]) >= MAX_LINE_CHARS or len(taken) > MAX_ROW_LINES:
                raise CannotResume(
                    f"{taken[0][0]}: a quote is not closed within {MAX_LINE_CHARS:,} characters "
                    f"or {MAX_ROW_LINES:,} lines: close it, or pass --no-quotes",
                    "open_quote",
                )

    def _fits(self, cells: list[str]) -> bool:
        return len(trimmed([cell.strip() for cell in cells])) <= self._width <= len(cells)

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether the lines of one quoted row could as well be a row each."""
        rows = [line.split(self._delimiter) for line in lines if line.strip()]
        if self._width == 1:
            return self._options.format is not Format.CSV
        if self._often_unquoted:
            return self._fits(rows[0]) and any(map(self._fits, rows[1:]))
        # Texts are full of commas, so it also takes a column that looks the same on each line.
        shapes = [[_DIGITS.sub("0", cell.strip()) for cell in row] for row in rows]
        return all(len(row) >= self._width for row in rows) and any(
            len(set(column)) == 1 and column[0]
            for aligned in (shapes, [row[::-1] for row in shapes])
            for column in zip(*aligned, strict=False)
        )
