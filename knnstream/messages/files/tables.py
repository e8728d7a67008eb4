"""Tables, as spreadsheets and databases write them: the header, the rows below it, CSV and TSV."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from knnstream.errors import InputError
from knnstream.events import FIRST
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.messages.files.lines import (
    BOM,
    MAX_LINE_CHARS,
    CannotResume,
    Lines,
    check_decoded,
    check_length,
    with_plain_ends,
)
from knnstream.messages.files.mapping import FieldMapping, name_of_text, to_row, unique_names
from knnstream.messages.files.rows import (
    AnyRow,
    BadRow,
    FileOptions,
    Format,
    Row,
    SourceFile,
    SpareRow,
    unread,
)
from knnstream.messages.parser import decode_record
from knnstream.messages.values import (
    MAX_EXACT_NUMBER,
    NULL_MARKS,
    NULL_VALUES,
    cell_text,
    is_float_like,
    is_plain,
    list_names,
    lost_digits,
    respell,
)

T = TypeVar("T")

DELIMITERS = ",\t;|"
# The delimiter of a table with a single column: a character that texts do not hold.
NO_DELIMITER = "\x1f"
MAX_LINES_ABOVE_HEADER = 30

MAX_ROW_LINES = MAX_MESSAGE_BYTES // 2  # In a message, a line end takes two bytes.

_ENDS_IN_QUOTED_CELL = re.compile(rf'(?:\A|[{DELIMITERS}])"(?:[^"]|"")*+\Z')
_DIGITS = re.compile(r"\d+")

_TOTAL = re.compile(r"(?:(?:Grand )?Totals?|TOTAL|Sub-?total|Sum|合计|总计|小计|合計|總計)[:：]?")
_AMOUNT = re.compile(r"[-+$€£¥]?\d[\d., ]*%?")
_CONTINUED = re.compile(r"(.*) \(continued \d+\)", re.DOTALL)
_DOCCANO_JOINT = re.compile(r"(?<=\S)#(?=[^#\s])")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_NULL_FIELDS = NULL_VALUES | {"N/A", "n/a"}  # for an id, a title or `forget`
# A missing value to R, Python, a person or a localised spreadsheet, or else a category.
_PERHAPS_NULL = re.compile(r"NA|None|(?i:null|nan|#?n/a)|[-–—?？]+|#NV|#N/[A-Z]|#[A-Z/0]+[!?]")

# Real tables expand 5 to 50 times. Below the size, any ratio is harmless.
MAX_EXPANSION = 200
HARMLESS_BYTES = 100_000_000
# A value that many rows point to takes no more memory than once, so only time is at stake.
HARMLESS_REPEATS = 2_000_000_000


class Header(NamedTuple):
    names: list[str]
    delimiter: str


def find_header(rows: Iterable[T], names_of: Callable[[T], list[str]], source: SourceFile) -> T:
    """Read past any titles and notes, and return the row that is the header."""
    widest: tuple[int, list[str]] = (source.line, [])
    for row in islice(rows, MAX_LINES_ABOVE_HEADER):
        if is_header(names := names_of(row), source.options):
            return row
        if len(names) > len(widest[1]):
            widest = source.line, names
    source.line, names = widest
    source.columns.update(dict.fromkeys(unique_names(names)))  # for a preview to offer
    raise InputError(
        f"no column {name_of_text(source.options)} among {list_names(names)}: "
        "name the text's column with --text-field, or give --columns if there is no header",
        "no_text_column",
    )


def is_header(names: list[str], options: FileOptions) -> bool:
    """Whether these are the names of the columns that a message needs."""
    # Which of two like names is meant is for the table's own mapping to refuse.
    mapping = FieldMapping([name for name in dict.fromkeys(names) if name], options)
    # Without a text column, any unknown column could be the text under another name.
    all_known = (mapping.id or mapping.title) and 1 < len(mapping.used) == len(names)
    return bool(mapping.text or all_known)


def split_header(line: str, encoding: str) -> Header:
    """A line as a header, split by the delimiter that gives it the most names."""
    check_decoded(line, encoding)
    splits = [Header(trimmed(_cells(line, delimiter)), delimiter) for delimiter in DELIMITERS]
    names, delimiter = max(splits, key=lambda split: len(split.names))
    if len(names) == 1:  # The right delimiter, if any, is the one that is not left in the name.
        names, delimiter = min(splits, key=lambda split: len("".join(split.names)))
    return Header(names, delimiter if delimiter in line else NO_DELIMITER)


def _given_header(first_line: str, options: FileOptions) -> Header:
    """The header of --columns, with the delimiter that splits the first line to match.

    A tab is tried first: a text between tabs often holds commas, and seldom the reverse.
    """
    names = list(options.columns)
    for delimiter in (NO_DELIMITER, "\t", *DELIMITERS):
        if len(names) in (len(_cells(first_line, delimiter)), first_line.count(delimiter) + 1):
            return Header(names, delimiter)
    raise InputError(
        f"the row does not have the {len(names)} cells of --columns",
        "cell_count",
        count=len(names),
    )


def trimmed(cells: list[str]) -> list[str]:
    """The cells without the empty ones at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _cells(line: str, delimiter: str) -> list[str]:
    lines = io.StringIO(line[:100_000], newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [trim(cell) for cell in next(reader, [])]


def _with_wrapped_names(line: str, rest: Lines) -> str:
    """A header goes on in the next lines if one of its names has a line break."""
    for _ in range(MAX_LINES_ABOVE_HEADER):
        if line.count('"') % 2 and _ENDS_IN_QUOTED_CELL.search(line[:100_000]):
            line += next(rest, "")
    return line


class RowSplitter:
    """Iterates over the cells of each row of a table, where a quote may or may not be quoting.

    Spreadsheets quote a cell that holds a delimiter, a quote or a line break. Most programs that
    write tabs quote nothing, so that there a text may simply begin with a quote.
    """

    def __init__(self, lines: Lines, source: SourceFile, header: Header) -> None:
        self._lines = lines
        self._source = source
        self._delimiter = header.delimiter
        self._width = len(header.names)
        self._options = source.options
        self._often_unquoted = header.delimiter in ("\t", "|", NO_DELIMITER)
        self._read_ahead: deque[tuple[int, str]] = deque()  # lines with their numbers
        csv.field_size_limit(2 * MAX_LINE_CHARS)

    def __iter__(self) -> Iterator[list[str] | BadRow]:
        while first := self._next_line():
            number, line = first[0], first[1].removeprefix(BOM)
            if line.isspace() and self._delimiter not in line:
                continue
            taken = [(number, line)]
            row: list[str] | BadRow
            try:
                check_length(line, self._lines)
                is_quoted = '"' in line and self._options.quotes is not False
                row = self._quoted(taken) if is_quoted else self._unquoted(line)
                check_decoded("".join(row), self._options.encoding)
            except InputError as error:
                record = unread("".join(line for _, line in taken))
                row = BadRow(f"{self._source.name}:{number}", error.detail, record)
            finally:
                self._source.line = number  # A row is reported at its first line.
            yield row

    def _next_line(self) -> tuple[int, str] | None:
        if self._read_ahead:
            return self._read_ahead.popleft()
        line = next(self._lines, None)
        return None if line is None else (self._source.line, line)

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
                    f"a quote is not closed within {MAX_LINE_CHARS:,} characters "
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


class Table:
    """The rows below a header. `keys` are its names, made unique."""

    def __init__(self, source: SourceFile, names: list[str]) -> None:
        self._source = source
        self._names = names
        self.of_path = {name: x for name, x in source.path_columns.items() if name not in names}
        names = [*names, *self.of_path]
        self.keys = unique_names(names)
        # A text too long for a workbook's cell goes on in further columns: each, to its first.
        self._continued = {
            key: found[1]
            for key in self.keys
            if (found := _CONTINUED.fullmatch(key)) and found[1] in self.keys
        }
        source.columns.update((key, None) for key in self.keys if key not in self._continued)
        self.mapping = FieldMapping(names, source.options)
        if missing := sorted(self.mapping.missing):
            raise InputError(
                f"no column {list_names(missing)}; the columns are {list_names(names)}", "no_column"
            )

    def is_spare(self, cells: Iterable[str]) -> bool:
        """Whether the row is empty, or the header again."""
        return trimmed([cell.strip() for cell in cells]) in ([], self._names)

    def row(self, written: list[str], values: dict[str, Any] | None = None) -> AnyRow | None:
        """`written` has the text under each name, and `values` are those of a table with types.

        A repeat of the header gives None.
        """
        whole = self._joined(dict(zip(self.keys, written, strict=False)))
        cells = {key: trim(cell) for key, cell in whole.items()}
        record = cells if values is None else self._joined(values)
        if self.is_spare(written):
            return None if any(cells.values()) else SpareRow(record)
        cells |= self.of_path
        cells |= {name: whole[name] for name in self.mapping.exact_columns(cells)}
        if len(self._names) == 1 and self._source.line <= MAX_LINES_ABOVE_HEADER:
            # A title that is just the name of the text's column has passed for the header.
            names = re.split(f"[{DELIMITERS}]", "\t".join(map(cell_text, record.values())))
            if len({name for name, *_ in FieldMapping([*{*names}], self.mapping.options).used}) > 1:
                raise InputError(
                    "this looks like the header: remove the title above", "late_header"
                )
        row = self.message(cells, record)
        if self.mapping.id and not any(row.fields.values()):
            return SpareRow(record)  # Only other columns are filled in, as in a row of units.
        if self.mapping.as_written or not _is_total(cells.values()):
            return row
        if row.fields.get("text"):
            raise InputError(
                "this looks like a spreadsheet's row of totals: remove it", "totals_row"
            )
        return SpareRow(record)

    def message(self, cells: dict[str, str], record: dict[str, Any]) -> Row:
        """Give the `cells` that are read the values that they would have had in JSON.

        `record` is the row as the file has it, with its types if it has any.
        """
        mapping, options = self.mapping, self.mapping.options
        values: dict[str, Any] = dict(cells)
        for name, *_ in mapping.id:
            if isinstance(id := record.get(name), float) and abs(id) >= MAX_EXACT_NUMBER:
                raise InputError(f"{name!r}: {lost_digits(f'{id:.15g}')}", "rounded_id")
        for name, *_ in mapping.text:
            if cells[name] in NULL_MARKS:
                values[name] = ""
        for name, *_ in (*mapping.title, *mapping.id, *mapping.forget):
            if cells[name] in _NULL_FIELDS or cells[name] in options.null_values:
                values[name] = ""
        exact = mapping.exact_columns(cells)
        for name, *_ in (*mapping.id, *mapping.forget):
            if name not in exact:
                values[name] = _respell(name, values[name])
        for name in exact:  # A tab in front only keeps a spreadsheet from changing the cell.
            values[name] = cells[name].removeprefix("\t")
        for name, *_ in mapping.forget:
            values[name] = _TRUTH.get(values[name].casefold(), values[name])
        for name, *_ in () if options.ignore_labels else mapping.all_labels:
            values[name] = _label(name, cells[name], mapping)
        for name, *inner in mapping.used:
            if inner:  # A dotted path reaches into a cell of JSON.
                with suppress(InputError):
                    values[name] = decode_record(cells[name])

        row = to_row(self._source, values, mapping)
        row.record, fields = record, row.fields
        # An empty cell is the only way for a table to leave the text out of a correction.
        teaches = row.labels or any(map(fields.get, ("forget", *mapping.questions)))
        if options.ignore_labels:
            teaches = teaches or any(cells[name] for name, *_ in mapping.all_labels)
        if teaches and "id" in fields and fields.get("text") == "" and "title" not in fields:
            del fields["text"]
        return row

    def _joined(self, record: dict[str, Any]) -> dict[str, Any]:
        for key, first in self._continued.items():
            if rest := record.pop(key, None):
                record[first] = cell_text(record.get(first)) + cell_text(rest)
        return record


def read_table(lines: Lines, source: SourceFile) -> Iterator[AnyRow]:
    options = source.options
    if options.columns:
        header = _given_header(first := next(lines), options)
        lines = chain([first], lines)
    else:
        splits = (
            split_header(_with_wrapped_names(line, lines), options.encoding) for line in lines
        )
        header = find_header(splits, lambda split: split.names, source)
    table, width = Table(source, header.names), len(header.names)
    if table.mapping.as_written:  # An export quotes whatever needs it.
        source.options = replace(options, quotes=options.quotes is not False)

    for cells in RowSplitter(lines, source, header):
        if isinstance(cells, BadRow):
            yield cells
            continue
        try:
            if (len(cells) < width or "".join(cells[width:]).strip()) and not table.is_spare(cells):
                found = f"{len(cells)} cells" if cells[1:] else f"only {cells[0].strip()[:30]!r}"
                raise InputError(
                    f"{found} under {width} columns: remove a line that is not a row; "
                    f"a text that holds {header.delimiter!r} or a line break needs quotes",
                    "cell_count",
                    count=width,
                )
            if row := table.row(cells):
                yield row
        except InputError as error:
            names = [*table.keys, *(f"column {n + 1}" for n in range(width, len(cells)))]
            yield source.bad_row(error, dict(zip(names, map(trim, cells), strict=False)))


def _is_total(cells: Iterable[str]) -> bool:
    """Whether the row is a word such as "Total" followed by nothing but amounts."""
    word, *amounts = filter(None, cells)
    return bool(_TOTAL.fullmatch(word) and amounts) and all(map(_AMOUNT.fullmatch, amounts))


def trim(cell: str) -> str:
    return with_plain_ends(cell.strip())


def is_as_read(cell: str) -> bool:
    """Whether a table's id, title or text is sure to be read as just this."""
    return cell == trim(cell) and cell not in _NULL_FIELDS and not is_float_like(cell)


def doubtful_labels(labels: Iterable[str]) -> list[str]:
    """Those, such as None or N/A, that a cell gives only if they are known to be categories."""
    return [each for each in labels if _PERHAPS_NULL.fullmatch(each) and each not in NULL_VALUES]


def _label(column: str, cell: str, mapping: FieldMapping) -> str | list[str]:
    question = next((x for x, paths in mapping.questions.items() if paths[0][0] == column), FIRST)
    if cell in NULL_VALUES or cell in mapping.options.null_values + mapping.options.kept(question):
        return cell
    if _PERHAPS_NULL.fullmatch(cell):
        raise InputError(
            f"{column!r}: {cell!r} may be a category or stand for no label: "
            f"pass --keep-label={cell!r} or --null-value={cell!r}",
            "label_or_null",
            cell=cell,
        )
    if mapping.is_doccano and is_plain(cell) and not mapping.options.label_delimiters:
        labels = _doccano_labels(cell)
        if labels[1:]:
            return labels
    return _respell(column, cell)


def _doccano_labels(cell: str) -> list[str]:
    """doccano's CSV joins sorted labels with #, so a number at the end is part of a name.

    >>> [_doccano_labels(cell) for cell in ("C##Java", "物流#投诉", "C# basics", "shop#1")]
    [['C#', 'Java'], ['物流', '投诉'], ['C# basics'], ['shop#1']]
    """
    labels = _DOCCANO_JOINT.split(cell)
    return [cell] if labels[-1].isdigit() and labels != sorted(labels) else labels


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
            f"{MAX_EXPANSION} times: if that is real data, save it as CSV",
            "file_too_large",
        )
