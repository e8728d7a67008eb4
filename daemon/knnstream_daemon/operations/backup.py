"""Backups: a snapshot in a file of its own, or the examples alone. A restore repeats forgets."""

from pathlib import Path
from typing import IO

import msgspec

from knnstream.atomic import atomic_write
from knnstream.errors import InputError, SnapshotError, StateError
from knnstream.events import Forget
from knnstream.messages.files import writing
from knnstream.messages.origins import origin_cells
from knnstream.model import forgotten
from knnstream.model.model import Model
from knnstream.state.journal import Checkpoint, Marks
from knnstream.state.replica import Replica
from knnstream.state.snapshot import is_snapshot, read_snapshot, write_snapshot
from knnstream_daemon.stores.store import Store

_TABLES = set(writing.SUFFIXES) - {".jsonl"}


def export_state(replica: Replica, path: Path, overwrite: bool = False) -> None:
    check_target(path, overwrite)
    with atomic_write(path) as file:
        write_snapshot(replica.model.saved(), file, msgspec.json.encode(replica.checkpoint()))


def export_examples(model: Model, path: Path, overwrite: bool = False) -> None:
    """As a table if the name says so, and otherwise as JSON Lines."""
    check_target(path, overwrite)
    if path.suffix.lower() in _TABLES:
        writing.write_examples(path, model.labelled(), model.settings)
        return
    with atomic_write(path) as file:
        dump_examples(model, file)


def dump_examples(model: Model, file: IO[bytes]) -> None:
    for example in model.labelled():
        title = {"title": example.title} if example.title else {}
        row = {"id": example.id, **title, "text": example.text, "labels": example.labels}
        row |= dict(example.answers) | origin_cells(example)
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
            advice = "`knnstream state export` writes backups, and `knnstream learn` reads examples"
            raise SnapshotError(f"{path}: {error}; {advice}") from None
    return model, msgspec.json.decode(attachment, type=Checkpoint).marks if attachment else {}


def check_target(path: Path, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already; --force overwrites it")


def repeat_forgets(store: Store, backup: Model) -> int:
    """Apply the forgets that the store's state has had since the backup.

    All are applied, as they must also keep out late copies, and the texts of another backup.
    Returns how many of them removed something.
    """
    try:
        present = Replica(store).model
    except StateError:  # Missing or damaged, which is what backups are for.
        return 0
    times = present.forget_times
    oldest = next(iter(times), "")
    if len(times) >= forgotten.REMEMBERED_IDS and backup.forget_times.get(oldest) != times[oldest]:
        raise InputError(
            f"the state remembers only its last {len(times):,} forgets, so it cannot tell which "
            "texts of the backup were forgotten: use a later backup, or --with-forgotten"
        )
    forgets = [
        Forget(id, sent_at, from_row=id not in present.forgotten.barred_rows)
        for id, sent_at in times.items()
        if sent_at > backup.forget_times.get(id, 0)
    ]
    held = sum(backup.holds(forget.id) for forget in forgets)
    backup.apply(forgets)
    return held
