"""Turn a file's bytes into lines."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator

from knnstream.errors import InputError, KnnstreamError
from knnstream.messages.files.rows import SourceFile

# Longer lines are handed on in pieces, so that a file without line ends is never held whole.
MAX_LINE_CHARS = 4_000_000

Lines = Iterator[str]

BOM = "\ufeff"
_LINE_ENDS = ("\n", "\r")

# The first bytes of files that people take for tables.
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or an archive, not text",
    b"\xd0\xcf\x11\xe0": "a workbook or a document, not text",
    b"ARROW1\0": "an Arrow file: save it as Parquet, CSV or JSON Lines",
    b"Obj\x01": "an Avro file: save it as CSV or JSON Lines",
    b"SQLite format 3\0": "an SQLite database: save it as CSV, or name a state with --state",
    b"knnstream\0": "a backup: restore it with `knnstream state import`",
    b"%PDF-": "a PDF file, not text",
    b"BZh91AY": "compressed with bzip2: unpack it",
    b"\xfd7zXZ": "compressed with xz: unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it",
    b"7z\xbc\xaf": "an archive: unpack it",
    b"Rar!\x1a": "an archive: unpack it",
}
_MAX_SKIPPED_PIECES = 10
undecoded = re.compile("[\udc80-\udcff]").search  # finds a byte that did not fit the encoding


class CannotResume(KnnstreamError):
    """A row is so long that its end is not searched for, so the file cannot be read on."""


def read_lines(stream: io.BufferedReader, source: SourceFile) -> Lines:
    """Yield each line as soon as it is complete, with `source.line` set to its number.

    Bytes that do not fit the encoding are kept as surrogates, so that `check_decoded` can
    refuse the one row that holds them.
    """
    start, encoding = stream.peek(16), source.options.encoding
    for opening, what in _NOT_TEXT.items():
        if start.startswith(opening):
            raise InputError(f"the file is {what}", "not_a_table")
    binary = gzip.GzipFile(fileobj=stream) if start.startswith(b"\x1f\x8b") else stream
    try:
        text = io.TextIOWrapper(binary, encoding, errors="surrogateescape", newline="")
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding: {encoding!r} is not a text encoding", "wrong_encoding"
        ) from None
    source.line = number = 1
    try:
        while line := text.readline(MAX_LINE_CHARS):
            source.line = number
            yield line.removeprefix(BOM) if number == 1 else line
            number += line.endswith(_LINE_ENDS)
    except UnicodeError:
        raise wrong_encoding(encoding) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("the gzip data is cut off or damaged", "cut_off") from None


def read_whole(stream: io.BufferedReader, source: SourceFile) -> str:
    text = ""
    for line in plain_lines(read_lines(stream, source)):
        text += line
        if len(text) > MAX_LINE_CHARS:
            raise InputError(f"the file is longer than {MAX_LINE_CHARS:,} characters")
    check_decoded(text, source.options.encoding)
    source.line = 1
    return text


def plain_lines(lines: Lines) -> Lines:
    """Any line end becomes \\n. Files that were joined with cat lose their byte-order marks."""
    return (with_plain_ends(line.removeprefix(BOM)) for line in lines)


def with_plain_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_decoded(text: str, encoding: str) -> None:
    if undecoded(text):
        raise wrong_encoding(encoding)


def check_length(line: str, rest: Lines) -> None:
    """Refuse a line that is too long, after skipping its rest unless that is very long too."""
    if len(line) < MAX_LINE_CHARS - 1 or line.endswith(_LINE_ENDS):
        return
    problem = f"the line is longer than {MAX_LINE_CHARS:,} characters"
    for skipped, piece in enumerate(rest):
        if piece.endswith(_LINE_ENDS):
            break
        if skipped == _MAX_SKIPPED_PIECES:
            raise CannotResume(problem, "row_too_long")
    raise InputError(problem, "row_too_long")


def wrong_encoding(encoding: str) -> InputError:
    advice = "name the file's encoding with --encoding (gbk, utf-16, ...)"
    return InputError(f"not {encoding.upper()}: {advice}", "wrong_encoding")
