"""Changes to single examples and to categories. Each takes effect on every replica."""

import time
from collections.abc import Callable, Collection, Sequence

from knnstream.events import Compact, Curation, Forget, Learn, Relabel, Teaching
from knnstream.labels import clean_labels
from knnstream.messages.ids import id_from_text, read_id
from knnstream.model.model import Model
from knnstream.pipeline.plan import with_clustered_text
from knnstream.review.survey import keep
from knnstream.state.replica import Replica
from knnstream.state.steps import Steps
from knnstream_daemon.operations.curation import deleting
from knnstream_daemon.operations.rebuilding import has_own_index
from knnstream_daemon.stores.store import new_token
from knnstream_daemon.web.services.errors import NotFound
from knnstream_daemon.web.services.repeats import is_in_effect
from knnstream_daemon.web.services.shared_model import SharedModel


class Teacher:
    def __init__(self, model: SharedModel) -> None:
        self._model = model

    async def teach(self, text: str, labels: Sequence[str], title: str = "") -> str:
        """Store an example, and return its id."""
        event = Learn(id_from_text(text, title), text, self._clean(labels), title)
        await self._model.write(lambda replica: self._teach(replica, event))
        return event.id

    async def relabel(self, id: str, labels: Sequence[str]) -> None:
        """Of a stored example or a member of a discovered category, whatever had its id since."""
        event = Relabel(id, self._clean(labels))

        def change(replica: Replica) -> None:
            model = replica.model
            example, is_clustered = model.examples.get(id), model.is_clustered(id)
            if example and is_clustered:  # A Relabel would reach the other text with this id.
                self._teach(replica, Learn(id, example.text, event.labels, example.title))
            elif example or is_clustered:
                self._teach(replica, with_clustered_text(model, event))
            else:
                raise NotFound(f"there is no example with the id {id!r}", "no_example")

        await self._model.write(change)

    async def keep(self, id: str) -> None:
        """Say that a suspect's labels are right."""

        def change(replica: Replica) -> None:
            if id not in replica.model.examples:
                raise NotFound(f"there is no example with the id {id!r}", "no_example")
            keep(replica, id)

        await self._model.write(change)

    async def forget(self, id: str) -> None:
        event = Forget(read_id(id, "id", forgetting=True), sent_at=time.time_ns() // 1_000_000)
        await self._model.write(lambda replica: self._teach(replica, event))

    async def rename(self, source: str, target: str, leave_out: Collection[str] = ()) -> None:
        await self._curate(lambda model: model.rename(source, target, new_token(), leave_out))

    async def merge(self, source: str, target: str, leave_out: Collection[str] = ()) -> None:
        await self._curate(lambda model: model.merge(source, target, new_token(), leave_out))

    async def delete(self, label: str) -> None:
        store = self._model.store

        def steps(replica: Replica) -> Steps[None]:
            yield from deleting(store, replica, replica.model.delete(label, new_token()))
            if store.is_nearly_full() and has_own_index(store, replica):
                replica.append([Compact()])  # An index keeps freed space for reuse.

        await self._model.write_steps(steps)

    async def _curate(self, plan: Callable[[Model], Curation]) -> None:
        await self._model.write(lambda replica: replica.append([plan(replica.model)]))

    def _teach(self, replica: Replica, event: Teaching) -> None:
        replica.model.check(event)
        if not is_in_effect(replica.model, [event], self._model.store.recent):
            replica.append([event])

    def _clean(self, labels: Sequence[str]) -> tuple[str, ...]:
        return clean_labels(labels, self._model.separator)
