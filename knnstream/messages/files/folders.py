"""A folder for each category and a file for each message, as Chinese corpora are laid out.

Or a folder of the parts of one table, as Spark writes it.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from knnstream.errors import InputError
from knnstream.messages.files.lines import MAX_LINE_CHARS, check_decoded, plain_lines, read_lines
from knnstream.messages.files.mapping import FieldMapping, list_names
from knnstream.messages.files.row_fields import to_row
from knnstream.messages.files.rows import BadRow, FileOptions, Row, unread
from knnstream.messages.label_values import is_plain

_COLUMNS = ("path", "text", "label")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".parquet"}
_PART = re.compile(r"part-(\w-)?\d{5}.*|.*\.parquet")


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
