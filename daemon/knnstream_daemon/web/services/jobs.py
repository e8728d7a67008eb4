"""Work that takes longer than a request should: it runs on, and can be asked how far it is."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

from knnstream.errors import with_code
from knnstream.review.survey import Survey, surveying
from knnstream_daemon.web.problems import Busy, NotFound, refusal_of
from knnstream_daemon.web.services.shared_model import QuestionView

MAX_RUNNING = 8
MAX_FINISHED = 200
KEPT_SECONDS = 3600
# A survey that took longer than this is followed by a rest of several times its length.
_QUICK_SECONDS, _REST = 1.0, 5

Kind = Literal["import", "undo", "export", "review", "groups", "survey"]


class Job(Struct):
    """`done` of `total` is how far it is. `total` is 0 while that is not known."""

    id: str
    kind: Kind
    state: Literal["running", "done", "failed"] = "running"
    done: int = 0
    total: int = 0
    result: Any = None
    error: str | None = None

    def advance(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    def fail(self, problem: str, code: str = "unavailable") -> None:
        self.state, self.error = "failed", with_code(problem, code)

    def stage(self, start: int, stop: int) -> Callable[[int, int], None]:
        """Reports the progress of one part, which goes from `start` to `stop` percent."""
        return lambda done, total: self.advance(start + (stop - start) * done // (total or 1), 100)


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._finished_at: dict[str, float] = {}

    @property
    def running(self) -> int:
        return len(self._running)

    def check_room(self) -> None:
        if self.running >= MAX_RUNNING:
            raise Busy(f"{MAX_RUNNING} jobs are running already: wait for one to end")

    def start(self, kind: Kind, work: Callable[[Job], Awaitable[Any]]) -> Job:
        """What `work` returns becomes the job's result."""
        if kind != "survey":  # There is only ever one, and pages wait for it.
            self.check_room()
        job = Job(secrets.token_hex(8), kind)
        self._jobs[job.id] = job
        self._running[job.id] = asyncio.create_task(self._run(job, work))
        return job

    def get(self, id: str) -> Job:
        if id not in self._jobs:
            raise NotFound(
                f"there is no job {id!r}: it is too old, or is another server's", "no_job"
            )
        return self._jobs[id]

    async def wait(self, job: Job, seconds: float | None) -> Job:
        """Return the job once it has ended, or as it is after this time."""
        if task := self._running.get(job.id):
            await asyncio.wait([task], timeout=seconds)
        return job

    def drop_old(self) -> None:
        for id, at in list(self._finished_at.items()):
            if len(self._finished_at) > MAX_FINISHED or time.monotonic() - at > KEPT_SECONDS:
                del self._finished_at[id], self._jobs[id]

    async def stop(self) -> None:
        """End each job after the step that it is taking."""
        for task in (tasks := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, job: Job, work: Callable[[Job], Awaitable[Any]]) -> None:
        try:
            job.result = await work(job)
            job.state, job.done = "done", job.total
        except asyncio.CancelledError:
            job.fail("the server was stopped")
            raise
        except Exception as error:
            refusal = refusal_of(error)
            job.fail(refusal.detail, "bug" if refusal.status == 500 else "unavailable")
        finally:
            del self._running[job.id]
            self._finished_at[job.id] = time.monotonic()


class Surveys:
    """Keeps the latest survey, which gives the suspects and each category's quality."""

    def __init__(self, model: QuestionView, jobs: Jobs) -> None:
        self._model = model
        self._jobs = jobs
        self.latest: Survey | None = None
        self._job: Job | None = None
        self._version: tuple[int, int] | None = None
        self._not_before = 0.0

    def current(self) -> tuple[Survey | None, Job | None]:
        """The latest survey, and the job that makes a newer one, which this starts if it is due."""
        if self._job is None and self.is_behind and time.monotonic() >= self._not_before:
            self._job = self._jobs.start("survey", self._work)
        return self.latest, self._job

    @property
    def is_behind(self) -> bool:
        return self._version != self._model.shared.version

    async def _work(self, job: Job) -> None:
        started, version = time.monotonic(), self._model.shared.version
        try:
            is_fitted = await self._model.read(lambda model: model.is_fitted)
            self.latest = await self._model.read_steps(surveying, job.advance)
        finally:
            self._job = None
        # A model that is still being fitted will answer otherwise, though it is taught nothing.
        self._version, took = version if is_fitted else None, time.monotonic() - started
        self._not_before = time.monotonic() + _REST * took if took > _QUICK_SECONDS else 0.0
