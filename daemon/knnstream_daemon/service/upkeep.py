"""What a daemon and a server owe their state, whether or not messages arrive."""

from knnstream.model.encoding import BackgroundLoader
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.monitoring.alarms import DigestLog, SettingsReport
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.pacing import REFIT_REST_SECONDS
from knnstream_daemon.operations.rebuilding import Rebuilder
from knnstream_daemon.operations.renewing import Renewer
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.stores import Store


class Upkeep:
    """Making it waits until the replica has an index. Call `poll` between batches."""

    def __init__(self, config: Config, store: Store, replica: Replica, metrics: Metrics) -> None:
        self._replica, self._metrics = replica, metrics
        self._snapshotter = Snapshotter(store, replica, config.state)
        self._rebuilder = Rebuilder(store, replica)
        self._renewer = Renewer(store, replica)
        self._settings = SettingsReport(config.model_settings(), metrics)
        metrics.follow(replica, self._snapshotter, self._rebuilder)
        self._rebuilder.ensure_index()
        for model in replica.model.by_question.values():
            model.engine.make_room()
        self.loader = BackgroundLoader(replica.model.encoding, replica.model.all_examples())
        self.digests = DigestLog(replica)
        self.digests.write("started")

    def poll(self) -> None:
        """Raises EncoderError, but only after all else, while a new encoder fails to load."""
        replica = self._replica
        self._rebuilder.poll()
        self._settings.update(replica.model)
        self._metrics.show_state(replica, self._snapshotter)
        replica.refit(REFIT_REST_SECONDS)
        self._renewer.poll()
        self._snapshotter.poll()
        replica.encode_missing(self.loader.poll(replica.model.encoding))

    def finish(self) -> None:
        """Call it when nothing else uses the replica. The last snapshot erases forgotten texts."""
        self._rebuilder.close()
        self._renewer.close()
        self._snapshotter.save()
        self.digests.write("stopped")
