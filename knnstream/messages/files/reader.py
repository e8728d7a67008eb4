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
from itertools import chain, dropwhile
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from knnstream.batches import full_batches, ready_batches
from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.messages.files import fasttext
from knnstream.messages.files.header import header_in
from knnstream.messages.files.json_rows import GOES_ON, OPENS_DOCUMENT, OPENS_OBJECT, JsonRows
from knnstream.messages.files.label_studio import one_row_a_task
from knnstream.messages.files.lines import (
    BOM,
    MAX_LINE_CHARS,
    CannotResume,
    Lines,
    check_decoded,
    plain_lines,
    read_lines,
)
from knnstream.messages.files.mapping import FieldMapping, list_names, name_of_text, to_row
from knnstream.messages.files.rows import (
    AnyRow,
    BadRow,
    FileOptions,
    Format,
    Heading,
    Item,
    Note,
    Row,
    SpareRow,
    unread,
)
from knnstream.messages.files.tables import doubtful_labels, read_table
from knnstream.messages.files.workbooks.workbook import XLS_START, XLSX_START, read_workbook
from knnstream.messages.message import Message
from knnstream.messages.origins import as_exported
from knnstream.messages.parser import Parser, decode_record
from knnstream.messages.values import is_plain, several_or_one

Batch = list[tuple[Row, Message]]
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

_COLUMNS = ("path", "text", "label")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".parquet"}
_PART = re.compile(r"part-(\w-)?\d{5}.*|.*\.parquet")

# Not "-", "_" or ".", of which single names are made.
_MARK = re.compile(r" *([^\w\s.\-]+|__+|[\t\n]) *|\s+")


class JoinedLabels:
    """Checks each label against the others: those of the input, and the model's `categories`.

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
            raise InputError(f"label {several_or_one(label, mark)}")

    def joint(self, label: str) -> str | None:
        """The mark at which the label falls into other labels, if it does."""
        for mark in dict.fromkeys(found[1] or found[0] for found in _MARK.finditer(label[:1000])):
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
        self._position: int | None = None  # in a file that is not read from start to end
        self._finished_bytes = 0
        self._stream: io.BufferedReader | None = None
        try:
            sizes = [_size(path) for path in paths]
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        # A pipe has no size, and its rows come when they come.
        self.total_bytes = None if None in sizes else sum(filter(None, sizes))

    @property
    def bytes_read(self) -> int:
        if self._position is not None:
            return self._finished_bytes + self._position
        return self._finished_bytes + (self._stream.tell() if self._stream else 0)

    def rows(self, options: FileOptions) -> Iterator[Row | BadRow]:
        return (row for row in self.all_rows(options) if not isinstance(row, SpareRow))

    def all_rows(self, options: FileOptions) -> Iterator[AnyRow]:
        """Also the rows that hold no message, for a copy of the files to keep."""
        self._finished_bytes = 0
        for path in self._paths:
            is_empty = True
            try:
                is_folder = path != STANDARD_INPUT and path.is_dir()
                own = replace(options, id_prefix=options.id_prefix.replace("{file}", path.name))
                for item in (self._folder if is_folder else self._file)(path, own):
                    if isinstance(item, Heading):
                        self.columns |= dict.fromkeys(item.names)
                    elif isinstance(item, Note):
                        self.notes[item.text] = None
                    else:
                        is_empty = is_empty and isinstance(item, SpareRow)
                        yield item
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}") from None
            if is_empty and path not in self.empty:
                self.empty.append(path)

    def _folder(self, folder: Path, options: FileOptions) -> Iterator[Item]:
        parts = table_parts(folder)
        for path, columns in parts.items():
            yield from self._file(path, replace(options, folder_columns=columns))
        for path, row in () if parts else read_folder(folder, options):
            self._finished_bytes += path.stat().st_size if path.exists() else 0
            yield row

    def _file(self, path: Path, options: FileOptions) -> Iterator[Item]:
        name = "stdin" if path == STANDARD_INPUT else str(path)
        size = _size(path) or 0

        def advance(share: float) -> None:
            self._position = int(share * size)

        with _open(path) as stream:
            self._stream = stream if self.total_bytes else None
            try:
                items = read_file(stream, name, options, advance)
                yield from items if options.ignore_labels else one_row_a_task(items, options)
            except CannotResume as error:
                raise InputError(f"{name}:{error}") from None
            finally:
                self._stream = self._position = None
        self._finished_bytes += size


def _size(path: Path) -> int | None:
    if path == STANDARD_INPUT:
        return None
    if path.is_dir():
        return sum(file.stat().st_size for file in message_files(path) if file.exists())
    size = path.stat().st_size
    return size if path.is_file() else None


def _open(path: Path) -> io.BufferedReader:
    if path != STANDARD_INPUT:
        return path.open("rb")
    # A buffer of our own: Python cannot exit while a thread waits inside that of sys.stdin.
    raw: Any = getattr(sys.stdin.buffer, "raw", None) or sys.stdin.buffer
    return io.BufferedReader(raw)


def read_file(
    stream: io.BufferedReader, name: str, options: FileOptions, advance: Callable[[float], None]
) -> Iterator[Item]:
    """Workbooks and Parquet are known by their first bytes, whatever their names.

    `advance` gets the share that has been read, where the stream's position does not tell it.
    """
    start = stream.peek(16)
    is_parquet = _PARQUET_START.match(start)
    if not (is_parquet or start.startswith((XLSX_START, XLS_START))):
        yield from _read_text(read_lines(stream, name, options.encoding), name, options)
        return
    with ExitStack() as on_exit:
        file: IO[bytes] = stream
        if not stream.seekable():  # Both formats keep their table of contents at the end.
            file = on_exit.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
            file.seek(0)
        if is_parquet:
            from knnstream.messages.files.parquet import read_parquet

            yield from read_parquet(file, name, options, advance)
        else:
            yield from read_workbook(file, name, options)


def _read_text(lines: Lines, name: str, options: FileOptions) -> Iterator[Item]:
    """The format comes from the option, else from the file's name, else from its first line."""
    first = next(dropwhile(lambda line: not line[1].removeprefix(BOM).strip(), lines), None)
    if first is None:
        return iter(())
    number, opening = first[0], first[1].removeprefix(BOM)
    if "\0" in opening[:4]:
        raise InputError(
            f"{name}:{number}: not {options.encoding.upper()} text: "
            "name the file's encoding with --encoding (utf-16, ...)",
            "wrong_encoding",
        )
    lines = chain([(number, opening)], lines)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    chosen = options.format or _SUFFIXES.get(suffix)
    if fasttext.LABELLED.match(opening) and not (options.format or options.columns):
        chosen = Format.FASTTEXT
    if suffix in _BINARY_SUFFIXES and not chosen and not opening.lstrip().startswith(("{", "[")):
        if opening.lstrip().startswith(("<", "MIME-Version")):
            raise InputError(
                f"{name} is HTML or XML despite its name: "
                "open it in a spreadsheet and save it as .xlsx",
                "not_a_workbook",
            )
        chosen = Format.CSV
    rows, plain = JsonRows(name, options), plain_lines(lines)
    if chosen is Format.TEXT:
        return rows.from_lines(plain, lambda line: {"text": line.strip()})
    if chosen is Format.FASTTEXT:
        return rows.from_lines(fasttext.unquoted(plain), fasttext.line_record)
    if chosen in (Format.CSV, Format.TSV) or (options.columns and not chosen):
        return read_table(lines, name, replace(options, format=chosen))
    is_json = chosen is Format.JSON and (opening.strip() == "[]" or GOES_ON.match(opening))
    if is_json or OPENS_DOCUMENT.match(opening):
        return rows.from_document(plain)
    if chosen or OPENS_OBJECT.match(opening):
        return rows.from_lines(plain)
    header = header_in(opening, options)
    if options.text_fields or options.label_fields or (header and len(header.names) > 1):
        return read_table(lines, name, options)
    return rows.from_lines(fasttext.unquoted(plain), _object_or_text)


