"""Read files, folders and standard input in turn, each by the reader of its format."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, dropwhile
from pathlib import Path
from typing import IO, Any

from knnstream.errors import InputError
from knnstream.messages.decoding import decode_record
from knnstream.messages.files import fasttext
from knnstream.messages.files.folders import message_files, read_folder, table_parts
from knnstream.messages.files.header import header_in
from knnstream.messages.files.json_rows import GOES_ON, OPENS_DOCUMENT, OPENS_OBJECT, JsonRows
from knnstream.messages.files.label_studio import one_row_a_task
from knnstream.messages.files.lines import BOM, CannotResume, Lines, plain_lines, read_lines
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
)
from knnstream.messages.files.tables import read_table
from knnstream.messages.files.workbooks.workbook import XLS_START, XLSX_START, read_workbook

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
