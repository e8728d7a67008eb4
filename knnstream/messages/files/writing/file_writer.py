"""Choose an output's format by its name, and write it whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from knnstream.atomic import atomic_write
from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.messages.files.batches import full_batches
from knnstream.messages.files.cells import doubtful_labels
from knnstream.messages.files.writing.csv_draft import CsvDraft
from knnstream.messages.files.writing.draft import Added, Draft, Record
from knnstream.messages.files.writing.json_draft import JsonDraft
from knnstream.messages.label_values import is_plain
from knnstream.messages.numerals import is_float_like

SUFFIXES = (".csv", ".xlsx", ".parquet", ".jsonl")

_BATCH_SIZE = 500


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


def write_rows(path: Path, records: Iterable[Record]) -> None:
    with open_output(path) as draft:
        for batch in full_batches(records, _BATCH_SIZE):
            draft.add(batch)


def write_examples(path: Path, examples: Iterable[Learn]) -> None:
    """Write a file from which `learn` takes the same examples."""
    with open_output(path) as draft:
        draft.columns |= dict.fromkeys(["id", "title", "text", "label"])
        for batch in full_batches(examples, _BATCH_SIZE):
            draft.add(list(map(_example_record, batch)))


def _example_record(example: Learn) -> Record:
    """A label that would be read as something else, such as None or 1.0, goes in a list."""
    first, *others = example.labels
    label: Any = first
    if others or not is_plain(first) or doubtful_labels([first]) or is_float_like(first):
        label = example.labels
    return {"id": example.id, "title": example.title, "text": example.text, "label": label}


def _draft_class(path: Path) -> type[Draft]:
    match path.suffix.lower():
        case ".csv":
            return CsvDraft
        case ".jsonl":
            return JsonDraft
        case ".xlsx":
            from knnstream.messages.files.writing.workbook_draft import WorkbookDraft

            return WorkbookDraft
        case ".parquet":
            from knnstream.messages.files.writing.parquet_draft import ParquetDraft

            return ParquetDraft
    raise InputError(f"{path}: the name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}")
