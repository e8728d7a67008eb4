"""While a service fails: how long to wait, when to leave the group, what to report."""

import logging

from knnstream.errors import EncoderError, IndexMissing, KnnstreamError
from knnstream_daemon.kafka.clients import KafkaUnavailable
from knnstream_daemon.kafka.schema_registry import RegistryUnavailable
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics

log = logging.getLogger("knnstream")

FIRST_WAIT_SECONDS = 0.05
LONGEST_WAIT_SECONDS = 5.0
# A replica that alone is cut off from the store must not keep its partitions from the others.
LEAVE_GROUP_SECONDS = 15.0
LOG_AGAIN_SECONDS = 30.0

_SERVICES = {KafkaUnavailable: "kafka", RegistryUnavailable: "registry", EncoderError: "encoder"}


class Outage:
    """A run of failures, from the first until the work that it interrupted has been redone."""

    def __init__(self, metrics: Metrics, health: Health) -> None:
        self._metrics = metrics
        self._health = health
        self._services: set[str] = set()
        self._began = self._wait = self._logged_at = 0.0
        self._logged_cause = ""

    def note(self, failure: KnnstreamError, now: float) -> float:
        """Report a failure, and return the seconds to wait before the next attempt."""
        if not self._services:
            self._began, self._wait, self._logged_cause = now, FIRST_WAIT_SECONDS, ""
        service = next((s for kind, s in _SERVICES.items() if isinstance(failure, kind)), "state")
        if service not in self._services:
            self._services.add(service)
            self._metrics.outages[service].inc()
            self._health.set_problem(service, True)
        if str(failure) != self._logged_cause or now - self._logged_at >= LOG_AGAIN_SECONDS:
            self._logged_cause, self._logged_at = str(failure), now
            log.error("not ready", extra={"service": service, "cause": str(failure)})
        wait, self._wait = self._wait, min(2 * self._wait, LONGEST_WAIT_SECONDS)
        return wait

    def should_leave_group(self, failure: KnnstreamError, now: float) -> bool:
        """Whether to give the partitions up, and join the group afresh once it is over."""
        lasting = now - self._began >= LEAVE_GROUP_SECONDS
        return lasting or isinstance(failure, KafkaUnavailable | IndexMissing | EncoderError)

    def end(self, now: float) -> None:
        if self._services:
            log.info("recovered", extra={"seconds": round(now - self._began, 1)})
        for problem in ("starting", *self._services):
            self._health.set_problem(problem, False)
        self._services.clear()
