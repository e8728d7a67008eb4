"""Turn a file's bytes into numbered lines."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator

from knnstream.errors import InputError

# Longer lines are handed on in pieces, so that a file without line ends is never held whole.
MAX_LINE_CHARS = 4_000_000

Lines = Iterator[tuple[int, str]]

_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(stream: io.BufferedReader, name: str, encoding: str) -> Lines:
    """Yield each line with its number, as soon as it is complete. Any line end becomes \\n.

    Bytes that do not fit the encoding are kept as surrogates, so that `check_decoded` can
    refuse the one row that holds them.
    """
    start = stream.peek(4)[:4]
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is a workbook or an archive: save it as CSV, or unpack it")
    binary = gzip.GzipFile(fileobj=stream) if start.startswith(b"\x1f\x8b") else stream
    number = 1
    try:
        text = io.TextIOWrapper(binary, encoding, errors="surrogateescape")
    except LookupError:
        raise InputError(f"--encoding: {encoding!r} is not a text encoding") from None
    try:
        while line := text.readline(MAX_LINE_CHARS):
            # Not only on the first line: files that were joined with cat keep their marks.
            yield number, line.removeprefix("\ufeff")
            number += line.endswith("\n")
    except UnicodeError:
        raise InputError(f"{name}:{number}: {_wrong_encoding(encoding)}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{name}:{number}: the gzip data is cut off or damaged") from None


def check_decoded(text: str, encoding: str) -> None:
    if _UNDECODED.search(text):
        raise InputError(_wrong_encoding(encoding))


def check_length(line: str, rest: Lines) -> None:
    """Refuse a line that is past the limit, and skip what remains of it."""
    if len(line) < MAX_LINE_CHARS - 1 or line.endswith("\n"):
        return
    for _, piece in rest:
        if piece.endswith("\n"):
            break
    raise InputError(f"the line is longer than {MAX_LINE_CHARS:,} characters")


def _wrong_encoding(encoding: str) -> str:
    return f"not {encoding.upper()}: name the file's encoding with --encoding (gbk, utf-16, ...)"
