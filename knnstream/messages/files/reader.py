"""Read the messages of files, folders and standard input, each by the reader of its format."""

import hashlib
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from knnstream.batches import full_batches, ready_batches
from knnstream.errors import InputError
from knnstream.events import FIRST, Labelling, Learn, labels_by_question, with_labels
from knnstream.messages.fields import listed
from knnstream.messages.files.label_studio import one_row_a_task
from knnstream.messages.files.lines import CannotResume, read_lines, read_whole, undecoded
from knnstream.messages.files.mapping import FieldMapping, joint_in, name_of_text, to_row
from knnstream.messages.files.records import read_text
from knnstream.messages.files.rows import (
    AnyRow,
    BadRow,
    FileOptions,
    Row,
    SourceFile,
    SpareRow,
    unread,
)
from knnstream.messages.files.sheets import read_workbook
from knnstream.messages.files.tables import doubtful_labels
from knnstream.messages.files.workbooks import XLS_START, XLSX_START
from knnstream.messages.message import Message
from knnstream.messages.origins import as_exported
from knnstream.messages.parser import Parser
from knnstream.messages.values import is_plain, list_names, several_or_one

Batch = list[tuple[Row, Message]]  # the rows that hold a message
# Every row of the files, with its message if it has one.
WholeBatch = list[tuple[AnyRow, Message | None]]

Taught = Mapping[str, Collection[str]]  # The categories that each question has examples of.

STANDARD_INPUT = Path("-")
_PARQUET_START = re.compile(rb"PAR[1E][\x00-\x08\x0e-\x1f]")

_FOLDER_FIELDS = ("path", "text", "label")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".parquet"}
_PART = re.compile(r"part-(\w-)?\d{5}.*|.*\.parquet")


class JoinedLabels:
    """Refuses a label that is really several: 物流#投诉, where each is also a label by itself.

    For each question it knows the `taught` labels, those read so far, and those of the
    `rows_ahead`, which are read only once a label has a mark in it.
    """

    def __init__(self, options: FileOptions, taught: Taught, rows_ahead: Iterable[AnyRow]) -> None:
        self._separator = options.separator
        self._rows_ahead = (row for row in rows_ahead if isinstance(row, Row))
        further = options.model.questions.items()
        self._categories = {name: {*own.categories, *taught.get(name, ())} for name, own in further}
        self._categories["label"] = {*taught.get(options.question, ())}
        self._seen: dict[str, set[str]] = {field: set() for field in self._categories}

    def check(self, row: Row) -> None:
        """Raise InputError if a label of the row is made of others. Lists are not checked."""
        self._note(row)
        for field, categories in self._categories.items():
            label = row.fields.get(field, [])
            is_new = isinstance(label, str) and label not in categories
            if is_new and (mark := joint_in(label, self._separator, partial(self._has, field))):
                raise InputError(f"{field} {several_or_one(label, mark)}", "one_or_several")

    def _note(self, row: Row) -> None:
        for field, seen in self._seen.items():
            seen.update(row.labels if field == "label" else listed(row.fields.get(field, ())))

    def _has(self, field: str, label: str) -> bool:
        with suppress(InputError):  # The reading proper will come to it, and report it.
            for row in self._rows_ahead:
                self._note(row)
        return label in self._seen[field] or label in self._categories[field]


