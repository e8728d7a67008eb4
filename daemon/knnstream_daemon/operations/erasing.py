"""Gets forgotten and deleted texts out of the store, and keeps a restore from reviving them."""

from knnstream.errors import InputError, StateError
from knnstream.events import Compact, Forget
from knnstream.model import forgotten
from knnstream.model.model import Model
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.rebuilding import has_own_index, rebuild_now
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.stores.store import Store


def finish_erasing(
    store: Store, replica: Replica, config: StateConfig, rebuild: bool = False
) -> None:
    """Write a snapshot. If the store is nearly full, first rebuild the index to shrink it."""
    if (rebuild or store.is_nearly_full()) and has_own_index(store, replica):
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
