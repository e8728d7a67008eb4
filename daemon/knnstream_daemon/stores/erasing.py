"""What commands do so that erased texts leave the store, free their room, and stay out."""

from knnstream.errors import StateError
from knnstream.events import Compact, Forget
from knnstream.model.model import Model
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.rebuilding import has_own_index, rebuild_now
from knnstream_daemon.stores.snapshotter import Snapshotter
from knnstream_daemon.stores.store import Store


def finish_erasing(store: Store, replica: Replica, config: StateConfig) -> None:
    """Write a snapshot. An index keeps freed space for reuse, so a full store gets a new one."""
    if store.is_nearly_full() and has_own_index(store, replica):
        replica.append([Compact()])
        rebuild_now(store, replica)
    Snapshotter(store, replica, config).save()


def repeat_forgets(store: Store, backup: Model) -> int:
    """Drop the texts that the store's state has forgotten since the backup. Returns how many."""
    try:
        present = Replica(store).model
    except StateError:  # Missing or damaged, which is what backups are for.
        return 0
    forgets = [
        Forget(id, sent_at)
        for id, sent_at in present.forget_times.items()
        if sent_at > backup.forget_times.get(id, 0)
        and (id in backup.examples or backup.is_clustered(id))
    ]
    backup.apply(forgets)
    return len(forgets)
