"""Recognise a file's format, and hand it to the reader of that format."""

import io
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, dropwhile
from pathlib import Path
from typing import IO

from knnstream.errors import InputError
from knnstream.messages.files.annotations import fasttext
from knnstream.messages.files.header import header_in
from knnstream.messages.files.json_rows import GOES_ON, OPENS_DOCUMENT, OPENS_OBJECT, JsonRows
from knnstream.messages.files.lines import (
    BOM,
    Lines,
    check_decoded,
    check_length,
    plain_lines,
    read_lines,
)
from knnstream.messages.files.mapping import FieldMapping
from knnstream.messages.files.row_fields import to_row
from knnstream.messages.files.rows import BadRow, FileOptions, Format, Item, unread
from knnstream.messages.files.tables import read_table
from knnstream.messages.files.workbooks.workbook import XLS_START, XLSX_START, read_workbook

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
            "name the file's encoding with --encoding (utf-16, ...)"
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
                "open it in a spreadsheet and save it as .xlsx"
            )
        chosen = Format.CSV
    plain = plain_lines(lines)
    if chosen in (Format.TEXT, Format.FASTTEXT):
        return _plain_rows(plain, name, replace(options, format=chosen))
    if chosen in (Format.CSV, Format.TSV) or (options.columns and not chosen):
        return read_table(lines, name, replace(options, format=chosen))
    is_json = chosen is Format.JSON and (opening.strip() == "[]" or GOES_ON.match(opening))
    if is_json or OPENS_DOCUMENT.match(opening):
        return JsonRows(name, options).from_document(plain)
    if chosen or OPENS_OBJECT.match(opening):
        return JsonRows(name, options).from_lines(plain)
    header = header_in(opening, options)
    if options.text_fields or options.label_fields or (header and len(header.names) > 1):
        return read_table(lines, name, options)
    return JsonRows(name, options).from_lines(fasttext.unquoted(plain), or_text=True)


def _plain_rows(lines: Lines, name: str, options: FileOptions) -> Iterator[Item]:
    has_labels = options.format is Format.FASTTEXT
    mapping = FieldMapping(["text", "label"] if has_labels else ["text"], options)
    if mapping.missing:
        raise InputError(f"{name}: plain text has no fields to name")
    lines = fasttext.unquoted(lines) if has_labels else lines
    for number, line in lines:
        try:
            check_length(number, line, lines)
            check_decoded(line, options.encoding)
            if text := line.strip():
                record = fasttext.line_record(text) if has_labels else {"text": text}
                yield to_row(name, number, record, mapping)
        except InputError as error:
            yield BadRow(f"{name}:{number}", str(error), unread(line))
