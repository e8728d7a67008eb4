"""What commands do so that erased texts leave the store, free their room, and stay out."""

from knnstream.errors import StateError
from knnstream.events import Compact, Forget
from knnstream.messages.files.batches import full_batches
from knnstream.model.model import Model
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.rebuilding import has_own_index, rebuild_now
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.stores.store import Store

_TAGGED_AT_ONCE = 500


def finish_erasing(store: Store, replica: Replica, config: StateConfig) -> None:
    """Write a snapshot. An index keeps freed space for reuse, so a full store gets a new one."""
    if store.is_nearly_full() and has_own_index(store, replica):
        replica.append([Compact()])
        rebuild_now(store, replica)
    Snapshotter(store, replica, config).save()


def repeat_forgets(store: Store, backup: Model) -> int:
    """Apply the forgets that the store's state has had since the backup.

    All are applied, as they must also keep out late copies, and the texts of another backup.
    Returns how many of them removed something.
    """
    try:
        present = Replica(store).model
    except StateError:  # Missing or damaged, which is what backups are for.
        return 0
    forgets = [
        Forget(id, sent_at)
        for id, sent_at in present.forget_times.items()
        if sent_at > backup.forget_times.get(id, 0)
    ]
    held = sum(backup.holds(forget.id) for forget in forgets)
    backup.apply(forgets)
    return held


def drop_recent_texts(store: Store, model: Model, discovered: str) -> None:
    """Drop the recent texts that belong to a discovered category.

    Its members are only the latest of them, and leave out the repeats.
    """
    if cluster := model.catalog.discovered(discovered):
        for documents in full_batches(store.recent.texts(), _TAGGED_AT_ONCE):
            results = model.tag(documents)
            store.recent.drop([each.id for each in results if each.cluster == f"n{cluster.number}"])
