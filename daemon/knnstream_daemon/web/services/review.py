"""The review queue, and what fills it."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from msgspec import Struct

from knnstream.errors import InputError, KnnstreamError
from knnstream.events import Document, Learn, Origin, Relabel
from knnstream.messages.files import FileOptions
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.review.pool import Entry, Pool
from knnstream.review.ranking import ReviewItem, by_purpose
from knnstream_daemon.operations.review_queue import (
    Answers,
    LeftOut,
    Progress,
    Reviewer,
    ReviewQueue,
)
from knnstream_daemon.web.problems import CannotTeach
from knnstream_daemon.web.services.files import Upload, UploadProblems, Uploads, reading
from knnstream_daemon.web.services.jobs import Job, Jobs
from knnstream_daemon.web.services.shared_model import SharedModel

T = TypeVar("T")
# Gives each label that has only an id the text that Kafka has for it.
Complete = Callable[[Sequence[Message]], Awaitable[Sequence[Message]]]

_SYNC_SECONDS = 0.5
_REST_SECONDS = 0.05  # Between steps of ranking, while messages are being sent.
# Someone who finds nothing waits so long for the input topic, unless it was read so lately.
_FEED_SECONDS, _FRESH_SECONDS = 2.0, 10.0


class FileReport(Struct):
    """How many messages a file gave the review queue. `left_out` has the others' ids, by cause."""

    messages: int
    left_out: dict[LeftOut, list[str]]
    bad_rows: int
    problems: list[tuple[str, str]]
    notes: list[str]


