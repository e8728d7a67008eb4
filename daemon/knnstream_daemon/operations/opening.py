"""Loads a store's state into a replica, or creates the state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from knnstream.errors import StateError
from knnstream.model.model import Model
from knnstream.model.preparing import prepare_encoder
from knnstream.settings import ModelSettings
from knnstream.settings.differences import own_answer_settings
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config, StateConfig
from knnstream_daemon.operations.backup import is_backup, read_backup
from knnstream_daemon.operations.rebuilding import (
    finish_fitting,
    is_left_to_daemons,
    keep_index_current,
)
from knnstream_daemon.stores import Store, open_store
from knnstream_daemon.stores.sqlite import SqliteStore


@contextmanager
def open_state(config: StateConfig, **options: bool) -> Iterator[tuple[Store, Replica]]:
    """The store that a config names, and its state. The options are those of `open_replica`."""
    with open_store(config) as store:
        replica = open_replica(store, None, **options)
        yield store, replica
        if options.get("write"):
            if not is_left_to_daemons(store, replica):
                replica.place()
            finish_fitting(store, replica)


def read_state(config: StateConfig) -> Replica:
    """A copy of a state or backup as it is now, to look at. Its store is closed again."""
    with open_store(config) as store:
        return open_replica(store)


def open_or_create(store: Store, config: Config, **options: bool) -> Replica:
    """A state to tag with. A new one gets the config's settings, another its answer settings."""
    replica = open_replica(store, config.model_settings(), **options)
    prepare_encoder(replica.model)
    replica.answer_with(own_answer_settings(config.model))
    return replica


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
    Otherwise a backup file will do as well as a state file. With `reseed`, the replica writes its
    model back should the store lose the state.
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
    if write and store.has_earlier_format() and store.is_in_use():
        raise StateError(
            f"daemons of an earlier knnstream seem to be using {store.name}, and this one's writes "
            "would stop them: upgrade them first, or use their version"
        )
    if write and rebuild:
        keep_index_current(store, replica)
    return replica
