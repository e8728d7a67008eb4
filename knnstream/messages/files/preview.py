"""Look at the start of a file before it is read, so that a person can choose its columns."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import cast

from msgspec import Struct

from knnstream.errors import InputError, reworded
from knnstream.messages.files.mapping import FieldMapping, plain_name
from knnstream.messages.files.reader import FileReader
from knnstream.messages.files.rows import BadRow, FileOptions, Row
from knnstream.messages.files.workbooks import sheet_names
from knnstream.messages.values import cell_text

ROWS = 8
_NAMES_OF_LABELS = ("label", "category", "class", "intent", "topic", "tag", "类别", "分类", "标签")


class Preview(Struct):
    """The first `rows`, as `options` read them, or the `problem` that stops the reading."""

    options: FileOptions
    sheets: list[str]
    columns: list[str] = []
    rows: list[Row | BadRow] = []
    problem: str | None = None


def preview(path: Path, options: FileOptions, has_header: bool = True) -> Preview:
    """Where `options` find no text or no label, the preview's own propose a column for it."""
    with path.open("rb") as stream:
        found = Preview(options, sheet_names(stream))
    try:
        found.columns = _columns(path, options)
        if not has_header:
            found.columns = [f"#{place}" for place in range(1, len(found.columns) + 1)]
            options = replace(options, columns=tuple(found.columns))
        found.options = _proposed(path, _among(options, found.columns), found.columns)
        found.rows = _first_rows(path, found.options)
    except InputError as error:
        found.problem = error.detail
    return found


def _first_rows(path: Path, options: FileOptions) -> list[Row | BadRow]:
    return list(islice(FileReader([path]).rows(options), ROWS))


def _columns(path: Path, options: FileOptions) -> list[str]:
    bare = replace(_among(options, []), ignore_labels=True)
    files = FileReader([path])
    try:
        rows = list(islice(files.rows(bare), ROWS))
    except InputError as error:
        if error.detail.code != "no_text_column":
            raise
        return list(files.columns)
    if rows and all(isinstance(row, BadRow) and "unread" in row.record for row in rows):
        first = cast(BadRow, rows[0])
        raise InputError(reworded(first.problem, str(first)))
    return list({name: None for row in rows for name in row.record if name != "unread"})


def _among(options: FileOptions, columns: list[str]) -> FileOptions:
    """Without the names of other columns, which were chosen for another sheet or encoding."""

    def kept(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name in columns)

    return replace(
        options,
        text_fields=kept(options.text_fields),
        title_fields=kept(options.title_fields),
        id_fields=kept(options.id_fields),
        label_fields=kept(options.label_fields),
    )


def _proposed(path: Path, options: FileOptions, columns: list[str]) -> FileOptions:
    """The text is the longest column. The label is one named so, or else the only one left."""
    mapping = FieldMapping(columns, options)
    free = [name for name in columns if name and (name,) not in mapping.used]
    named = [name for name in free if plain_name(name).endswith(_NAMES_OF_LABELS)]
    if not mapping.text and (unnamed := [name for name in free if name not in named]):
        rows = _first_rows(path, replace(options, text_fields=(free[0],), ignore_labels=True))
        text = max(unnamed, key=lambda name: sum(_length(row.record.get(name)) for row in rows))
        options = replace(options, text_fields=(text,))
        free.remove(text)
    if not (mapping.all_labels or options.ignore_labels):
        options = replace(
            options, label_fields=tuple(named[:1] or (free if free[1:] == [] else ()))
        )
    return options


def _length(value: object) -> int:
    """Digits count for nothing, or a long id or date would pass for the text."""
    return sum(character.isalpha() for character in cell_text(value)[:1000])
