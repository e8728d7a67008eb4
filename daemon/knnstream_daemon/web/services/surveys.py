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
        return self._version != self._model.version

    async def _work(self, job: Job) -> None:
        started, version = time.monotonic(), self._model.version
        try:
            is_fitted = await self._model.read(lambda model: model.is_fitted)
            self.latest = await self._model.read_steps(surveying, job.advance)
        finally:
            self._job = None
        # A model that is still being fitted will answer otherwise, though it is taught nothing.
        self._version, took = version if is_fitted else None, time.monotonic() - started
        self._not_before = time.monotonic() + _REST * took if took > _QUICK_SECONDS else 0.0
