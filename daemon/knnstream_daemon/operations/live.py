"""The pipeline of a state in a store, which others may be writing to."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from knnstream.batches import full_batches
from knnstream.events import Compact, Curation, Delete, Document, Origin, Selection
from knnstream.model.model import Model
from knnstream.model.pauses import pause
from knnstream.pipeline import Pipeline
from knnstream.results import UndoSummary
from knnstream.review.pool import is_settled, name_of
from knnstream.state.replica import Replica
from knnstream.state.steps import Steps
from knnstream.text import Analyzer
from knnstream_daemon.config.loader import checked_config
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_or_create, open_state
from knnstream_daemon.operations.rebuilding import (
    finish_fitting,
    has_own_index,
    is_left_to_daemons,
    keep_index_current,
    rebuild_now,
)
from knnstream_daemon.operations.snapshotter import Snapshotter, has_unsaved_erasure
from knnstream_daemon.stores import Store, open_store

T = TypeVar("T")

_TAGGED_AT_ONCE = 100
_DELETED_AT_ONCE = 250


class LivePipeline(Pipeline):
    """It keeps recent texts in the store, and a deletion reaches the store's copies of texts."""

    def __init__(
        self, store: Store, replica: Replica, config: StateConfig, *, explain: bool = False
    ) -> None:
        super().__init__(replica, explain=explain, memory=store.recent)
        self.store = store
        self._is_closed = False
        self._snapshots = Snapshotter(store, replica, config)

    def settle(self) -> None:
        self.keep_up()
        self.replica.place()
        finish_fitting(self.store, self.replica)

    def keep_up(self) -> None:
        """Rebuild the index and write a snapshot, if either is due."""
        keep_index_current(self.store, self.replica)
        self._snapshots.poll()

    def recover(self) -> None:
        """A replica that was interrupted loads the state again by itself."""

    def close(self) -> None:
        """The last snapshot takes forgotten texts out of the store."""
        if not self._is_closed:
            self._is_closed = True
            with self.store:
                self._snapshots.save(if_worthwhile=True)

    def importing(self, *arguments: Any, **options: Any) -> Steps[str]:
        return self._paced(super().importing(*arguments, **options))

    def undoing(self, selection: Selection, origin: Origin | None = None) -> Steps[UndoSummary]:
        """A message whose label from Review is taken back waits for review again."""
        messages = {
            own.examples[id].document: None
            for own in self.model.selected(selection)
            for change in own.changes.section("console")
            if change.via == "review" and change.is_in(selection)
            for id in filter(own.examples.__contains__, change.before)
        }
        summary = yield from self._paced(super().undoing(selection, origin))
        unlabelled = [each for each in messages if not is_settled(self.model, each)]
        self.store.review.write("upload", unlabelled)
        if by_id := {
            each.id: each for each in unlabelled if each.id not in self.model.all_examples()
        }:
            self.store.recent.update(by_id)  # A label by id must still find the text.
        return summary

    def _curating(self, event: Curation) -> Steps[None]:
        if isinstance(event, Delete):
            if not event.question:  # A further question's labels go, and no text with them.
                _drop_other_copies(self.store, self.model, event.label)
            yield from self._paced(self._thinning(event))
        self.replica.append([event])

    def _thinning(self, event: Delete) -> Steps[None]:
        """Delete all but the last part of a large category."""
        total = len(self.model.of(event.question).members(event.label))
        for done in range(_DELETED_AT_ONCE, total, _DELETED_AT_ONCE):
            part = replace(event, token=f"{event.token}-{done}", most=_DELETED_AT_ONCE)
            self.replica.append([part])
            yield done, total

    def _paced(self, steps: Steps[T]) -> Steps[T]:
        """Rest for as long as each step took, or daemons would fall behind and stop to catch up."""
        while True:
            started = time.monotonic()
            try:
                progress = next(steps)
            except StopIteration as stop:
                return cast(T, stop.value)
            if is_left_to_daemons(self.store, self.replica):
                with pause():
                    time.sleep(time.monotonic() - started)
            yield progress


@contextmanager
def open_pipeline(config: StateConfig) -> Iterator[LivePipeline]:
    """For a command that changes a state. What it erases is out of the store when it ends."""
    with open_state(config, write=True) as (store, replica):
        yield LivePipeline(store, replica, config)
        if has_unsaved_erasure(replica):
            finish_erasing(store, replica, config)


def connected(keys: dict[str, Any]) -> LivePipeline:
    """Open or create the state that these keys of the config's `state` section name."""
    config = checked_config({"state": keys})
    with ExitStack() as on_failure:
        store = on_failure.enter_context(open_store(config.state))
        replica = open_or_create(store, config, write=True)
        on_failure.pop_all()
    return LivePipeline(store, replica, config.state)


def _drop_other_copies(store: Store, model: Model, label: str) -> None:
    """Drop a category's texts from the recent ones, the review queue and rising topics."""
    members = [*model.members(label)]
    # A discovered category has more texts than its members, which are only the latest.
    if cluster := model.catalog.discovered(label):
        topics = store.rising.read_topics()[1].topics
        shown = (Document(m.id, m.text, m.title) for t in topics for m in t.messages.values())
        for documents in full_batches(chain(store.recent.texts(), shown), _TAGGED_AT_ONCE):
            results = model.tag(documents, rules=False)  # A later rule would hide a text's cluster.
            pairs = zip(documents, results, strict=True)
            own = [each for each, result in pairs if result.cluster == f"n{cluster.number}"]
            store.recent.drop([each.id for each in own])
            members += own
    store.review.erase({name_of(each) for each in members}.__contains__)
    store.rising.erase({each.id for each in members}.__contains__, Analyzer(model.settings))


def finish_erasing(
    store: Store, replica: Replica, config: StateConfig, rebuild: bool = False
) -> None:
    """Write a snapshot. If the store is nearly full, first rebuild the index to shrink it."""
    if (rebuild or store.is_nearly_full()) and has_own_index(store, replica):
        replica.append([Compact()])
        rebuild_now(store, replica)
    Snapshotter(store, replica, config).save()
