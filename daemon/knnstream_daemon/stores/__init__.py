"""Where a state lives. Each kind of store is a subclass of `Store` in a module of its own."""

import re
from pathlib import Path

from knnstream.errors import SettingsError
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.sqlite import SqliteStore
from knnstream_daemon.stores.store import Store

__all__ = ["Store", "open_store"]


def open_store(config: StateConfig) -> Store:
    """Return the store that `config.url` names. Nothing is connected or created yet."""
    url = config.url.lower()
    if re.match(r"rediss?(\+sentinel)?:", url):
        # Its client takes long to import, which a command on a file need not wait for.
        from knnstream_daemon.stores.redis.store import RedisStore

        return RedisStore(config)
    if "://" in url or re.fullmatch(r"[^/]+:\d+(/\d*)?", url):
        raise SettingsError(
            "state.url is no file's path: for Redis, begin it with redis:// or rediss://, "
            "and for Sentinel with redis+sentinel:// or rediss+sentinel://"
        )
    return SqliteStore(Path(config.url).expanduser(), config)
