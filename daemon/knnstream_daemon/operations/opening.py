"""Loads a store's state into a replica, or creates the state."""

from pathlib import Path

from knnstream.errors import StateError
from knnstream.model.model import Model
from knnstream.settings import ModelSettings
from knnstream.state.replica import Replica
from knnstream_daemon.operations.backup import is_backup, read_backup
from knnstream_daemon.operations.rebuilding import keep_index_current
from knnstream_daemon.stores.sqlite.store import SqliteStore
from knnstream_daemon.stores.store import Store


def open_replica(
    store: Store,
    create: ModelSettings | None = None,
    *,
    write: bool = False,
    reseed: bool = False,
    rebuild: bool = True,
) -> Replica:
    """Load a state. If there is none, start one with the settings `create`, or else fail.

    To `write`, it also brings the state's index up to date, unless daemons will.
    Otherwise a backup file will do as well as a state file.
    """
    if not (write or create) and isinstance(store, SqliteStore) and is_backup(Path(store.name)):
        model, marks = read_backup(Path(store.name))
        replica = Replica.scratch(model)
        replica.marks = marks
        return replica
    if write or create:
        store.check_keeps_data()
    if create and not store.exists():
        store.create(Model(create), {})
    replica = Replica(store, reseed=reseed)
    if write:
        _refuse_to_stop_older_daemons(store)
    if write and rebuild:
        keep_index_current(store, replica)
    return replica


def _refuse_to_stop_older_daemons(store: Store) -> None:
    if store.has_format_1_snapshot() and store.is_in_use():
        raise StateError(
            f"daemons of an earlier knnstream seem to be using {store.name}, and this one's writes "
            "would stop them: upgrade them first, or use their version"
        )
