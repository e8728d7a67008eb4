"""What can go wrong around a real store."""

import sqlite3
from contextlib import closing
from pathlib import Path

import redis

from knnstream.errors import TryLater
from knnstream.state.replica import Replica
from knnstream_daemon.operations.snapshotter import Snapshotter


def keys_of(config):
    client = redis.Redis.from_url(config.url)
    return client, client.keys(f"{config.prefix}:*")


def remember(config):
    """Return a function that puts the store back as it is now, losing all later writes."""
    if config.url.startswith("redis"):
        client, keys = keys_of(config)
        dumps = {key: client.dump(key) for key in keys}

        def restore_keys():
            for key in keys_of(config)[1]:
                client.delete(key)
            for key, dump in dumps.items():
                client.restore(key, 0, dump)

        return restore_keys

    copy = sqlite3.connect(":memory:")
    with closing(sqlite3.connect(config.url)) as database:
        database.backup(copy)

    def restore_file():
        with closing(copy), closing(sqlite3.connect(config.url)) as database:
            copy.backup(database)

    return restore_file


def stored_bytes(config):
    """All that the store holds, dead space included. Redis must not compress its dumps."""
    if config.url.startswith("redis"):
        client, keys = keys_of(config)
        client.config_set("rdbcompression", "no")
        return b"".join(client.dump(key) for key in keys)
    path = Path(config.url)
    return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def snapshot(replica, config):
    snapshotter = Snapshotter(replica.journal, replica, config)
    snapshotter.save()
    assert snapshotter.written == 1


def before_write(replica: Replica, number, action):
    """Run `action` just before the replica's `number`th write from now."""
    _around_write(replica, number, lambda write: (action(), write())[1])


def lose_reply(replica: Replica, number):
    """The replica's `number`th write from now takes effect, but the replica does not hear so."""

    def lose(write):
        write()
        raise TryLater("the reply was lost")

    _around_write(replica, number, lose)


def _around_write(replica, number, wrapper):
    exchange, left = replica.journal.exchange, number

    def counted(position, entry, expected):
        nonlocal left
        left -= entry is not None
        if entry is not None and left == 0:
            return wrapper(lambda: exchange(position, entry, expected))
        return exchange(position, entry, expected)

    replica.journal.exchange = counted
