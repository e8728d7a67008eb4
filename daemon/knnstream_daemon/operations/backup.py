"""Backups: a snapshot in a file of its own, or the examples alone."""

from pathlib import Path
from typing import IO

import msgspec

from knnstream.atomic import atomic_write
from knnstream.errors import InputError, SnapshotError
from knnstream.messages.files import writing
from knnstream.messages.origins import origin_cells
from knnstream.model.model import Model
from knnstream.state.journal import Checkpoint, Marks
from knnstream.state.replica import Replica
from knnstream.state.snapshot import is_snapshot, read_snapshot, write_snapshot

_TABLES = set(writing.SUFFIXES) - {".jsonl"}


def export_state(replica: Replica, path: Path, overwrite: bool = False) -> None:
    check_target(path, overwrite)
    with atomic_write(path) as file:
        write_snapshot(replica.model.saved(), file, msgspec.json.encode(replica.checkpoint()))


def export_examples(model: Model, path: Path, overwrite: bool = False) -> None:
    """As a table if the name says so, and otherwise as JSON Lines."""
    check_target(path, overwrite)
    if path.suffix.lower() in _TABLES:
        writing.write_examples(path, model.examples.values(), model.settings.separator)
        return
    with atomic_write(path) as file:
        dump_examples(model, file)


def dump_examples(model: Model, file: IO[bytes]) -> None:
    for example in model.examples.values():
        title = {"title": example.title} if example.title else {}
        row = {"id": example.id, **title, "text": example.text, "labels": example.labels}
        row |= origin_cells(example)
        file.write(msgspec.json.encode(writing.exact(row, ".jsonl")) + b"\n")


def is_backup(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return is_snapshot(file)


def read_backup(path: Path) -> tuple[Model, Marks]:
    """Read and check an export, or a file saved by `Classifier.save`, which has no marks."""
    with path.open("rb") as file:
        try:
            model, attachment = read_snapshot(file)
        except SnapshotError as error:
            raise SnapshotError(f"{path}: {error}{_advice(path)}") from None
    return model, msgspec.json.decode(attachment, type=Checkpoint).marks if attachment else {}


def _advice(path: Path) -> str:
    """A hint for a state file or a file of examples, which are easily taken for a backup."""
    if not path.is_file():  # Opening a pipe again would wait for another writer.
        return ""
    with path.open("rb") as file:
        opening = file.read(6)
    if opening == b"SQLite":
        return f"; make one from a state file with `knnstream state export FILE --state {path}`"
    return "; examples are read by `knnstream learn`" if opening.startswith(b"{") else ""


def check_target(path: Path, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already; --force overwrites it")
