"""Read the messages of files, folders and standard input, each by the reader of its format."""

import hashlib
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from knnstream.batches import full_batches, ready_batches
from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.messages.files.label_studio import one_row_a_task
from knnstream.messages.files.lines import (
    BOM,
    MAX_LINE_CHARS,
    CannotResume,
    Lines,
    check_decoded,
    plain_lines,
    read_lines,
    undecoded,
    wrong_encoding,
)
from knnstream.messages.files.mapping import FieldMapping, name_of_text, to_row
from knnstream.messages.files.records import (
    OPENS_DOCUMENT,
    OPENS_FASTTEXT,
    OPENS_LONG_OBJECT,
    OPENS_OBJECT,
    fasttext_lines,
    fasttext_record,
    json_items,
    object_or_text,
    read_records,
)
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
from knnstream.messages.files.sheets import read_workbook
from knnstream.messages.files.tables import doubtful_labels, is_header, read_table, split_header
from knnstream.messages.files.workbooks import XLS_START, XLSX_START
from knnstream.messages.message import Message
from knnstream.messages.origins import as_exported
from knnstream.messages.parser import Parser
from knnstream.messages.values import is_plain, list_names, several_or_one

Batch = list[tuple[Row, Message]]  # the rows that hold a message
# Every row of the files, with its message if it has one.
WholeBatch = list[tuple[AnyRow, Message | None]]

STANDARD_INPUT = Path("-")
_PARQUET_START = re.compile(rb"PAR[1E][\x00-\x08\x0e-\x1f]")
_SUFFIXES = {
    ".json": Format.JSON,
    ".jsonl": Format.JSONL,
    ".ndjson": Format.JSONL,
    ".csv": Format.CSV,
    ".tsv": Format.TSV,
    ".tab": Format.TSV,
}
# Web sites give these names to CSV and to web pages, since a spreadsheet opens those too.
_BINARY_SUFFIXES = (".xls", ".xlsx", ".parquet")

_FOLDER_FIELDS = ("path", "text", "label")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".parquet"}
_PART = re.compile(r"part-(\w-)?\d{5}.*|.*\.parquet")

# What may stand between joined labels. Not "-", "_" or ".", of which single names are made.
_JOINT = re.compile(r" *([^\w\s.\-]+|__+|[\t\n]) *|\s+")


class JoinedLabels:
    """Notices a label that is really several: 物流#投诉, where each is also a label by itself.

    The labels that it knows are those of the input, and the model's `categories`.
    `all_rows` reads the input from its start. It is called once, at the first label with a mark
    in it. On a pipe it gives nothing, and only the labels so far are known.
    """

    def __init__(
        self,
        separator: str,
        categories: Collection[str],
        all_rows: Callable[[], Iterable[AnyRow]],
    ) -> None:
        self._separator = separator
        self._categories = categories
        self._all_rows: Callable[[], Iterable[AnyRow]] | None = all_rows
        self._seen: set[str] = set()

    def check(self, row: Row) -> None:
        """Raise InputError if the row's label is made of other labels. Lists are not checked."""
        self._see(row)
        label = row.fields.get("label")
        if label and label not in self._categories and (mark := self.joint(label)):
            raise InputError(f"label {several_or_one(label, mark)}", "one_or_several")

    def joint(self, label: str) -> str | None:
        """The mark at which the label falls into other labels, if it does."""
        for mark in dict.fromkeys(found[1] or found[0] for found in _JOINT.finditer(label[:1000])):
            if mark != self._separator and self._are_labels(label.split(mark)):
                return mark
        return None

    def _are_labels(self, parts: list[str]) -> bool:
        self._read_ahead()
        parent, separator, _ = parts[0].rpartition(self._separator)
        return all(
            self._is_label(part) or self._is_label(parent + separator + part)
            for part in map(str.strip, parts)
        )

    def _is_label(self, label: str) -> bool:
        return label in self._seen or label in self._categories

    def _see(self, row: Row) -> None:
        if label := row.fields.get("label"):
            self._seen.add(label)
        self._seen.update(row.fields.get("labels", ()))

    def _read_ahead(self) -> None:
        if self._all_rows is not None:
            rows, self._all_rows = self._all_rows, None
            with suppress(InputError):  # The reading proper will come to it, and report it.
                for row in rows():
                    if isinstance(row, Row):
                        self._see(row)