class MessageReader:
    """The messages of several files, whose `partition` and `offset` are their file and line.

    `on_bad_row` is called with the place and the problem of each row that is left out.
    """

    def __init__(
        self, paths: Sequence[Path], on_bad_row: Callable[[str, str], None], batch_size: int = 500
    ) -> None:
        self.files = FileReader(paths)
        self.corrections_left_out = 0  # by `ignore_labels`
        self._has_column = False  # One that is named after the only question to read.
        self._paths = paths
        self._batch_size = batch_size
        self._on_bad_row = on_bad_row
        # For each file, a note that names its fields, until one of its rows has a text.
        self.textless: dict[str, str] = {}

    @property
    def is_pipe(self) -> bool:
        return self.files.total_bytes is None

    def batches(
        self, options: FileOptions, taught: Taught | None = None, *, wait: bool = False
    ) -> Iterator[Batch]:
        """With `wait`, a pipe is read whole first."""
        return map(messages_only, self.whole_batches(options, taught, wait=wait))

    def whole_batches(
        self, options: FileOptions, taught: Taught | None = None, *, wait: bool = False
    ) -> Iterator[WholeBatch]:
        """As `batches`, but the rows without a message stay in their places."""
        taught = taught or {}
        options = _keeping_taught(options, taught)
        held = list(self.files.all_rows(options)) if wait and self.is_pipe else None
        ahead = (held or ()) if self.is_pipe else self._read_again(options)
        joined = JoinedLabels(options, taught, ahead)
        parser = Parser(model=options.model)
        if options.question:
            every = (held or ()) if self.is_pipe else self._read_again(options)
            self._has_column = any(
                options.question in x.fields for x in every if isinstance(x, Row)
            )
        self.corrections_left_out = 0
        rows = self.files.all_rows(options) if held is None else held
        for batch in (ready_batches if self.is_pipe else full_batches)(rows, self._batch_size):
            yield [self._parse(row, options, parser, joined) for row in batch]

    def _read_again(self, options: FileOptions) -> Iterator[AnyRow]:
        yield from FileReader(self._paths).rows(options)

    def _parse(
        self, row: AnyRow, options: FileOptions, parser: Parser, joined: JoinedLabels
    ) -> tuple[AnyRow, Message | None]:
        if isinstance(row, SpareRow):
            return row, None
        if isinstance(row, BadRow):
            self._on_bad_row(row.where, row.problem)
            return row, None
        if row.has_text:
            self.textless[row.file] = ""
        elif row.file not in self.textless:
            self.textless[row.file] = f"no {name_of_text(options)} among {list_names(row.record)}"
        if options.ignore_labels and (not row.has_text or row.fields.get("forget") is True):
            self.corrections_left_out += 1
            return row, None
        try:
            message = parser.parse_fields(row.fields, id=row.fields.get("id", ""))
            if "" not in options.label_delimiters:
                joined.check(row)
        except InputError as error:
            self._on_bad_row(row.where, error.detail)
            return BadRow(row.where, error.detail, row.record), None
        if isinstance(message.teaching, Learn):
            message.teaching, message.unedited = as_exported(message.teaching, row.fields)
        if (question := options.question) and isinstance(event := message.teaching, Labelling):
            self._has_column |= question in row.fields
            labels = labels_by_question(event).get(question if self._has_column else FIRST)
            message.teaching = with_labels(event, {question: labels}) if labels else None
        message.partition, message.offset, message.copied = row.file, row.line, row.copied
        return row, message


def _keeping_taught(options: FileOptions, taught: Taught) -> FileOptions:
    """A cell such as NA is in no doubt where its own question has such a category."""

    def kept(question: str) -> tuple[str, ...]:
        doubtful = doubtful_labels(taught.get(question, ()))
        return *options.kept_labels, *(x for x in doubtful if x not in options.null_values)

    further = {name: kept(name) for name in options.model.questions}
    return replace(options, kept_labels=kept(options.question), kept_answers=further)


def messages_only(batch: WholeBatch) -> Batch:
    return [(row, message) for row, message in batch if message and isinstance(row, Row)]


