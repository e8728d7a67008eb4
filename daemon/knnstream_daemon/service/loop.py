"""The daemon's loop. docs/guarantees.md numbers a batch's steps, and says how each can fail."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from knnstream.errors import EncoderError, IndexMissing, KnnstreamError, StateError, TryLater
from knnstream.model.encoding import background_loader
from knnstream.pipeline import Gap
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.clients import KafkaUnavailable
from knnstream_daemon.kafka.consumer import GroupConsumer, PartitionBatch
from knnstream_daemon.kafka.producing.producer import Producer
from knnstream_daemon.kafka.schema_registry import RegistryUnavailable
from knnstream_daemon.kafka.topics import ClusterMonitor
from knnstream_daemon.monitoring.alarms import (
    DeadLetterAlarm,
    KafkaAlarms,
)
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.service.announcing import Announcer
from knnstream_daemon.service.batch import BatchProcessor
from knnstream_daemon.service.revising import Reviser
from knnstream_daemon.service.teacher import open_teacher
from knnstream_daemon.service.upkeep import Upkeep
from knnstream_daemon.stores import Store

log = logging.getLogger("knnstream")

UPKEEP_SECONDS = 0.2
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


class Daemon:
    """Reads a batch, tags and learns it, produces its results, and does the upkeep in between."""

    def __init__(
        self,
        config: Config,
        store: Store,
        replica: Replica,
        upkeep: Upkeep,
        monitor: ClusterMonitor,
        metrics: Metrics,
    ) -> None:
        self._replica = replica
        self._state_upkeep = upkeep
        self._metrics = metrics
        self._health = metrics.health
        self._alarm = DeadLetterAlarm(config.daemon.dead_letter_alarm, metrics)
        self._kafka_alarms = KafkaAlarms(config.kafka.timeout_seconds, metrics)
        self._outage = Outage(metrics, metrics.health)
        self._processor = BatchProcessor(config, store, replica, monitor, metrics, self._alarm)
        self._producer = Producer(config, lambda: self._alarm.count(["result_refused"]))
        watch, events = self._processor.watch, config.kafka.topics.events
        self._announcer = Announcer(store, replica, watch, events, self._producer, metrics.rising)
        consumed, pipeline = self._processor.consumed, self._processor.pipeline
        self._reviser = Reviser(
            config, replica, store.recent.ids, consumed, self._producer, metrics
        )
        self._teacher = open_teacher(config, store, pipeline, metrics, self._reviser)
        self._consumer = GroupConsumer(config, monitor, replica, self._producer.finish)
        self._next_upkeep = 0.0
        self._stopping = False

    def run(self) -> None:
        """Work until `stop`, through any outage."""
        background_loader.set(self._state_upkeep.loader)
        while not self._stopping:
            self._health.advance()
            try:
                self._producer.wait_for_capacity()
                if time.monotonic() >= self._next_upkeep:
                    self._upkeep()
                if batch := self._consumer.read(self._processor.batch_size):
                    self._handle(batch)
            except Gap:
                self._consumer.rewind()
            except (KafkaUnavailable, TryLater, StateError, EncoderError) as failure:
                self._back_off(failure)
        self._shut_down()

    def stop(self) -> None:
        """Finish the batch at hand, then end `run`. Safe in a signal handler."""
        self._stopping = True

    def _handle(self, batch: Sequence[PartitionBatch]) -> None:
        batch, waiting, outgoing, births, tagged = self._processor.process(batch)  # steps 1 to 4
        for part in waiting:
            self._consumer.put_back(part)
        if not batch:
            return
        ends = [(part.progress, part.end) for part in batch]
        stamps = [record.timestamp for part in batch for record in part.records]

        def delivered(at: float) -> None:
            for progress, end in ends:
                progress.acknowledged = end  # nothing beyond this is committed
            self._metrics.time_delivery(stamps, produced, at)

        self._reviser.note(tagged)
        if self._teacher:
            self._teacher.offer([each[1] for each in tagged], [each[2] for each in tagged])
        started = time.time()
        self._announcer.announce([category.label for category in births])
        self._producer.send(outgoing, delivered)  # step 5
        produced = time.time()
        self._metrics.time_stages({"produce": produced - started})
        self._state_upkeep.digests.note_activity(time.monotonic())

    def _upkeep(self) -> None:
        """What is due whether or not messages arrive."""
        self._metrics.show_lag(self._consumer.lags())
        self._kafka_alarms.report_offline(self._consumer.offline())
        self._kafka_alarms.report_commits(self._consumer.group.commits)
        self._consumer.verify()
        self._state_upkeep.poll()
        if not self._replica.model.has_engine:
            raise IndexMissing
        self._announcer.poll()
        with suppress(TryLater):  # A full store must not keep the loop from the next forget.
            if self._teacher:
                self._teacher.poll()
        with suppress(TryLater):
            self._reviser.poll(self._consumer.group.assigned)
        self._consumer.group.commit()  # step 6
        now = time.monotonic()
        self._alarm.report(now)
        self._state_upkeep.digests.report(now)
        if self._producer.is_ready() and self._consumer.is_settled:
            self._outage.end(now)
        self._next_upkeep = now + UPKEEP_SECONDS

    def _back_off(self, failure: KnnstreamError) -> None:
        """Drop the batch at hand. It is read again once upkeep finds both services well."""
        now = time.monotonic()
        until = now + self._outage.note(failure, now)
        self._consumer.rewind()
        self._processor.corrections.disconnect()
        if isinstance(failure, KafkaUnavailable):
            self._producer.abandon()
            self._announcer.start_over()
            self._reviser.start_over()
        if self._outage.should_leave_group(failure, now):
            self._producer.finish()
            self._consumer.group.leave()
        while not self._stopping and time.monotonic() < until:
            time.sleep(0.05)
        self._next_upkeep = 0.0

    def _shut_down(self) -> None:
        self._health.set_problem("stopping", True)
        self._producer.finish()
        self._producer.abandon()
        self._announcer.close()
        self._reviser.close()
        if self._teacher:
            self._teacher.close()
        self._consumer.group.leave()
        self._processor.corrections.disconnect()
        self._state_upkeep.finish()
