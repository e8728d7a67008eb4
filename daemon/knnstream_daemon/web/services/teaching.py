"""Changes to single examples and to categories, and the retries of a request for a change."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Hashable, Sequence
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from knnstream.events import (
    FIRST,
    Chosen,
    Compact,
    Curation,
    Delete,
    Forget,
    Labelling,
    Learn,
    Origin,
    Relabel,
    Selection,
    addressed,
)
from knnstream.labels import clean_labels
from knnstream.messages.message import Message
from knnstream.messages.parser import id_from_text, read_id
from knnstream.model.contents import Progress
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline, Request
from knnstream.results import UndoSummary
from knnstream.review.history import previewing_undo, undoing
from knnstream.review.survey import keep
from knnstream.state.steps import Steps
from knnstream_daemon.operations.rebuilding import has_own_index
from knnstream_daemon.stores.store import new_token
from knnstream_daemon.web.problems import Forbidden, NotFound
from knnstream_daemon.web.services.shared_model import SharedModel


class Editor:
    """`origin` is who makes the changes. If it has a token, they are one change in the history."""

    def __init__(self, model: SharedModel, origin: Origin, question: str = FIRST) -> None:
        self._model, self._question = model, question
        self._origin = origin
        self._token = origin.token or new_token()

    async def teach(self, text: str, labels: Sequence[str], title: str = "") -> str:
        """Store an example, and return its id."""
        event = Learn(
            id_from_text(text, title), text, self._clean(labels), title, origin=self._origin
        )
        await self._model.write(lambda pipeline: pipeline.teach([addressed(event, self._question)]))
        return event.id

    async def relabel(self, id: str, labels: Sequence[str], may_be_retry: bool = False) -> None:
        """Of a stored example or a member of a discovered category, whatever had its id since."""
        names, origin = self._clean(labels), self._origin

        def change(pipeline: Pipeline) -> None:
            model, example = pipeline.model, pipeline.model.of(self._question).examples.get(id)
            if not model.has_text(id):
                raise NotFound(f"there is no example with the id {id!r}", "no_example")
            event: Labelling = Relabel(id, names, origin=origin)
            if example and example.document != model.with_text(event).document:  # A later text's.
                event = Learn(id, example.text, names, example.title, origin=origin)
            event = addressed(event, self._question)
            request = pipeline.check([Message(None, event)])[1] if may_be_retry else None
            if not (request and pipeline.is_retry(request)):
                pipeline.teach([event])
                if request:
                    pipeline.finish(request)

        await self._model.write(change)

    async def preview_undo(self, selection: Selection, is_admin: bool) -> UndoSummary:
        """Others may undo only their own labels, and only while the log has what those replaced."""

        def steps(model: Model) -> Steps[UndoSummary]:
            named = model.changes_named(selection)
            is_own = all(each.kind == "label" and each.by == self._origin.by for each in named)
            is_own &= bool(selection.changes) or selection.by == self._origin.by
            summary = yield from previewing_undo(model, selection)
            if not is_admin and (summary.past_log or summary.to_move or not is_own):
                problem = "only an admin may undo others' work, or what is older than the log"
                raise Forbidden(problem, "not_yours")
            return summary

        return await self._model.read_steps(steps)

    async def undo(self, selection: Selection, progress: Progress) -> UndoSummary:
        return await self._model.write_steps(
            lambda pipeline: undoing(pipeline, selection, self._origin), progress
        )

    async def keep(self, id: str) -> None:
        """Say that a suspect's labels are right."""

        def change(pipeline: Pipeline) -> None:
            if id not in pipeline.model.of(self._question).examples:
                raise NotFound(f"there is no example with the id {id!r}", "no_example")
            keep(pipeline, id, origin=self._origin, question=self._question)

        await self._model.write(change)

    async def forget(self, id: str) -> None:
        event = Forget(read_id(id, "id", forgetting=True), origin=self._origin)
        await self._model.write(lambda pipeline: pipeline.teach([event]))

    async def rename(
        self, source: str, target: str, leave_out: Collection[str] = (), only: Chosen = None
    ) -> None:
        await self._curate(lambda model: model.rename(source, target, self._token, leave_out, only))

    async def merge(
        self, source: str, target: str, leave_out: Collection[str] = (), only: Chosen = None
    ) -> None:
        await self._curate(lambda model: model.merge(source, target, self._token, leave_out, only))

    async def split(self, label: str, into: Sequence[str]) -> None:
        await self._curate(lambda model: model.split(label, into, self._token))

    async def delete(self, label: str) -> None:
        await self._curate(lambda model: model.delete(label, self._token))

    async def _curate(self, plan: Callable[[Model], Curation]) -> None:
        store = self._model.store

        def steps(pipeline: Pipeline) -> Steps[None]:
            event = plan(pipeline.model.of(self._question))
            yield from pipeline.curating(event, self._origin)
            needs_room = isinstance(event, Delete) and store.is_nearly_full()
            if needs_room and has_own_index(store, pipeline.replica):
                pipeline.replica.append([Compact()])  # An index keeps freed space for reuse.

        await self._model.write_steps(steps)

    def _clean(self, labels: Sequence[str]) -> tuple[str, ...]:
        return clean_labels(labels, self._model.settings.separator)


class Retries:
    """Carries out a request once. The log of changes knows a retry, on every server."""

    def __init__(self, model: SharedModel) -> None:
        self._model = model
        self._under_way = WeakValueDictionary[Hashable, asyncio.Lock]()

    def turn_of(self, request: Hashable) -> asyncio.Lock:
        """A retry must wait for the first attempt, to see what that has done."""
        return self._under_way.setdefault(request, asyncio.Lock())

    @asynccontextmanager
    async def once(self, request: Request | None) -> AsyncIterator[bool]:
        """Yields whether the request is new. It counts as carried out unless the block raises."""
        if request is None:
            yield True
            return
        async with self.turn_of(request.token):
            is_retry = await self._model.write(lambda pipeline: pipeline.is_retry(request))
            yield not is_retry
            if not is_retry:
                await self._model.write(lambda pipeline: pipeline.finish(request))