class Review:
    """See `ReviewQueue` for what each call does."""

    def __init__(
        self,
        queue: ReviewQueue,
        model: SharedModel,
        jobs: Jobs,
        uploads: Uploads,
        complete: Complete,
    ) -> None:
        self.reads_topic = False
        self.topic_problem: str | None = None
        self.taken_at = self.topic_read_at = -math.inf
        self.starved = asyncio.Event()  # Someone has found nothing to take.
        self.fed = asyncio.Event()  # The input topic has been read since.
        self._queue, self._backlog = queue, queue.backlog
        self._complete = complete
        self._model = model
        self._jobs = jobs
        self._uploads = uploads
        # The model is free while a label waits for the store, but the queue must not be.
        self._turn = asyncio.Lock()
        self._offered_at = -math.inf

    def __len__(self) -> int:
        return len(self._backlog)

    async def take(
        self, reviewer: Reviewer, count: int = 1, only_random: bool = False
    ) -> list[ReviewItem]:
        def take() -> list[ReviewItem]:
            return self._queue.take(reviewer, count, only_random)

        self.taken_at = time.monotonic()
        items = await self._act(reviewer, take)
        return await self._write(take) if not items and await self._read_topic() else items

    async def unlabelled(self) -> list[Entry]:
        """All that wait but the random picks, which only a fair draw may hand out."""
        await self.sync()
        if not len(self):
            await self._read_topic()
        for _ in range(self._backlog.unranked):  # Not for ever, while more keep coming.
            if not await self._work() or not self._backlog.unranked:
                break
        return await self.look(lambda _, pool: by_purpose(pool)[2])

    async def look(self, look: Callable[[Model, Pool], T]) -> T:
        await self.sync()
        await self._work()  # An undo may just have put messages back.
        async with self._turn:
            return await self._model.read(lambda model: look(model, self._backlog.pool))

    async def label_many(self, messages: list[Document], labels: Sequence[str], by: Origin) -> int:
        return await self._write(lambda: self._queue.label_many(messages, labels, by))

    async def label(
        self, reviewer: Reviewer, id: str, labels: Sequence[str], token: str, answers: Answers
    ) -> None:
        await self._act(reviewer, lambda: self._queue.label(reviewer, id, labels, token, answers))

    async def skip(self, reviewer: Reviewer, id: str, token: str) -> None:
        await self._act(reviewer, lambda: self._queue.skip(reviewer, id, token))

    async def undo(self, reviewer: Reviewer, token: str) -> None:
        await self._act(reviewer, lambda: self._queue.undo(reviewer, token), token)

    async def unskip(self, reviewer: Reviewer) -> None:
        await self._write(lambda: self._queue.unskip(reviewer))

    async def progress(self, reviewer: Reviewer) -> Progress:
        return await self._write(lambda: self._queue.progress(reviewer))

    async def clear(self) -> None:
        await self._write(self._backlog.clear)

    async def add(self, documents: Sequence[Document]) -> None:
        """Add messages of the traffic whose texts are not to be stored, such as Kafka's."""
        async with self._turn:
            await self._model.read(lambda _: self._backlog.add(documents, may_store=False))

    def offer(self, documents: Sequence[Document]) -> None:
        """Add messages that were sent to this server. Call it inside a `write` of the model."""
        self._backlog.add(documents, may_store=True)
        self._offered_at = time.monotonic()

    def add_file(self, upload: Upload, options: FileOptions) -> Job:
        """Its labels are ignored."""

        async def work(job: Job) -> FileReport:
            bad = UploadProblems(upload)
            with self._uploads.using(upload):
                steps = reading(replace(options, ignore_labels=True), {}, bad)
                messages, notes = await self._model.other_steps(steps, job.advance)
            if not (documents := [each.document for each in messages if each.document]):
                cause = ": ".join(bad.listed[0]) if bad.listed else "name the text's column"
                raise InputError(f"{upload.name} has no texts: {cause}", "no_text")
            waiting, left_out = deque(documents), dict[LeftOut, list[str]]()
            while waiting:
                await self._model.give_way()
                for id, cause in await self._write(lambda: self._backlog.upload(waiting)):
                    left_out.setdefault(cause, []).append(id)
                job.advance(len(documents) - len(waiting), len(documents))
            self._uploads.drop(upload)
            queued = len(documents) - sum(map(len, left_out.values()))
            return FileReport(queued, left_out, bad.count, bad.listed, notes)

        return self._jobs.start("review", work)

    async def sync(self, everything: bool = False) -> None:
        with suppress(CannotTeach):
            await self._write(lambda: self._queue.sync(everything))

    async def keep_ranking(self) -> None:
        """Follow the store, and rank what has arrived whenever no request is waiting."""
        while True:
            await self.sync()
            until, has_more = time.monotonic() + _SYNC_SECONDS, True
            while has_more and time.monotonic() < until:
                has_more = await self._work()
                await asyncio.sleep(self._offered_at + _REST_SECONDS - time.monotonic())
            await asyncio.sleep(until - time.monotonic())

    async def _work(self) -> bool:
        async with self._turn:
            return await self._model.read_step(lambda _: self._backlog.work())

    async def _read_topic(self) -> bool:
        """Ask for the input topic to be read. Return whether that was worth waiting for."""
        if not self.reads_topic:
            return False
        self.fed.clear()
        self.starved.set()
        if self.topic_problem or time.monotonic() - self.topic_read_at < _FRESH_SECONDS:
            return False
        with suppress(TimeoutError):
            await asyncio.wait_for(self.fed.wait(), _FEED_SECONDS)
        return True

    async def _act(self, reviewer: Reviewer, action: Callable[[], T], token: str = "") -> T:
        """Another server may have handed out a message from Kafka, whose text is not stored."""
        if self.reads_topic:
            ids = await self._write(lambda: self._queue.missing_ids(reviewer, token))
            with suppress(KnnstreamError):
                found = await self._complete([Message(None, Relabel(id, ())) for id in ids])
                texts = [each.teaching for each in found if isinstance(each.teaching, Learn)]
                await self.add([each.document for each in texts])
        return await self._write(action)

    async def _write(self, change: Callable[[], T]) -> T:
        async with self._turn:
            return await self._model.write(lambda _: change())
