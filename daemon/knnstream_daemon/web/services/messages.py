"""Tags and learns the messages of a request, as `tag` and `tag --learn` do those of a file."""

import asyncio
import itertools
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import suppress

from knnstream.events import Document
from knnstream.meaning import watching_encoding
from knnstream.messages.message import BadMessage, Message, is_partly_labelled
from knnstream.model.model import Model
from knnstream.pipeline import Outcome, Pipeline, Request
from knnstream.results import Result
from knnstream.state.steps import Steps
from knnstream.state.text_memory import room_taken
from knnstream_daemon.monitoring.grading import Grading
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.rising import SharedWatch
from knnstream_daemon.service.teacher import Teacher
from knnstream_daemon.web.problems import CannotTeach, RefusedMessage
from knnstream_daemon.web.services.review import Review
from knnstream_daemon.web.services.shared_model import SharedModel
from knnstream_daemon.web.services.teaching import Retries
from knnstream_daemon.web.services.topics import LabelsById

# A step takes this many characters, and counts each message as so many longer than it is.
_STEP_CHARS, _OVERHEAD, _OVERHEAD_WITH_ENCODER = 5000, 80, 1000
# Each step of `process` costs several writes to the store, during which reads go on. So it takes
# this many times as much, unless its texts must be learned or encoded.
_WRITING = 6
_BRIEF_TEXTS = 4  # A few short texts.
_STALL_POLL_SECONDS = 0.05

Results = list[Result | None]  # A message without a text has None.
Skip = Callable[[int, BadMessage], None]  # Takes a message's index, and why it cannot be used.


class Messages:
    def __init__(
        self,
        model: SharedModel,
        retries: Retries,
        labels_by_id: LabelsById,
        watch: SharedWatch,
        review: Review,
        metrics: Metrics,
        teacher: Teacher | None,
    ) -> None:
        self._model = model
        self._retries = retries
        self._labels_by_id = labels_by_id
        self._watch = watch
        self._review = review
        self._metrics = metrics
        self._teacher = teacher

    async def tag(self, documents: Sequence[Document], explain: bool = False) -> list[Result]:
        """Change nothing. It works while the store is down."""
        parts = [documents[part] for part in _steps_of([*map(self._work_of, documents)])]
        encoded = itertools.count()

        def tag_part(model: Model, part: Sequence[Document]) -> list[Result]:
            with watching_encoding(encoded.__next__):
                return model.tag(part, explain)

        def tagging(model: Model) -> Steps[list[Result]]:
            results: list[Result] = []
            for part in parts:
                yield len(results), len(documents)
                results += tag_part(model, part)
            return results

        if len(parts) > 1:
            results = await self._model.read_steps(tagging)
        else:
            is_brief = sum(map(room_taken, documents)) <= _BRIEF_TEXTS
            results = await self._model.read(lambda model: tag_part(model, documents), is_brief)
        self._metrics.count_results(results, next(encoded))
        self._metrics.picking.note_traffic(results)
        return results

    async def process(
        self,
        messages: Sequence[Message],
        explain: bool = False,
        key: Request | None = None,
        skip: Skip | None = None,
    ) -> Results:
        """Tag and learn. Those of a retry are only tagged.

        All are checked before any is taught, and one that cannot be raises RefusedMessage.
        With `skip`, that is told of it instead, and the others are taught.
        """
        ids = tuple(each.teaching.id for each in messages if each.teaching)

        async def run_once() -> Results | None:
            async with self._retries.once(key) as is_new:
                if is_new:
                    completed = await self._labels_by_id.complete(messages)
                    return await self._run(completed, explain, skip, has_key=key is not None)
            if skip:  # The first answer may have been lost, and it named those that were skipped.
                await self._model.write(lambda pipeline: _check(pipeline, messages, skip))
            return None

        if ids:
            async with self._retries.turn_of(ids):
                results = await run_once()
        else:
            results = await self._unless_store_fails(run_once())
        return await self._only_tag(messages, explain) if results is None else results

    async def _unless_store_fails(
        self, work: Coroutine[None, None, Results | None]
    ) -> Results | None:
        """Unlabelled texts are remembered and clustered, but must not wait for a failing store."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # It may be left.
        while not (task.done() or self._model.is_stalled):
            await asyncio.wait([task], timeout=_STALL_POLL_SECONDS)
        with suppress(CannotTeach):
            if task.done():
                return task.result()
        return None

    async def _only_tag(self, messages: Sequence[Message], explain: bool) -> Results:
        results = iter(await self.tag([m.document for m in messages if m.document], explain))
        return [next(results) if message.document else None for message in messages]

    async def _run(
        self, messages: Sequence[Message], explain: bool, skip: Skip | None, has_key: bool
    ) -> Results | None:
        """None for a retry."""
        is_slow = self._model.has_encoder
        work = [
            self._work_of(m.document) / (1 if m.teaching or is_slow else _WRITING) for m in messages
        ]

        def learning(pipeline: Pipeline) -> Steps[Results | None]:
            request = _check(pipeline, messages, skip or _refuse)
            if request and not has_key and pipeline.is_retry(request):
                return None
            results: Results = []
            for part in _steps_of(work):
                if results:
                    yield len(results), len(messages)
                outcome = self._learn(pipeline, messages[part], explain)
                for index, problem in outcome.refused.items():
                    (skip or _refuse_late)(part.start + index, problem)
                results += outcome.results
            if request and not has_key:
                pipeline.finish(request)
            return results

        return await self._model.write_steps(learning)

    def _work_of(self, document: Document | None) -> int:
        overhead = _OVERHEAD_WITH_ENCODER if self._model.has_encoder else _OVERHEAD
        return overhead + (len(document.text) + len(document.title) if document else 0)

    def _learn(self, pipeline: Pipeline, messages: Sequence[Message], explain: bool) -> Outcome:
        grading = Grading(pipeline.model, messages)
        outcome = pipeline.process(messages, explain=explain)
        if outcome.births:
            self._model.store.outbox.add([each.label for each in outcome.births])
        self._watch.observe(messages, outcome)
        if self._teacher:
            self._teacher.offer(messages, outcome.results)
        self._metrics.count_batch(outcome, 0.0)
        self._metrics.count_results([each for each in outcome.results if each], outcome.encoded)
        self._metrics.count_grades(grading.grades(pipeline.model, outcome))
        model = pipeline.model.settings
        waiting = (m for m in messages if not m.teaching or is_partly_labelled(m, model))
        self._review.offer([each.document for each in waiting if each.document])
        return outcome


def _check(pipeline: Pipeline, messages: Sequence[Message], refuse: Skip) -> Request | None:
    refused, request = pipeline.check(messages)
    for index, problem in refused.items():
        refuse(index, problem)
    return request


def _refuse(index: int, problem: BadMessage) -> None:
    raise RefusedMessage(index, problem)


def _refuse_late(index: int, problem: BadMessage) -> None:
    """Another writer has come in between."""
    raise RefusedMessage(index, problem, "; other messages may have been taught")


def _steps_of(work: Sequence[float]) -> Iterator[slice]:
    start, chars = 0, 0.0
    for stop, each in enumerate(work, 1):
        chars += each
        if chars >= _STEP_CHARS or stop == len(work):
            yield slice(start, stop)
            start, chars = stop, 0.0
