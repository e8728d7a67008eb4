"""Read files, folders and standard input in turn."""

import io
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.annotations.annotation_rows import one_row_a_task
from knnstream.messages.files.folders import message_files, read_folder, table_parts
from knnstream.messages.files.formats import read_file
from knnstream.messages.files.lines import CannotResume
from knnstream.messages.files.rows import (
    AnyRow,
    BadRow,
    FileOptions,
    Heading,
    Item,
    Note,
    Row,
    SpareRow,
)

STANDARD_INPUT = Path("-")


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
