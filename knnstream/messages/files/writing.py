"""Write rows as CSV, a workbook, Parquet or JSON Lines, so that the readers read them back.

An output's name gives its format, and it is written whole or not at all.
"""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from knnstream.atomic import atomic_write
from knnstream.batches import full_batches
from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.messages.files.drafts import (
    Added,
    CsvDraft,
    Draft,
    JsonDraft,
    OutputRow,
    WorkbookDraft,
)
from knnstream.messages.files.mapping import AS_WRITTEN
from knnstream.messages.files.reader import JoinedLabels
from knnstream.messages.files.rows import AnyRow, Row
from knnstream.messages.files.tables import doubtful_labels, is_as_read
from knnstream.messages.origins import COLUMNS, origin_cells
from knnstream.messages.values import is_float_like, is_plain
from knnstream.side_fields import fields_in, own_title

SUFFIXES = (".csv", ".xlsx", ".parquet", ".jsonl")

_BATCH_SIZE = 100
_NUMBER_LIKE = re.compile(r"(?i:true|false)|\$?\d+[-.,:/%][-\d.,:/% ]*")


@contextmanager
def open_output(path: Path, added: Added | None = None) -> Iterator[Draft]:
    """Yield a draft to add rows to. It takes the place of `path` if the block ends well."""
    kind = _draft_class(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file")
    folder = path.resolve().parent  # The system's temporary folder may be held in memory.
    if not os.access(folder, os.W_OK):
        raise InputError(f"{path}: its folder is missing, or may not be written to")
    with tempfile.TemporaryFile(dir=folder) as spool:
        draft = kind(spool, folder, added)
        yield draft
        with atomic_write(path) as file:
            draft.save(file)


def write_rows(path: Path, records: Iterable[OutputRow]) -> None:
    with open_output(path) as draft:
        for batch in full_batches(records, _BATCH_SIZE):
            draft.add(batch)


def write_examples(
    path: Path,
    examples: Collection[Learn],
    separator: str = "/",
    on_progress: Callable[[int], object] = lambda done: None,
) -> None:
    """Write a file from which `learn` takes the very same examples."""
    labels = {label for example in examples for label in example.labels}
    joined = JoinedLabels(separator, labels, list)
    # A label that would be read as something else, such as None or 1.0, goes in a list.
    listed = {label for label in labels if is_float_like(label) or joined.joint(label)}
    listed.update(doubtful_labels(labels))

    def record(example: Learn) -> OutputRow:
        first, *others = example.labels
        label = example.labels if others or first in listed or not is_plain(first) else first
        cells = {"id": example.id, "title": example.title, "text": example.text, "label": label}
        return exact(cells | origin_cells(example), path.suffix)

    with open_output(path) as draft:
        draft.columns |= dict.fromkeys(["id", "title", "text", "label", *COLUMNS, AS_WRITTEN])
        for batch in full_batches(examples, _BATCH_SIZE):
            on_progress(draft.rows)
            draft.add(list(map(record, batch)))


def exact(message: OutputRow, suffix: str) -> OutputRow:
    """The row from which a file with this suffix gives back just this id, title and text.

    Each field beside the text gets a column.
    """
    row = dict(message)
    if fields := fields_in(row.get("title", "")):
        row = row | {name: x for name, x in fields.items() if name not in row}
        row |= {"title": own_title(row["title"])}
    if suffix.lower() == ".jsonl":  # Only an id such as 1.23457e+18 would be doubted.
        marks = ["id"] if is_float_like(row["id"]) and "e" in row["id"].lower() else []
    else:
        marks = [name for name in ("id", "title", "text") if not is_as_read(row.get(name, ""))]
        for name, cell in list(row.items()):
            # The reader drops a tab in front, which keeps a spreadsheet from making a number.
            looks_numeric = suffix.lower() == ".csv" and _NUMBER_LIKE.fullmatch(str(cell))
            if isinstance(cell, str) and (looks_numeric or cell.startswith("\t")):
                row[name] = "\t" + cell
    return row | {AS_WRITTEN: " ".join(marks)} if marks else row


def as_copied(row: AnyRow, suffix: str) -> OutputRow:
    """A row's record, marked if a table would not give its id back, such as JSON's "1.0"."""
    id = row.fields.get("id", "") if isinstance(row, Row) else ""
    if suffix.lower() == ".jsonl" or is_as_read(id) or AS_WRITTEN in row.record:
        return row.record
    return row.record | {AS_WRITTEN: "id"}


def _draft_class(path: Path) -> type[Draft]:
    match path.suffix.lower():
        case ".csv":
            return CsvDraft
        case ".jsonl":
            return JsonDraft
        case ".xlsx":
            return WorkbookDraft
        case ".parquet":
            from knnstream.messages.files.parquet import ParquetDraft

            return ParquetDraft
    raise InputError(f"{path}: the name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}")