class MessageReader:
    """The messages of several files, whose `partition` and `offset` are their file and line.

    `on_bad_row` is called with the place and the problem of each row that is left out.
    """

    def __init__(
        self, paths: Sequence[Path], on_bad_row: Callable[[str, str], None], batch_size: int = 500
    ) -> None:
        self.files = FileReader(paths)
        self.corrections_left_out = 0  # by `ignore_labels`
        self._paths = paths
        self._batch_size = batch_size
        self._on_bad_row = on_bad_row
        # For each file, a note that names its fields, until one of its rows has a text.
        self.textless: dict[str, str] = {}

    @property
    def is_pipe(self) -> bool:
        return self.files.total_bytes is None

    def batches(
        self, options: FileOptions, categories: Collection[str] = (), *, wait: bool = False
    ) -> Iterator[Batch]:
        """`categories` are the labels taught so far. With `wait`, a pipe is read whole first."""
        return map(messages_only, self.whole_batches(options, categories, wait=wait))

    def whole_batches(
        self, options: FileOptions, categories: Collection[str] = (), *, wait: bool = False
    ) -> Iterator[WholeBatch]:
        """As `batches`, but the rows without a message stay in their places."""
        taught = [
            label for label in doubtful_labels(categories) if label not in options.null_values
        ]
        options = replace(options, kept_labels=(*options.kept_labels, *taught))
        held = list(self.files.all_rows(options)) if wait and self.is_pipe else None

        def all_rows() -> Iterable[AnyRow]:
            return (held or ()) if self.is_pipe else FileReader(self._paths).rows(options)

        joined = JoinedLabels(options.separator, categories, all_rows)
        parser = Parser(separator=options.separator)
        self.corrections_left_out = 0
        rows = self.files.all_rows(options) if held is None else held
        for batch in (ready_batches if self.is_pipe else full_batches)(rows, self._batch_size):
            yield [self._parse(row, options, parser, joined) for row in batch]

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
            message.teaching = as_exported(message.teaching, row.fields)
        message.partition, message.offset, message.copied = row.file, row.line, row.copied
        return row, message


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
        self._reading: tuple[io.BufferedReader, SourceFile, int] | None = None  # with its size
        try:
            sizes = [_size(path) for path in paths]
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}", "unreadable") from None
        # A pipe has no size, and its rows come when they come.
        self.total_bytes = None if None in sizes else sum(filter(None, sizes))

    @property
    def bytes_read(self) -> int:
        if not (self._reading and self.total_bytes):
            return self._finished_bytes
        stream, source, size = self._reading
        share = source.share_read
        return self._finished_bytes + (stream.tell() if share is None else int(share * size))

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
        if mapping.missing:
            raise InputError(
                f"{folder}: no field {list_names(sorted(mapping.missing))}; "
                f"a folder's fields are {list_names(_FOLDER_FIELDS)}"
            )
        for path in _message_files(folder):
            self._finished_bytes += path.stat().st_size if path.exists() else 0
            yield _row_of_file(path, path.relative_to(folder), mapping)

    def _file(self, path: Path, options: FileOptions, of_path: dict[str, str]) -> Iterator[AnyRow]:
        name, size = "stdin" if path == STANDARD_INPUT else str(path), _size(path) or 0
        source = SourceFile(name, options, of_path, self.columns, self.notes)
        with _open(path) as stream:
            self._reading = stream, source, size
            try:
                rows = _read_file(stream, source)
                yield from rows if options.ignore_labels else one_row_a_task(rows, options)
            except (InputError, CannotResume) as error:
                raise InputError(f"{source.where}: {error}") from None
            finally:
                self._reading = None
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
    is_parquet = _PARQUET_START.match(start)
    if not (is_parquet or start.startswith((XLSX_START, XLS_START))):
        yield from _read_text(read_lines(stream, source), source)
        return
    with ExitStack() as on_exit:
        file: IO[bytes] = stream
        if not stream.seekable():  # Both formats keep their table of contents at the end.
            file = on_exit.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
            file.seek(0)
        if is_parquet:
            from knnstream.messages.files.parquet import read_parquet

            yield from read_parquet(file, source)
        else:
            yield from read_workbook(file, source)


