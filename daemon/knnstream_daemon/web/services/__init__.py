"""What the API and the console can do, as plain objects. Call them on the event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.live import LivePipeline
from knnstream_daemon.operations.review_queue import ReviewQueue
from knnstream_daemon.service.teacher import open_teacher
from knnstream_daemon.stores import Store
from knnstream_daemon.web.services.files import Exports, Imports, Uploads
from knnstream_daemon.web.services.groups import Groups
from knnstream_daemon.web.services.jobs import Jobs, Surveys
from knnstream_daemon.web.services.messages import Messages
from knnstream_daemon.web.services.review import Review
from knnstream_daemon.web.services.shared_model import SharedModel
from knnstream_daemon.web.services.teaching import Retries
from knnstream_daemon.web.services.topics import LabelsById, ReviewFeed
from knnstream_daemon.web.services.upkeep import Upkeep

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
        teacher = open_teacher(config, store, pipeline, metrics)
        self.upkeep = Upkeep(config, store, replica, metrics, teacher)
        self.model = model = SharedModel(pipeline, self.upkeep.loader)
        self.jobs = jobs = Jobs()
        self.retries = Retries(model)
        self._labels_by_id = by_id = LabelsById(config, model)
        self.uploads = Uploads(folder, model, config.messages)
        self.imports = Imports(model, jobs, self.uploads, self.retries)
        self.exports = Exports(folder, model, jobs)
        self.surveys = Surveys(model, jobs)
        self.review = Review(ReviewQueue(pipeline), model, jobs, self.uploads, by_id.complete)
        self.groups = Groups(model, jobs, self.review)
        self.messages = Messages(
            model, self.retries, by_id, self.upkeep.watch, self.review, metrics, teacher
        )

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

    async def _keep_up(self) -> None:
        while True:
            await self.model.maintain(self.upkeep.poll)
            self.upkeep.report(self.model.problem)
            self.metrics.health.advance()
            await asyncio.sleep(UPKEEP_SECONDS)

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
