"""The served replica, and the only way to it.

One thread reads the model. Another does all that involves the store, and lets go of the model
while it waits for an answer. So a store that hangs holds up teaching, but no tag.
"""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Generic, NamedTuple, TypeVar

from knnstream.errors import StateError, TryLater
from knnstream.model.contents import Progress
from knnstream.model.encoding import BackgroundLoader, background_loader
from knnstream.model.model import Model
from knnstream.model.pauses import on_pause
from knnstream.pipeline import Pipeline
from knnstream.settings import ModelSettings
from knnstream.state.steps import Steps
from knnstream_daemon.operations.live import LivePipeline
from knnstream_daemon.web.problems import CannotTeach

T = TypeVar("T")

_CATCH_UP_SECONDS = 0.05  # The longest that a read waits for what others have just taught.
_STALLED_SECONDS = 0.25
_TURN_SECONDS = 0.002  # Steps that are shorter are taken together.
_GIVE_WAY_SECONDS = 0.02  # The longest that a step waits for reads, so that a job always ends.
# How long the writer lets reads go first, each time that it wants the model.
_COURTESY_SECONDS = 0.01


class _Turn(NamedTuple, Generic[T]):
    progress: tuple[int, int]
    answer: list[T]  # Empty until the last turn.


class SharedModel:
    """Call it on the event loop. What a function returns must not be a live part of the model.

    `problem` says why nothing can be taught, while that is so. `store` is for use inside `write`.
    """

    def __init__(self, pipeline: LivePipeline, loader: BackgroundLoader) -> None:
        self.store = pipeline.store
        self.problem: str | None = None
        self._pipeline, self._replica = pipeline, pipeline.replica
        self._lock = ModelLock()
        self._reader = ThreadPoolExecutor(1, "reader", background_loader.set, (loader,))
        self._writer = ThreadPoolExecutor(1, "writer", self._start_writer, (loader,))
        self._writing_since = math.inf
        self._catching_up: Future[None] | None = None
        self._queued_reads = self._requests = 0
        self._quiet = asyncio.Event()
        self._quiet.set()

    @property
    def settings(self) -> ModelSettings:
        return self._replica.model.settings

    @property
    def version(self) -> tuple[int, int]:
        """Differs once anything has been taught, or the state has been loaded anew."""
        return self._replica.reloads, self._replica.model.version

    @property
    def erasures(self) -> tuple[int, int]:
        """Differs once any replica may have forgotten or deleted a text."""
        return self._replica.reloads, self._replica.last_erasure

    @property
    def has_encoder(self) -> bool:
        return bool(self._replica.model.encoding)

    @property
    def has_marks(self) -> bool:
        """Whether daemons have read Kafka for this state."""
        return bool(self._replica.marks)

    @property
    def is_stalled(self) -> bool:
        """Whether the store is keeping the writer waiting, though it has not failed yet."""
        return self._lock.seconds_paused() > _STALLED_SECONDS

    def of(self, question: str) -> "QuestionView":
        return QuestionView(self, question)

    async def read(self, look: Callable[[Model], T], is_brief: bool = False) -> T:
        """Look at the model, with all that any replica has taught it so far.

        A look that `is_brief` runs on the event loop if it can: changing threads would cost more.
        """
        with self._serving():
            if self.problem is None:
                await self._catch_up_briefly()
            if is_brief:
                with self._lock.reading_if_free() as is_ours:
                    model = self._replica.model
                    if is_ours and model.has_engine and not model.encoding:
                        return look(model)
            return await self._on_reader(lambda: look(self._replica.model))

    async def write(self, change: Callable[[Pipeline], T]) -> T:
        """Catch up, then do something that involves the store. Raises CannotTeach."""
        if self.problem is not None:
            await self._catch_up_briefly()  # It may be back.
        self._check_store()

        def work() -> T:
            self._check_store()  # It may have failed while this was queued.
            self._replica.catch_up()
            return change(self._pipeline)

        return await asyncio.wrap_future(self._submit(work))

    async def maintain(self, upkeep: Callable[[], None]) -> None:
        """As `write`, but it is tried during an outage too, and raises nothing for one."""

        def work() -> None:
            self._catch_up()
            upkeep()

        with suppress(CannotTeach):
            await asyncio.wrap_future(self._submit(work))

    async def read_step(self, step: Callable[[Model], T]) -> T:
        """As `read`, for work that nobody is waiting for."""
        await self.give_way()
        return await self._on_reader(lambda: step(self._replica.model))

    async def read_steps(
        self, begin: Callable[[Model], Steps[T]], progress: Progress | None = None
    ) -> T:
        """Do long work on the model, with other calls between its steps."""
        return await self._in_turns(await self.read(begin), self._on_reader, progress)

    async def write_steps(
        self, begin: Callable[[Pipeline], Steps[T]], progress: Progress | None = None
    ) -> T:
        def first_turn(pipeline: Pipeline) -> tuple[Steps[T], _Turn[T]]:
            return (steps := begin(pipeline)), _take_turn(steps)

        def on_writer(turn: Callable[[], _Turn[T]]) -> Awaitable[_Turn[T]]:
            return asyncio.wrap_future(self._submit(turn, is_long=True))

        steps, turn = await self.write(first_turn)
        return turn.answer[0] if turn.answer else await self._in_turns(steps, on_writer, progress)

    async def other_steps(self, steps: Steps[T], progress: Progress | None = None) -> T:
        """For long work that needs no model, but still shares the interpreter with the reads."""
        return await self._in_turns(steps, asyncio.to_thread, progress)

    async def give_way(self) -> None:
        """Let the reads under way end first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_GIVE_WAY_SECONDS):
                await self._quiet.wait()

    def close(self) -> None:
        """Finish the calls under way. The replica is then the caller's own again."""
        self._reader.shutdown(cancel_futures=True)
        self._writer.shutdown(cancel_futures=True)

    def _start_writer(self, loader: BackgroundLoader) -> None:
        on_pause.set(self._lock.paused)
        background_loader.set(loader)

    async def _in_turns(
        self,
        steps: Steps[T],
        run: Callable[[Callable[[], _Turn[T]]], Awaitable[_Turn[T]]],
        progress: Progress | None,
    ) -> T:
        while True:
            await self.give_way()
            turn = await run(lambda: _take_turn(steps))
            if turn.answer:
                return turn.answer[0]
            if progress:
                progress(*turn.progress)

    @contextmanager
    def _serving(self) -> Iterator[None]:
        self._requests += 1
        self._quiet.clear()
        try:
            yield
        finally:
            self._requests -= 1
            if not self._requests:
                self._quiet.set()

    async def _on_reader(self, look: Callable[[], T]) -> T:
        def work() -> T:
            with self._lock.reading():
                return look()

        self._queued_reads += 1
        self._lock.no_reads.clear()
        try:
            return await asyncio.wrap_future(self._reader.submit(work))
        finally:
            self._queued_reads -= 1
            if not self._queued_reads:
                self._lock.no_reads.set()

    def _submit(self, change: Callable[[], T], is_long: bool = False) -> Future[T]:
        def work() -> T:
            self._writing_since = -math.inf if is_long else time.monotonic()
            try:
                with self._lock.writing():
                    return change()
            except CannotTeach:
                raise
            except (TryLater, StateError) as failure:
                self.problem = str(failure)
                raise CannotTeach(self.problem) from None
            finally:
                self._writing_since = math.inf

        return self._writer.submit(work)

    async def _catch_up_briefly(self) -> None:
        busy_for = max(0.0, time.monotonic() - self._writing_since)
        if busy_for >= _CATCH_UP_SECONDS:
            return
        # One that has not begun yet will do for this caller too.
        if not self._catching_up or self._catching_up.running() or self._catching_up.done():
            self._catching_up = self._submit(self._catch_up)
        done, loop = asyncio.Event(), asyncio.get_running_loop()
        self._catching_up.add_done_callback(lambda _: loop.call_soon_threadsafe(done.set))
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS - busy_for):
                await done.wait()

    def _catch_up(self) -> None:
        self._replica.catch_up()
        self.problem = None

    def _check_store(self) -> None:
        if (problem := self.problem) is not None:
            raise CannotTeach(problem)


