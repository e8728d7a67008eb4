"""Renames, merges and deletes the categories of a state that others may be writing to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from knnstream.events import Curation, Delete
from knnstream.messages.files.batches import full_batches
from knnstream.model.model import Model
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.erasing import finish_erasing
from knnstream_daemon.operations.opening import open_state
from knnstream_daemon.operations.snapshotter import has_unsaved_erasure
from knnstream_daemon.stores import Store

_TAGGED_AT_ONCE = 500


@contextmanager
def curating(config: StateConfig) -> Iterator[tuple[Model, Callable[[Curation], None]]]:
    """Yields the model, and a function to apply what its `rename`, `merge` or `delete` returns."""
    with open_state(config, write=True) as (store, replica):

        def apply(event: Curation) -> None:
            if isinstance(event, Delete):
                _drop_recent_texts(store, replica.model, event.label)
            replica.catch_up()  # Others may have changed the categories while the user was reading.
            replica.model.check(event)
            replica.append([event])

        yield replica.model, apply
        if has_unsaved_erasure(replica):
            finish_erasing(store, replica, config)


def _drop_recent_texts(store: Store, model: Model, label: str) -> None:
    """A discovered category has more texts than its members, which are only the latest."""
    if cluster := model.catalog.discovered(label):
        for documents in full_batches(store.recent.texts(), _TAGGED_AT_ONCE):
            results = model.tag(documents)
            store.recent.drop([each.id for each in results if each.cluster == f"n{cluster.number}"])
