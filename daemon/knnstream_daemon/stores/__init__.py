"""Where a state lives: Redis, or a SQLite file. Each is a `knnstream.state.journal.Journal`."""

import re
from pathlib import Path

from knnstream.errors import SettingsError, StateError
from knnstream.model.model import Model
from knnstream.settings import ModelSettings
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.backup import is_backup, read_backup
from knnstream_daemon.stores.erasing import finish_erasing
from knnstream_daemon.stores.rebuilding import Rebuilder, keep_index_current, rebuild_now
from knnstream_daemon.stores.redis_store import RedisStore
from knnstream_daemon.stores.snapshotter import Snapshotter
from knnstream_daemon.stores.sqlite_store import SqliteStore
from knnstream_daemon.stores.store import Store

__all__ = [
    "Rebuilder",
    "Snapshotter",
    "Store",
    "finish_erasing",
    "keep_index_current",
    "open_replica",
    "open_store",
    "rebuild_now",
]


def open_store(config: StateConfig) -> Store:
    """Return the store that `config.url` names. Nothing is connected or created yet."""
    url = config.url.lower()
    if url.startswith(("redis://", "rediss://")):
        return RedisStore(config)
    if "://" in url or url.startswith(("redis:", "rediss:")):
        raise SettingsError("state.url must be a redis:// or rediss:// URL, or a file's path")
    if re.fullmatch(r"[^/]+:\d+(/\d*)?", url):
        raise SettingsError("state.url looks like a Redis address: begin it with redis://")
    return SqliteStore(Path(config.url).expanduser(), config)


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
    if isinstance(store, RedisStore) and store.has_format_1_snapshot() and store.is_in_use():
        raise StateError(
            f"daemons of an earlier knnstream seem to be using {store.name}, and this one's writes "
            "would stop them: upgrade them first, or use their version"
        )
