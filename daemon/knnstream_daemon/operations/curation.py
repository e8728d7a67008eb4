"""Renames, merges and deletes the categories of a state that others may be writing to."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

from msgspec.structs import replace

from knnstream.events import Curation, Delete, Document
from knnstream.messages.files.batches import full_batches
from knnstream.model.model import Model
from knnstream.model.pauses import pause
from knnstream.state.replica import Replica
from knnstream.state.steps import Steps, finish
from knnstream.text import Analyzer
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.erasing import finish_erasing
from knnstream_daemon.operations.opening import open_state
from knnstream_daemon.operations.rebuilding import is_left_to_daemons
from knnstream_daemon.operations.snapshotter import has_unsaved_erasure
from knnstream_daemon.stores import Store

_TAGGED_AT_ONCE = 100
_DELETED_AT_ONCE = 1000


@contextmanager
def curating(config: StateConfig) -> Iterator[tuple[Model, Callable[[Curation], None]]]:
    """Yields the model, and a function to apply what its `rename`, `merge` or `delete` returns."""
    with open_state(config, write=True) as (store, replica):

        def apply(event: Curation) -> None:
            replica.catch_up()  # Others may have changed the categories while the user was reading.
            replica.model.check(event)
            if isinstance(event, Delete):
                finish(deleting(store, replica, event))
            else:
                replica.append([event])

        yield replica.model, apply
        if has_unsaved_erasure(replica):
            finish_erasing(store, replica, config)


def deleting(store: Store, replica: Replica, event: Delete) -> Steps[None]:
    """Delete a category. A large one goes in parts, with rests in which replicas keep up."""
    _drop_other_copies(store, replica.model, event.label)
    total = len(replica.model.members(event.label))
    for done in range(_DELETED_AT_ONCE, total, _DELETED_AT_ONCE):
        started = time.monotonic()
        replica.append([replace(event, token=f"{event.token}-{done}", most=_DELETED_AT_ONCE)])
        if is_left_to_daemons(store, replica):
            with pause():
                time.sleep(time.monotonic() - started)
        yield done, total
    replica.append([event])


def _drop_other_copies(store: Store, model: Model, label: str) -> None:
    """Drop a category's texts from the recent ones and from rising topics."""
    ids = {member.id for member in model.members(label)}
    # A discovered category has more texts than its members, which are only the latest.
    if cluster := model.catalog.discovered(label):
        topics = store.rising.read_topics()[1].topics
        shown = (Document(m.id, m.text, m.title) for t in topics for m in t.messages.values())
        for documents in full_batches(chain(store.recent.texts(), shown), _TAGGED_AT_ONCE):
            results = model.tag(documents, rules=False)  # A later rule would hide a text's cluster.
            own = [each.id for each in results if each.cluster == f"n{cluster.number}"]
            store.recent.drop(own)
            ids.update(own)
    store.rising.erase(ids.__contains__, Analyzer(model.settings))
