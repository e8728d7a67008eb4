"""What a replica owes its state whether or not requests arrive: snapshots, rebuilds, reports."""

import logging
import time

from knnstream.errors import EncoderError
from knnstream.model.encoding import BackgroundLoader
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.monitoring.alarms import DigestLog, SettingsReport
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.pacing import REFIT_REST_SECONDS
from knnstream_daemon.operations.rebuilding import Rebuilder
from knnstream_daemon.operations.renewing import Renewer
from knnstream_daemon.operations.rising import SharedWatch
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.service.teacher import Teacher
from knnstream_daemon.stores import Store

log = logging.getLogger("knnstream")


class Upkeep:
    """Call `poll` where the store may be used, and `finish` once nothing else uses the replica."""

    def __init__(
        self,
        config: Config,
        store: Store,
        replica: Replica,
        metrics: Metrics,
        teacher: Teacher | None,
    ) -> None:
        self._teacher, self._people = teacher, store.people
        self._metrics = metrics
        self._snapshotter = Snapshotter(store, replica, config.state)
        self._rebuilder = Rebuilder(store, replica)
        self._rebuilder.ensure_index()
        self._renewer = Renewer(store, replica)
        self._settings = SettingsReport(config.model_settings(), metrics)
        self._digests = DigestLog(replica)
        self.watch = SharedWatch(store, replica, config.rising, live=True)
        self.loader = BackgroundLoader(replica.model.encoding, replica.model.examples)
        self._encoder_problem = ""
        self._down_since: float | None = None
        metrics.follow(replica, self._snapshotter, self._rebuilder)
        self._digests.write("started")

    def poll(self, replica: Replica) -> None:
        self._rebuilder.poll()
        replica.refit(REFIT_REST_SECONDS)
        self._renewer.poll()
        self._settings.update(replica.model)
        self._metrics.show_state(replica, self._snapshotter)
        self._snapshotter.poll()
        self.watch.poll()
        self._people.read()  # An outage must not let in someone who was removed before it.
        try:
            replica.encode_missing(self.loader.poll(replica.model.encoding))
            if self._teacher:
                self._teacher.poll()
        except EncoderError as error:
            if str(error) != self._encoder_problem:
                self._encoder_problem = str(error)
                log.error("what needs the new encoder will be refused", extra={"cause": str(error)})

    def report(self, problem: str | None) -> None:
        """Log and count the start and the end of an outage."""
        if problem is not None and self._down_since is None:
            self._down_since = time.monotonic()
            self._metrics.outages["state"].inc()
            log.error("cannot teach, though tagging goes on", extra={"cause": problem})
        elif problem is None and self._down_since is not None:
            log.info("recovered", extra={"seconds": round(time.monotonic() - self._down_since, 1)})
            self._down_since = None

    def finish(self) -> None:
        """The last snapshot takes forgotten texts out of the store."""
        self._rebuilder.close()
        self.watch.close()
        if self._teacher:
            self._teacher.close()
        self._snapshotter.save()
        self._digests.write("stopped")
