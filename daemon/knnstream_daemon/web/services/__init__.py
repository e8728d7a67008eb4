"""What the API and the console can do, as plain objects. Call them on the event loop."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from knnstream.errors import EncoderError
from knnstream.events import FIRST
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.live import LivePipeline
from knnstream_daemon.operations.review_queue import ReviewQueue
from knnstream_daemon.operations.rising import SharedWatch
from knnstream_daemon.service.teacher import open_teacher
from knnstream_daemon.service.upkeep import Upkeep
from knnstream_daemon.stores import Store
from knnstream_daemon.web.services.files import Exports, Imports, Uploads
from knnstream_daemon.web.services.groups import Groups
from knnstream_daemon.web.services.jobs import Jobs, Surveys
from knnstream_daemon.web.services.messages import Messages
from knnstream_daemon.web.services.review import Review
from knnstream_daemon.web.services.shared_model import SharedModel
from knnstream_daemon.web.services.teaching import Retries
from knnstream_daemon.web.services.topics import LabelsById, ReviewFeed

log = logging.getLogger("knnstream")

UPKEEP_SECONDS = 0.2
_AFTER_A_BUG_SECONDS = 5


class Services:
    """`folder` is a private one, for uploads and exports."""

    def __init__(
        self, config: Config, store: Store, replica: Replica, metrics: Metrics, folder: Path
    ) -> None:
        self.config = config
        self.metrics = metrics
        pipeline = LivePipeline(store, replica, config.state)
        pipeline.renews = False
        self._teacher = teacher = open_teacher(config, store, pipeline, metrics)
        self._upkeep = Upkeep(config, store, replica, metrics)
        self._watch = SharedWatch(store, replica, config.rising, live=True)
        self._encoder_problem = ""
        self._down_since: float | None = None
        self.model = model = SharedModel(pipeline, self._upkeep.loader)
        self.jobs = jobs = Jobs()
        self.retries = Retries(model)
        self._labels_by_id = by_id = LabelsById(config, model)
        self.uploads = Uploads(folder, model, config.messages)
        self.imports = Imports(model, jobs, self.uploads, self.retries)
        self.exports = Exports(folder, model, jobs)
        self._surveys: dict[str, Surveys] = {}
        self.review = Review(ReviewQueue(pipeline), model, jobs, self.uploads, by_id.complete)
        self.groups = Groups(model, jobs, self.review)
        self.messages = Messages(
            model, self.retries, by_id, self._watch, self.review, metrics, teacher
        )

    def surveys(self, question: str = FIRST) -> Surveys:
        self.model.settings.of(question)  # It refuses one that there is not.
        return self._surveys.setdefault(question, Surveys(self.model.of(question), self.jobs))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Do the work in the background for this long."""
        await self.review.sync()
        feed = ReviewFeed(self.config, self.model, self.review)
        loops = (self._keep_up, self._tidy, self.review.keep_ranking, feed.run)
        tasks = [asyncio.create_task(_persist(loop)) for loop in loops]
        try:
            yield
        finally:
            await self.review.sync(everything=True)
            for task in tasks:
                task.cancel()
            await asyncio.gather(self.jobs.stop(), *tasks, return_exceptions=True)
            await asyncio.to_thread(self.model.close)
            await asyncio.to_thread(self._labels_by_id.close)

    def finish(self) -> None:
        """Call it once nothing else uses the replica."""
        self._watch.close()
        if self._teacher:
            self._teacher.close()
        self._upkeep.finish()

    async def _keep_up(self) -> None:
        while True:
            await self.model.maintain(self._poll)
            self._report(self.model.problem)
            self.metrics.health.advance()
            await asyncio.sleep(UPKEEP_SECONDS)

    def _poll(self) -> None:
        self._watch.poll()
        self.model.store.people.read()  # An outage must not let in someone removed before it.
        try:
            self._upkeep.poll()
            if self._teacher:
                self._teacher.poll()
        except EncoderError as error:
            if str(error) != self._encoder_problem:
                self._encoder_problem = str(error)
                log.error("what needs the new encoder will be refused", extra={"cause": str(error)})

    def _report(self, problem: str | None) -> None:
        """Log and count the start and the end of an outage."""
        if problem is not None and self._down_since is None:
            self._down_since = time.monotonic()
            self.metrics.outages["state"].inc()
            log.error("cannot teach, though tagging goes on", extra={"cause": problem})
        elif problem is None and self._down_since is not None:
            log.info("recovered", extra={"seconds": round(time.monotonic() - self._down_since, 1)})
            self._down_since = None

    async def _tidy(self) -> None:
        """Drop the copies of texts that are old, or that have been forgotten."""
        while True:
            for holder in (self.jobs, self.uploads, self.exports):
                holder.drop_old()
            await self.exports.drop_erased()
            await asyncio.sleep(UPKEEP_SECONDS)


async def _persist(loop: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await loop()
        except Exception:
            log.exception("work in the background has failed, and begins again")
            await asyncio.sleep(_AFTER_A_BUG_SECONDS)