class QuestionView(NamedTuple):
    """Reads the model of one question, as if that were the only one."""

    shared: SharedModel
    question: str

    async def read(self, look: Callable[[Model], T]) -> T:
        return await self.shared.read(lambda model: look(model.of(self.question)))

    async def read_steps(
        self, begin: Callable[[Model], Steps[T]], progress: Progress | None = None
    ) -> T:
        return await self.shared.read_steps(lambda model: begin(model.of(self.question)), progress)


def _take_turn(steps: Steps[T]) -> _Turn[T]:
    until = time.perf_counter() + _TURN_SECONDS
    try:
        progress = next(steps)
        while time.perf_counter() < until:
            progress = next(steps)
    except StopIteration as stop:
        return _Turn((0, 0), [stop.value])
    return _Turn(progress, [])


class ModelLock:
    """One reader and one writer. Reads go first, and the writer lets go whenever it pauses."""

    def __init__(self) -> None:
        self.no_reads = threading.Event()  # Clear while any read is queued.
        self.no_reads.set()
        self._model = threading.Lock()
        # Whoever waits holds this, so that the other cannot let go and take the model right back.
        self._next = threading.Lock()
        self._paused_at: float | None = None

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._acquire()
        try:
            yield
        finally:
            self._model.release()

    @contextmanager
    def reading_if_free(self) -> Iterator[bool]:
        """Never waits. Yields whether it has the model."""
        is_ours = not self._next.locked() and self._model.acquire(blocking=False)
        try:
            yield is_ours
        finally:
            if is_ours:
                self._model.release()

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.no_reads.wait(_COURTESY_SECONDS)
        with self.reading():
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For the writer, inside `writing`. Pauses may be nested."""
        if self._paused_at is not None:
            yield
            return
        self._paused_at = time.monotonic()
        self._model.release()
        try:
            yield
        finally:
            self._paused_at = None
            self.no_reads.wait(_COURTESY_SECONDS)
            self._acquire()

    def seconds_paused(self) -> float:
        since = self._paused_at
        return 0.0 if since is None else time.monotonic() - since

    def _acquire(self) -> None:
        with self._next:
            self._model.acquire()