def _object_or_text(line: str) -> dict[str, Any]:
    return decode_record(line) if OPENS_OBJECT.match(line) else fasttext.line_record(line)


def table_parts(folder: Path) -> dict[Path, tuple[tuple[str, str], ...]]:
    """Empty unless the folder is one table. Each part has the columns of its path: label=a/."""
    parts = {}
    for path in sorted(_walk(folder)):
        *levels, name = path.relative_to(folder).parts
        if not any(each.startswith("_") for each in (*levels, name)):  # such as _SUCCESS
            if not (_PART.fullmatch(name) and all("=" in level for level in levels)):
                return {}
            pairs = (
                level.replace("__HIVE_DEFAULT_PARTITION__", "").split("=", 1) for level in levels
            )
            parts[path] = tuple((unquote(key), unquote(value)) for key, value in pairs)
    return parts


def message_files(folder: Path) -> list[Path]:
    """List the files below a folder, in a fixed order that mixes the categories."""

    def rank(path: Path) -> bytes:
        return hashlib.blake2b(os.fsencode(path.relative_to(folder).as_posix())).digest()

    return sorted(_walk(folder), key=rank)


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if not path.name.startswith(".") and path.name.lower() not in _SYSTEM_FILES:
            yield from _walk(path) if path.is_dir() else [path]


def read_folder(folder: Path, options: FileOptions) -> Iterator[tuple[Path, Row | BadRow]]:
    mapping = FieldMapping(_COLUMNS, options)
    if mapping.missing:
        raise InputError(
            f"{folder}: no field {list_names(sorted(mapping.missing))}; "
            f"a folder's fields are {list_names(_COLUMNS)}"
        )
    for path in message_files(folder):
        known = {"path": unread(path.relative_to(folder).as_posix())["unread"]}
        try:
            record = _record(path, path.relative_to(folder), options)
            yield path, to_row(str(path), 1, record, mapping)
        except InputError as error:
            yield path, BadRow(str(path), error.detail, known)
        except OSError as error:
            yield path, BadRow(str(path), error.strerror or "cannot be read", known)


def _record(path: Path, relative: Path, options: FileOptions) -> dict[str, Any]:
    if Path(path.name.lower().removesuffix(".gz")).suffix in _TABLES:
        raise InputError("in a folder each file is one message: name this file itself instead")
    levels = relative.parent.parts
    try:
        str(relative).encode()
    except UnicodeEncodeError:
        raise InputError("the name is not UTF-8: unpack the archive with its encoding") from None
    if any(options.separator in level for level in levels):
        raise InputError(f"a folder's name holds {options.separator!r}, which separates levels")
    text = ""
    with path.open("rb") as stream:
        for _, line in plain_lines(read_lines(stream, path.name, options.encoding)):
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
