"""Renames, merges and deletes the categories of a state that others may be writing to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

from knnstream.events import Curation, Delete, Document
from knnstream.messages.files.batches import full_batches
from knnstream.model.model import Model
from knnstream.text import Analyzer
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.erasing import finish_erasing
from knnstream_daemon.operations.opening import open_state
from knnstream_daemon.operations.snapshotter import has_unsaved_erasure
from knnstream_daemon.stores import Store

_TAGGED_AT_ONCE = 100


@contextmanager
def curating(config: StateConfig) -> Iterator[tuple[Model, Callable[[Curation], None]]]:
    """Yields the model, and a function to apply what its `rename`, `merge` or `delete` returns."""
    with open_state(config, write=True) as (store, replica):

        def apply(event: Curation) -> None:
            if isinstance(event, Delete):
                drop_other_copies(store, replica.model, event.label)
            replica.catch_up()  # Others may have changed the categories while the user was reading.
            replica.model.check(event)
            replica.append([event])

        yield replica.model, apply
        if has_unsaved_erasure(replica):
            finish_erasing(store, replica, config)


def drop_other_copies(store: Store, model: Model, label: str) -> None:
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
