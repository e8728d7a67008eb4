"""The review queue, and what fills it."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.events import Document
from knnstream.messages.files import FileOptions
from knnstream.pipeline import Pipeline
from knnstream.review.items import ReviewItem
from knnstream.review.queue import CAPACITY, ReviewQueue
from knnstream_daemon.web.services.files import BadRows, Upload, Uploads, reading
from knnstream_daemon.web.services.jobs import Job, Jobs
from knnstream_daemon.web.services.shared_model import SharedModel

T = TypeVar("T")

_IDLE_SECONDS = 0.5
# Someone who finds nothing waits so long for the input topic, unless it was read so lately.
_FEED_SECONDS, _FRESH_SECONDS = 2.0, 10.0
_UPLOAD_KEPT_SECONDS = 86_400


class FileReport(Struct):
    """How many messages a file gave the review queue, and the rows that were left out."""

    messages: int
    bad_rows: int
    problems: list[tuple[str, str]]
    notes: list[str]


class Review:
    """`who` tells one person from another. See `ReviewQueue` for what each call does."""

    def __init__(self, queue: ReviewQueue, model: SharedModel, jobs: Jobs, uploads: Uploads):
        self.reads_topic = False
        self.topic_problem: str | None = None
        self.taken_at = self.topic_read_at = -math.inf
        self.starved = asyncio.Event()  # Someone has found nothing to take.
        self.fed = asyncio.Event()  # The input topic has been read since.
        self._uploaded_at = -math.inf
        self._queue = queue
        self._model = model
        self._jobs = jobs
        self._uploads = uploads
        # The model is free while a label waits for the store, but the queue must not be.
        self._turn = asyncio.Lock()
        self._has_work = asyncio.Event()

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def room_for_topic(self) -> int:
        """Heavy traffic must not push out a file that people are working through."""
        has_upload = time.monotonic() - self._uploaded_at < _UPLOAD_KEPT_SECONDS
        return max(0, CAPACITY - len(self)) if has_upload else CAPACITY

    def can_undo(self, who: str) -> bool:
        return self._queue.can_undo(who)

    async def take(self, who: str, count: int = 1) -> list[ReviewItem]:
        self.taken_at = time.monotonic()
        items = await self._read(lambda: self._queue.take(who, count))
        if items or not self.reads_topic:
            return items
        self.fed.clear()
        self.starved.set()
        if self.topic_problem or self.taken_at - self.topic_read_at < _FRESH_SECONDS:
            return items
        with suppress(TimeoutError):
            await asyncio.wait_for(self.fed.wait(), _FEED_SECONDS)
        return await self._read(lambda: self._queue.take(who, count))

    async def label(self, who: str, id: str, labels: Sequence[str], by: str = "") -> None:
        await self._write(lambda _: self._queue.label(who, id, labels, by))

    async def skip(self, who: str, id: str) -> None:
        await self._read(lambda: self._queue.skip(who, id))

    async def undo(self, who: str) -> ReviewItem:
        def change(pipeline: Pipeline) -> ReviewItem:
            item, recent = self._queue.undo(who), self._model.store.recent
            # Taking a label back removes its example, but a label by id must still find the text.
            if item.id not in pipeline.model.examples and item.id not in recent:
                recent.update({item.id: Document(item.id, item.text, item.title)})
            return item

        return await self._write(change)

    async def clear(self) -> None:
        self._uploaded_at = -math.inf
        await self._read(self._queue.clear)

    async def add(self, documents: Sequence[Document]) -> None:
        await self._read(lambda: self._queue.add(documents))

    def offer(self, documents: Sequence[Document]) -> None:
        """Add messages of the traffic. Call it inside a `write` of the model."""
        self._queue.add(documents[: self.room_for_topic])

    def add_file(self, upload: Upload, options: FileOptions) -> Job:
        """Its labels are ignored."""

        async def work(job: Job) -> FileReport:
            bad = BadRows(upload)
            with self._uploads.using(upload):
                steps = reading(replace(options, ignore_labels=True), set(), bad)
                messages, notes = await self._model.other_steps(steps, job.advance)
            if not (documents := [each.document for each in messages if each.document]):
                cause = ": ".join(bad.listed[0]) if bad.listed else "name the text's column"
                raise InputError(f"{upload.name} has no texts: {cause}", "no_text")
            await self.add(documents)
            self._uploaded_at = time.monotonic()
            self._uploads.drop(upload)
            return FileReport(len(documents), bad.count, bad.listed, notes)

        return self._jobs.start("review", work)

    async def keep_ranking(self) -> None:
        """Rank what has arrived, and drop what was forgotten, whenever no request is waiting."""
        while True:
            self._has_work.clear()
            async with self._turn:
                has_more = await self._model.read_step(lambda _: self._queue.work())
            if not has_more:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_work.wait(), _IDLE_SECONDS)

    async def _read(self, call: Callable[[], T]) -> T:
        async with self._turn:
            self._has_work.set()
            return await self._model.read(lambda _: call())

    async def _write(self, change: Callable[[Pipeline], T]) -> T:
        async with self._turn:
            return await self._model.write(change)
