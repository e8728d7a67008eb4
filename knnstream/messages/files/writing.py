"""Write rows as CSV, a workbook, Parquet or JSON Lines, so that the readers read them back.

An output's name gives its format, and it is written whole or not at all.
"""

import codecs
import datetime as dt
import os
import pickle
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import accumulate, chain, count, zip_longest
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
from msgspec import Raw

from knnstream.atomic import atomic_write, scratch_folder
from knnstream.batches import full_batches
from knnstream.errors import InputError, needs_extra
from knnstream.events import FIRST, Learn, labels_by_question
from knnstream.messages.files.mapping import AS_WRITTEN, joint_in, plain_name
from knnstream.messages.files.rows import AnyRow, Row
from knnstream.messages.files.tables import doubtful_labels, is_as_read
from knnstream.messages.origins import COLUMNS, origin_cells
from knnstream.messages.values import (
    MAX_EXACT_NUMBER,
    as_number,
    cell_text,
    encode_json,
    is_float_like,
    is_plain,
)
from knnstream.settings import ModelSettings
from knnstream.side_fields import fields_in, own_title

OutputRow = Mapping[str, Any]

SUFFIXES = (".csv", ".xlsx", ".parquet", ".jsonl")

_BATCH_SIZE = 100
_NUMBER_LIKE = re.compile(r"(?i:true|false)|\$?\d+[-.,:/%][-\d.,:/% ]*")
# What a spreadsheet would not leave as it is.
_WOULD_CHANGE = re.compile(
    r"""\s*(?:
        (?! -+\Z | -\d{1,11} (?:,\d{3})* (?:\.\d+)? (?:[eE]-\d+|%)? \Z )
        [=+\-@＝＋－＠]                            # a formula, but not a dash or a negative number
      | (?: \d{12,} | 0\d+                         # an id that loses digits or zeros
          | \d+[eE]\d+ | \d\d?[-/]\d\d?            # a code that is taken for a power or a date
        ) \s*\Z
    )""",
    re.VERBOSE,
)
_NEEDS_QUOTES = re.compile('[,;|"\t\r\n]|^[ \ufeff]')

# Excel's own limits. A cell's characters are counted in UTF-16, where an emoji is two.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARS = 32_767

_FIRST_YEAR = 1901  # Excel has no dates before 1900, and counts that year's days wrongly.
_COLUMN_WIDTH = 20
_UNSAFE = re.compile(r"_(?=x[0-9A-Fa-f]{4})|[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_STYLES: dict[type, dict[str, Any]] = {
    str: {"quote_prefix": True},  # It stays text even when someone edits the cell.
    int: {"num_format": "0"},  # The default shows 1.23457E+11.
    dt.datetime: {"num_format": "yyyy-mm-dd hh:mm:ss"},
    dt.date: {"num_format": "yyyy-mm-dd"},
    dt.time: {"num_format": "hh:mm:ss"},
    dt.timedelta: {"num_format": "[h]:mm:ss"},
}


class Added(NamedTuple):
    """What is added to each row: a JSON object, under a `name` that no row uses.

    A table has a column for each of its `fields`, which are given with their types.
    """

    name: str
    fields: Mapping[str, type]
    # The files whose rows these are, all of them and in order. Parquet copies their columns.
    sources: Sequence[Path] = ()


class Draft:
    """The rows of an output, which wait in the `spool` until all their columns are known."""

    def __init__(self, path: Path, spool: IO[bytes], added: Added | None) -> None:
        self.columns: dict[str, None] = {}  # in the order in which they first appeared
        self.rows = 0
        self.on_progress: Callable[[int], object] = lambda _: None  # Gets `rows`, at each batch.
        self.path, self.added = path, added or Added("", {})
        self._suffix, self._spool, self._batches = path.suffix.lower(), spool, 0

    def add(self, records: Sequence[OutputRow], results: Sequence[bytes] = ()) -> None:
        """Add rows, and for each one the JSON object that is `Added` to it."""
        self.columns |= dict.fromkeys(chain.from_iterable(records))
        self.rows += len(records)
        if self._suffix == ".xlsx":  # Refuse now, and not after the last row.
            _check_fits(self.rows, MAX_ROWS - 1, "rows")
        pickle.dump((records, results), self._spool)
        self._batches += 1
        self.on_progress(self.rows)

    @property
    def added_name(self) -> str:
        """`result`, or else `result2` and so on: the first that no column could be taken for."""
        taken = set(map(plain_name, self.columns))
        endings = [""] if self._suffix == ".jsonl" else self.added.fields
        names = (f"{self.added.name}{number}" for number in chain([""], count(2)))
        return next(x for x in names if taken.isdisjoint(plain_name(x + end) for end in endings))

    def name_of(self, field: str) -> str:
        """The name by which an option such as --label-field finds an added field."""
        return f"{self.added_name}{'.' if self._suffix == '.jsonl' else '_'}{field}"

    @property
    def header(self) -> list[str]:
        return [*self.columns, *map(self.name_of, self.added.fields)]

    def entries(self) -> Iterator[tuple[OutputRow, bytes | None]]:
        self._spool.seek(0)
        for _ in range(self._batches):
            self.on_progress(self.rows)
            yield from zip_longest(*pickle.load(self._spool))

    def table(self) -> Iterator[list[Any]]:
        """The rows, each with a value for each name of the `header`."""
        for record, result in self.entries():
            added = msgspec.json.decode(result or b"{}")
            for name, answer in added.get("answers", {}).items():
                added |= {f"{name}_{key}": value for key, value in answer.items()}
            yield [*map(record.get, self.columns), *map(added.get, self.added.fields)]