def _read_text(lines: Lines, source: SourceFile) -> Iterator[AnyRow]:
    """The format comes from the option, else from the file's name, else from its first line."""
    options = source.options
    opening = next(filter(str.strip, (line.removeprefix(BOM) for line in lines)), None)
    if opening is None:
        return iter(())
    if "\0" in opening[:4]:
        raise wrong_encoding(options.encoding)
    lines = chain([opening], lines)
    suffix = Path(source.name.lower().removesuffix(".gz")).suffix
    chosen = options.format or _SUFFIXES.get(suffix)
    if OPENS_FASTTEXT.match(opening) and not (options.format or options.columns):
        chosen = Format.FASTTEXT
    if suffix in _BINARY_SUFFIXES and not chosen and not opening.lstrip().startswith(("{", "[")):
        if opening.lstrip().startswith(("<", "MIME-Version")):
            advice = "open it in a spreadsheet and save it as .xlsx"
            raise InputError(f"it is HTML or XML despite its name: {advice}", "not_a_workbook")
        chosen = Format.CSV
    plain = plain_lines(lines)
    if chosen is Format.TEXT:
        return read_records(plain, source, lambda line: {"text": line.strip()})
    if chosen is Format.FASTTEXT:
        return read_records(fasttext_lines(plain, source), source, fasttext_record)
    if chosen in (Format.CSV, Format.TSV) or (options.columns and not chosen):
        source.options = replace(options, format=chosen)
        return read_table(lines, source)
    is_json = chosen is Format.JSON and (
        opening.strip() == "[]" or OPENS_LONG_OBJECT.match(opening)
    )
    if is_json or OPENS_DOCUMENT.match(opening):
        return read_records(json_items(plain, source), source)
    if chosen or OPENS_OBJECT.match(opening):
        return read_records(plain, source)
    names = [] if undecoded(opening) else split_header(opening, options.encoding).names
    if options.text_fields or options.label_fields or (names[1:] and is_header(names, options)):
        return read_table(lines, source)
    return read_records(fasttext_lines(plain, source), source, object_or_text)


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
    source = SourceFile(str(path), mapping.options, {}, {}, {})
    try:
        record = _record_of_file(path, relative, source)
        source.line = 1
        return to_row(source, record, mapping)
    except (InputError, OSError) as error:
        problem = error.detail if isinstance(error, InputError) else error.strerror
        known = {"path": unread(relative.as_posix())["unread"]}
        return BadRow(str(path), problem or "cannot be read", known)


def _record_of_file(path: Path, relative: Path, source: SourceFile) -> dict[str, Any]:
    options = source.options
    if Path(path.name.lower().removesuffix(".gz")).suffix in _TABLES:
        raise InputError("in a folder each file is one message: name this file itself instead")
    levels = relative.parent.parts
    if undecoded(str(relative)):
        raise InputError("the name is not UTF-8: unpack the archive with its encoding")
    if any(options.separator in level for level in levels):
        raise InputError(f"a folder's name holds {options.separator!r}, which separates levels")
    text = ""
    with path.open("rb") as stream:
        for line in plain_lines(read_lines(stream, source)):
            text += line
            if len(text) > MAX_LINE_CHARS:
                raise InputError(f"the file is longer than {MAX_LINE_CHARS:,} characters")
    check_decoded(text, options.encoding)
    label = options.separator.join(levels)
    # A folder is a category even if it is called "null".
    return {
        "path": relative.as_posix(),
        "text": text.strip(),
        "label": label if is_plain(label) else [label],
    }
