"""After a command has deleted examples: get their texts, and the room they took, back out."""

from knnstream.events import Compact
from knnstream.replica import Replica
from knnstream_daemon.config import StateConfig
from knnstream_daemon.stores.rebuilding import has_own_index, rebuild_now
from knnstream_daemon.stores.snapshotter import Snapshotter
from knnstream_daemon.stores.store import Store


def finish_erasing(store: Store, replica: Replica, config: StateConfig) -> None:
    """Write a snapshot. An index keeps freed space for reuse, so a full store gets a new one."""
    if store.is_nearly_full() and has_own_index(store, replica):
        replica.append([Compact()])
        rebuild_now(store, replica)
    Snapshotter(store, replica, config).save()
