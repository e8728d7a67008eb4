"""Open each file and hand it to the reader of its format."""

import io
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.folders import message_files, read_folder
from knnstream.messages.files.header import header_in
from knnstream.messages.files.json_rows import GOES_ON, OPENS_DOCUMENT, OPENS_OBJECT, JsonRows
from knnstream.messages.files.lines import (
    CannotResume,
    Lines,
    check_decoded,
    check_length,
    read_lines,
)
from knnstream.messages.files.mapping import FieldMapping
from knnstream.messages.files.row_fields import to_row
from knnstream.messages.files.rows import BadRow, FileOptions, Format, Row
from knnstream.messages.files.tables import read_table

STANDARD_INPUT = Path("-")

_SUFFIXES = {
    ".json": Format.JSON,
    ".jsonl": Format.JSONL,
    ".ndjson": Format.JSONL,
    ".csv": Format.CSV,
    ".tsv": Format.TSV,
    ".tab": Format.TSV,
}


class FileReader:
    """The rows of several files in turn, and how many of their bytes have been read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.empty: list[Path] = []  # the files that turned out to have no rows
        self._paths = paths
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
        return self._finished_bytes + (self._stream.tell() if self._stream else 0)

    def rows(self, options: FileOptions) -> Iterator[Row | BadRow]:
        self._finished_bytes = 0
        for path in self._paths:
            try:
                is_folder = path != STANDARD_INPUT and path.is_dir()
                own = replace(options, id_prefix=options.id_prefix.replace("{file}", path.name))
                rows = (self._folder if is_folder else self._file)(path, own)
                if first := next(rows, None):
                    yield first
                    yield from rows
                elif path not in self.empty:
                    self.empty.append(path)
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}") from None

    def _folder(self, folder: Path, options: FileOptions) -> Iterator[Row | BadRow]:
        for path, row in read_folder(folder, options):
            self._finished_bytes += path.stat().st_size if path.exists() else 0
            yield row

    def _file(self, path: Path, options: FileOptions) -> Iterator[Row | BadRow]:
        name = "stdin" if path == STANDARD_INPUT else str(path)
        with _open(path) as stream:
            self._stream = stream if self.total_bytes else None
            try:
                yield from _read_format(read_lines(stream, name, options.encoding), name, options)
            except CannotResume as error:
                raise InputError(f"{name}:{error}") from None
            finally:
                self._stream = None
        self._finished_bytes += _size(path) or 0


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


def _read_format(lines: Lines, name: str, options: FileOptions) -> Iterator[Row | BadRow]:
    """The format comes from the option, else from the file's name, else from its first line."""
    first = next(dropwhile(lambda line: not line[1].strip(), lines), None)
    if first is None:
        return iter(())
    number, opening = first
    if "\0" in opening[:4]:
        raise InputError(
            f"{name}:{number}: not {options.encoding.upper()} text: "
            "name the file's encoding with --encoding (utf-16, ...)"
        )
    lines = chain([first], lines)
    chosen = options.format or _SUFFIXES.get(Path(name.lower().removesuffix(".gz")).suffix)
    if chosen is Format.TEXT:
        return _plain_rows(lines, name, options)
    if chosen in (Format.CSV, Format.TSV) or (options.columns and not chosen):
        return read_table(lines, name, replace(options, format=chosen))
    is_json = chosen is Format.JSON and (opening.strip() == "[]" or GOES_ON.match(opening))
    if is_json or OPENS_DOCUMENT.match(opening):
        return JsonRows(name, options).from_document(lines)
    if chosen or OPENS_OBJECT.match(opening):
        return JsonRows(name, options).from_lines(lines)
    header = header_in(opening, options)
    if options.text_fields or options.label_fields or (header and len(header.names) > 1):
        return read_table(lines, name, options)
    return JsonRows(name, options).from_lines(lines, or_text=True)


def _plain_rows(lines: Lines, name: str, options: FileOptions) -> Iterator[Row | BadRow]:
    mapping = FieldMapping(["text"], options)
    if mapping.missing:
        raise InputError(f"{name}: plain text has no fields to name")
    for number, line in lines:
        try:
            check_length(number, line, lines)
            check_decoded(line, options.encoding)
        except InputError as error:
            yield BadRow(f"{name}:{number}", str(error))
            continue
        if text := line.strip():
            yield to_row(name, number, {"text": text}, mapping)