class FileReader:
    """The rows of several files in turn, and how many of their bytes have been read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.empty: list[Path] = []  # the files that turned out to have no rows
        self.columns: dict[str, None] = {}  # of the tables so far, even of those without rows
        self.notes: dict[str, None] = {}  # for the user, such as which sheets were left out
        self._paths = paths
        self._finished_bytes = 0
        self._stream: io.BufferedReader | None = None  # the one being read
        try:
            sizes = [_size(path) for path in paths]
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}", "unreadable") from None
        # A pipe has no size, and its rows come when they come.
        self.total_bytes = None if None in sizes else sum(filter(None, sizes))

    @property
    def bytes_read(self) -> int:
        stream = None if self.total_bytes is None else self._stream
        return self._finished_bytes + (stream.tell() if stream else 0)

    def rows(self, options: FileOptions) -> Iterator[Row | BadRow]:
        return (row for row in self.all_rows(options) if not isinstance(row, SpareRow))

    def all_rows(self, options: FileOptions) -> Iterator[AnyRow]:
        """Also the rows that hold no message, for a copy of the files to keep."""
        self._finished_bytes = 0
        for path in self._paths:
            is_empty = True
            own = replace(options, id_prefix=options.id_prefix.replace("{file}", path.name))
            try:
                is_folder = path != STANDARD_INPUT and path.is_dir()
                for row in self._folder(path, own) if is_folder else self._file(path, own, {}):
                    is_empty = is_empty and isinstance(row, SpareRow)
                    yield row
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}", "unreadable") from None
            if is_empty and path not in self.empty:
                self.empty.append(path)

    def _folder(self, folder: Path, options: FileOptions) -> Iterator[AnyRow]:
        """The parts of one table, or else a folder for each category and a file a message."""
        if parts := _table_parts(folder):
            for path, columns in parts.items():
                yield from self._file(path, options, columns)
            return
        mapping = FieldMapping(_FOLDER_FIELDS, options)
        if missing := sorted(mapping.missing):
            fields = f"a folder's fields are {list_names(_FOLDER_FIELDS)}"
            raise InputError(f"{folder}: no field {list_names(missing)}; {fields}")
        for path in _message_files(folder):
            self._finished_bytes += path.stat().st_size if path.exists() else 0
            yield _row_of_file(path, path.relative_to(folder), mapping)

    def _file(self, path: Path, options: FileOptions, of_path: dict[str, str]) -> Iterator[AnyRow]:
        name, size = "stdin" if path == STANDARD_INPUT else str(path), _size(path) or 0
        source = SourceFile(name, options, of_path, self.columns, self.notes)
        with _open(path) as self._stream:
            try:
                rows = _read_file(self._stream, source)
                yield from rows if options.ignore_labels else one_row_a_task(rows, options)
            except (InputError, CannotResume) as error:
                raise InputError(f"{source.where}: {error}") from None
            finally:
                self._stream = None
        self._finished_bytes += size


def _size(path: Path) -> int | None:
    if path == STANDARD_INPUT:
        return None
    if path.is_dir():
        return sum(file.stat().st_size for file in _message_files(path) if file.exists())
    size = path.stat().st_size
    return size if path.is_file() else None


def _open(path: Path) -> io.BufferedReader:
    if path != STANDARD_INPUT:
        return path.open("rb")
    # A buffer of our own: Python cannot exit while a thread waits inside that of sys.stdin.
    raw: Any = getattr(sys.stdin.buffer, "raw", None) or sys.stdin.buffer
    return io.BufferedReader(raw)


def _read_file(stream: io.BufferedReader, source: SourceFile) -> Iterator[AnyRow]:
    """Workbooks and Parquet are known by their first bytes, whatever their names."""
    start = stream.peek(16)
    is_workbook = start.startswith((XLSX_START, XLS_START))
    if not (is_workbook or _PARQUET_START.match(start)):
        return read_text(read_lines(stream, source), source)
    # Both formats keep their table of contents at the end, which a pipe cannot skip to.
    file = stream if stream.seekable() else io.BytesIO(stream.read())
    if is_workbook:
        return read_workbook(file, source)
    from knnstream.messages.files.parquet import read_parquet

    return read_parquet(file, source)


def _table_parts(folder: Path) -> dict[Path, dict[str, str]]:
    """Empty unless the folder is one table, as Spark writes it. A folder label=a gives a column."""
    parts = {}
    for path in sorted(_walk(folder)):
        *levels, name = path.relative_to(folder).parts
        if not any(each.startswith("_") for each in (*levels, name)):  # such as _SUCCESS
            if not (_PART.fullmatch(name) and all("=" in level for level in levels)):
                return {}
            pairs = (
                level.replace("__HIVE_DEFAULT_PARTITION__", "").split("=", 1) for level in levels
            )
            parts[path] = {unquote(key): unquote(value) for key, value in pairs}
    return parts


def _message_files(folder: Path) -> list[Path]:
    """List the files below a folder, in a fixed order that mixes the categories."""

    def rank(path: Path) -> bytes:
        return hashlib.blake2b(os.fsencode(path.relative_to(folder).as_posix())).digest()

    return sorted(_walk(folder), key=rank)


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if not path.name.startswith(".") and path.name.lower() not in _SYSTEM_FILES:
            yield from _walk(path) if path.is_dir() else [path]


def _row_of_file(path: Path, relative: Path, mapping: FieldMapping) -> Row | BadRow:
    options, levels = mapping.options, relative.parent.parts
    source, record = SourceFile(str(path), options), {"path": unread(relative.as_posix())["unread"]}
    try:
        if Path(path.name.lower().removesuffix(".gz")).suffix in _TABLES:
            raise InputError("in a folder each file is one message: name this file itself instead")
        if undecoded(str(relative)):
            raise InputError("the name is not UTF-8: unpack the archive with its encoding")
        if any(options.separator in level for level in levels):
            raise InputError(f"a folder's name holds {options.separator!r}, which separates levels")
        with path.open("rb") as stream:
            text, label = read_whole(stream, source).strip(), options.separator.join(levels)
        # In a list, a folder is a category even if it is called "null".
        cells = {"text": text, "label": label if is_plain(label) else [label]}
        return to_row(source, record | cells, mapping)
    except InputError as error:
        return BadRow(str(path), error.detail, record)
    except OSError as error:
        return BadRow(str(path), error.strerror or "cannot be read", record)