@contextmanager
def open_output(path: Path, added: Added | None = None) -> Iterator[Draft]:
    """Yield a draft to add rows to. It takes the place of `path` if the block ends well."""
    save = _saver(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file")
    folder = path.resolve().parent  # The system's temporary folder may be held in memory.
    if not os.access(folder, os.W_OK):
        raise InputError(f"{path}: its folder is missing, or may not be written to")
    with tempfile.TemporaryFile(dir=folder) as spool:
        draft = Draft(path, spool, added)
        yield draft
        with atomic_write(path) as file:
            save(draft, file)


def write_rows(path: Path, records: Iterable[OutputRow]) -> None:
    with open_output(path) as draft:
        for batch in full_batches(records, _BATCH_SIZE):
            draft.add(batch)


def write_examples(
    path: Path,
    examples: Collection[Learn],
    model: ModelSettings | None = None,
    on_progress: Callable[[int], object] = lambda done: None,
) -> None:
    """Write a file from which `learn` takes the very same examples."""
    model = model or ModelSettings()
    separator, columns = model.separator, {FIRST: "label"} | {x: x for x in model.questions}
    labels: set[str] = set()
    for batch in full_batches(examples, _BATCH_SIZE):
        on_progress(0)  # A server lets its requests go first there.
        labels.update(*(own for each in batch for own in labels_by_question(each).values()))
    # A label that would be read as something else, such as None or 1.0, goes in a list.
    listed = {x for x in labels if is_float_like(x) or joint_in(x, separator, labels.__contains__)}
    listed.update(doubtful_labels(labels))

    def record(example: Learn) -> OutputRow:
        cells: dict[str, Any] = {"id": example.id, "title": example.title, "text": example.text}
        for question, own in labels_by_question(example).items():
            is_list = len(own) > 1 or own[0] in listed or not is_plain(own[0])
            cells[columns[question]] = own if is_list else own[0]
        return exact(cells | origin_cells(example), path.suffix)

    with open_output(path) as draft:
        draft.on_progress = on_progress
        draft.columns |= dict.fromkeys(
            ["id", "title", "text", *columns.values(), *COLUMNS, AS_WRITTEN]
        )
        for batch in full_batches(examples, _BATCH_SIZE):
            draft.add(list(map(record, batch)))


def exact(message: OutputRow, suffix: str) -> OutputRow:
    """The row from which such a file gives back just this id, title, text and side fields."""
    row = dict(message)
    if fields := fields_in(row.get("title", "")):
        row |= fields | row | {"title": own_title(row["title"])}
    if suffix.lower() == ".jsonl":  # Only an id such as 1.23457e+18 would be doubted.
        marks = ["id"] if is_float_like(row["id"]) and "e" in row["id"].lower() else []
    else:
        marks = [name for name in ("id", "title", "text") if not is_as_read(row.get(name, ""))]
        for name, cell in list(row.items()):
            # The reader drops a tab in front, which keeps a spreadsheet from making a number.
            looks_numeric = suffix.lower() == ".csv" and _NUMBER_LIKE.fullmatch(str(cell))
            if isinstance(cell, str) and (looks_numeric or cell.startswith("\t")):
                row[name] = "\t" + cell
    return row | {AS_WRITTEN: " ".join(marks)} if marks else row


def as_copied(row: AnyRow, suffix: str) -> OutputRow:
    """A row's record, marked if a table would not give its id back, such as JSON's "1.0"."""
    id = row.fields.get("id", "") if isinstance(row, Row) else ""
    if suffix.lower() == ".jsonl" or is_as_read(id) or AS_WRITTEN in row.record:
        return row.record
    return row.record | {AS_WRITTEN: "id"}


def _saver(path: Path) -> Callable[[Draft, IO[bytes]], None]:
    """A missing extra is named here, before the rows are made."""
    match path.suffix.lower():
        case ".csv":
            return _save_csv
        case ".jsonl":
            return _save_json
        case ".xlsx":
            with needs_extra("excel", "writing a workbook"):
                import xlsxwriter  # noqa: F401
            return _save_workbook
        case ".parquet":
            from knnstream.messages.files.parquet import write_parquet

            return lambda draft, file: write_parquet(
                file, draft.header, draft.table, draft.added.fields.values(), draft.added.sources
            )
    raise InputError(f"{path}: the name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}")


def _save_json(draft: Draft, file: IO[bytes]) -> None:
    name = draft.added_name
    for record, result in draft.entries():
        file.write(encode_json({**record, name: Raw(result)} if result else record) + b"\n")


def _save_csv(draft: Draft, file: IO[bytes]) -> None:
    file.write(codecs.BOM_UTF8)  # Without it, Excel reads the system's own encoding.
    for row in chain([draft.header], draft.table()):
        file.write(",".join(map(_csv_cell, row)).encode() + b"\r\n")


def _csv_cell(value: Any) -> str:
    if value is None:
        return ""
    text = cell_text(value)
    if _WOULD_CHANGE.match(text) and not isinstance(value, float) and text[0] != "\t":
        # A tab keeps a cell text. Unlike an apostrophe it is not seen, and readers strip it.
        text = "\t" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _save_workbook(draft: Draft, file: IO[bytes]) -> None:
    """One sheet, in which each value keeps its type and no text is a formula."""
    import xlsxwriter

    widths = [1] * len(draft.header)  # how many cells each column's longest value takes
    for row in draft.table():
        widths = list(map(max, widths, map(len, map(_cells, row))))
    header = [
        f"{name} (continued {number})" if number else name
        for name, width in zip(draft.header, widths, strict=True)
        for number in range(width)
    ]
    starts = [0, *accumulate(widths)]
    _check_fits(len(header), MAX_COLUMNS, "columns")
    with scratch_folder(draft.path.resolve().parent) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options)
        styles = {kind: book.add_format(style) for kind, style in _STYLES.items()}
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, max(len(header) - 1, 0), _COLUMN_WIDTH)
        sheet._escape_control_characters = _escaped
        for column, name in enumerate(header):
            sheet.write_string(0, column, name, styles[str])
        for number, row in enumerate(draft.table(), 1):
            for start, value in zip(starts, row, strict=False):
                for column, cell in enumerate(_cells(value), start):
                    write = sheet.write_string if isinstance(cell, str) else sheet.write
                    write(number, column, cell, styles.get(type(cell)))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError


