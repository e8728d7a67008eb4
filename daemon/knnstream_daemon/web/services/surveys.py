"""Keeps the latest survey of the examples, which gives the suspects and each category's quality."""

import time

from knnstream.review.survey import Survey, surveying
from knnstream_daemon.web.services.jobs import Job, Jobs
from knnstream_daemon.web.services.shared_model import SharedModel

# A survey that took longer than this is followed by a rest of several times its length.
_QUICK_SECONDS, _REST = 1.0, 5


class Surveys:
    def __init__(self, model: SharedModel, jobs: Jobs) -> None:
        self._model = model
        self._jobs = jobs
        self._survey: Survey | None = None
        self._job: Job | None = None
        self._version: tuple[int, int] | None = None
        self._not_before = 0.0

    def current(self) -> tuple[Survey | None, Job | None]:
        """The latest survey, and the job that makes a newer one, which this starts if it is due."""
        is_due = self._version != self._model.version and time.monotonic() >= self._not_before
        if self._job is None and is_due:
            self._job = self._jobs.start("survey", self._work)
        return self._survey, self._job

    @property
    def latest(self) -> Survey | None:
        return self._survey

    async def _work(self, job: Job) -> None:
        started, version = time.monotonic(), self._model.version
        try:
            self._survey = await self._model.read_steps(surveying, job.advance)
        finally:
            self._job = None
        self._version, took = version, time.monotonic() - started
        self._not_before = time.monotonic() + _REST * took if took > _QUICK_SECONDS else 0.0
