"""Choose an output's format by its name, and write it whole or not at all."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from knnstream.atomic import atomic_write
from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.messages.files.batches import full_batches
from knnstream.messages.files.joined_labels import JoinedLabels
from knnstream.messages.files.mapping import AS_WRITTEN
from knnstream.messages.files.tables import doubtful_labels, reads_as_written
from knnstream.messages.files.writing.draft import Added, CsvDraft, Draft, JsonDraft, Record
from knnstream.messages.label_values import is_plain
from knnstream.messages.numerals import is_float_like

SUFFIXES = (".csv", ".xlsx", ".parquet", ".jsonl")

_BATCH_SIZE = 500
_EXAMPLES_A_STEP = 100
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


def write_rows(path: Path, records: Iterable[Record]) -> None:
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
    listed = {
        *doubtful_labels(labels),
        *filter(is_float_like, labels),
        *filter(joined.joint, labels),
    }
    suffix = path.suffix.lower()

    def record(example: Learn) -> Record:
        first, *others = example.labels
        label = example.labels if others or first in listed or not is_plain(first) else first
        cells = {"id": example.id, "title": example.title, "text": example.text}
        if suffix == ".jsonl":
            return cells | {"label": label} | json_marks(example)
        exact = [name for name, cell in cells.items() if not reads_as_written(cell)]
        row = {name: _kept_as_text(cell, suffix) for name, cell in cells.items()}
        return row | {"label": _kept_as_text(label, suffix), AS_WRITTEN: " ".join(exact)}

    with open_output(path) as draft:
        draft.columns |= dict.fromkeys(["id", "title", "text", "label", AS_WRITTEN])
        for batch in full_batches(examples, _EXAMPLES_A_STEP):
            on_progress(draft.rows)
            draft.add(list(map(record, batch)))


def json_marks(example: Learn) -> dict[str, str]:
    """In JSON only an id such as "1.23457e+18", which a Kafka key may be, could be doubted."""
    return {AS_WRITTEN: "id"} if is_float_like(example.id) and "e" in example.id.lower() else {}


def _kept_as_text(cell: Any, suffix: str) -> Any:
    """With a tab in front where it has one of its own, or a spreadsheet would make it a number."""
    if not isinstance(cell, str):
        return cell
    is_guarded = cell.startswith("\t") or (suffix == ".csv" and _NUMBER_LIKE.fullmatch(cell))
    return "\t" + cell if is_guarded else cell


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