def _as_cell(value: Any) -> Any:
    """The value if a cell can hold it exactly, and otherwise its text."""
    match value:
        case Raw() | Decimal():
            number = as_number(value)
            return number if isinstance(number, str) else _as_cell(number)
        case int() | float() if abs(value) < MAX_EXACT_NUMBER:
            return value
        case dt.date() | dt.time() if getattr(value, "tzinfo", None) is None:
            return value if getattr(value, "year", _FIRST_YEAR) >= _FIRST_YEAR else str(value)
        case dt.timedelta() if value.days >= 0:
            return value
    return cell_text(value)


def _cells(value: Any) -> list[Any]:
    """The cells that hold a value. An empty one takes none, and a very long text several."""
    cell, safe = _as_cell(value), MAX_CELL_CHARS // 2
    is_long = isinstance(cell, str) and len(cell) > safe
    if is_long and len(cell.encode("utf-16-le")) > 2 * MAX_CELL_CHARS:
        return [cell[start : start + safe] for start in range(0, len(cell), safe)]
    return [] if cell == "" else [cell]


def _escaped(value: object) -> str:
    """XlsxWriter's own escaping misses a text such as _x0041_x0042_, whose two codes overlap."""
    return _UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))


def _check_fits(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(
            f"there are more than {limit:,} {unit}, which a workbook cannot hold, so nothing was "
            "written: write .csv, .parquet or .jsonl",
            "not_for_excel",
        )
