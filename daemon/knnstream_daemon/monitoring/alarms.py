"""Reports what is too frequent or too costly to log each time: in the log, metrics and probes."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence, Set
from concurrent.futures import Future
from functools import partial

from kafka import TopicPartition

from knnstream.model.model import Model
from knnstream.model.saved import Rest
from knnstream.settings import ModelSettings
from knnstream.settings.differences import differences, state_differences
from knnstream.state.replica import Replica
from knnstream_daemon.kafka.consumer import Committer
from knnstream_daemon.kafka.topics import partition_name
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.pacing import Pacer
from knnstream_daemon.threads import in_background

log = logging.getLogger("knnstream")

REPEAT_SECONDS = 30
QUIET_SECONDS = 2
DIGEST_SHARE_OF_TIME = 0.005


class DeadLetterAlarm:
    """Sums dead letters up in the log. A long run of nothing else makes the daemon unready."""

    def __init__(self, limit: int, metrics: Metrics) -> None:
        self._limit = limit
        self._metrics = metrics
        self._in_a_row = 0
        self._is_raised = self._any_was_good = False
        self._unreported: Counter[str] = Counter()
        self._reported_at = -math.inf

    def count(self, reasons: Sequence[str | None]) -> None:
        """Take a batch in order: a reason for each dead letter, None for each good message."""
        for reason in reasons:
            self._in_a_row = 0 if reason is None else self._in_a_row + 1
            if reason is not None:
                self._metrics.dead_letters[reason].inc()
                self._unreported[reason] += 1
        self._any_was_good = self._any_was_good or None in reasons
        # A change stream whose table is not known gives nothing else, however slowly it flows.
        lacks_table = self._is_raised or "other_table" in reasons
        is_raised = self._in_a_row >= self._limit or (lacks_table and not self._any_was_good)
        self._metrics.dead_letter_run.set(self._in_a_row)
        if is_raised != self._is_raised:
            self._is_raised = is_raised
            self._metrics.health.set_problem("dead letters", is_raised)
            self._reported_at = -math.inf

    def report(self, now: float) -> None:
        if not self._unreported or now - self._reported_at < REPEAT_SECONDS:
            return
        fields = {"reasons": dict(self._unreported), "in_a_row": self._in_a_row}
        if self._is_raised:
            key = "table" if "other_table" in self._unreported else "fields"
            log.error(f"nothing but dead letters: check messages.{key} in the config", extra=fields)
        else:
            log.warning("dead letters", extra=fields)
        self._unreported.clear()
        self._reported_at = now


class KafkaAlarms:
    """Reports the Kafka faults through which a replica goes on working."""

    def __init__(self, timeout_seconds: float, metrics: Metrics) -> None:
        self._timeout_seconds = timeout_seconds
        self._metrics = metrics
        self._offline: Set[TopicPartition] = set()

    def report_offline(self, offline: Set[TopicPartition]) -> None:
        """Log each change in the partitions that cannot be read."""
        self._metrics.offline_partitions.set(len(offline))
        if offline and offline != self._offline:
            names = [partition_name(partition) for partition in sorted(offline)]
            log.warning("partitions have no leader that answers", extra={"partitions": names})
        self._offline = offline

    def report_commits(self, commits: Committer) -> None:
        """While commits fail, ever more results would be repeated after a crash."""
        self._metrics.commit_failures.inc(commits.take_failures())
        self._metrics.health.set_problem(
            "commits", commits.seconds_failing() > self._timeout_seconds
        )


class DigestLog:
    """Logs the model's digest in quiet moments. At one journal entry all replicas log the same."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._logged = self._seen = replica.position
        self._quiet_from = self._not_before = 0.0
        self._digest: Future[str] | None = None

    def note_activity(self, now: float) -> None:
        self._quiet_from = now + QUIET_SECONDS

    def report(self, now: float) -> None:
        """A thread reads the live model. If that changes meanwhile, its digest is dropped."""
        if self._replica.position != self._seen:
            self._seen, self._digest = self._replica.position, None
            self.note_activity(now)
        elif self._digest and self._digest.done():
            self._log("model", self._digest.result())
        elif self._seen != self._logged and now >= max(self._quiet_from, self._not_before):
            self._not_before = math.inf
            self._digest = in_background(partial(self._take, self._replica.model.digesting()))

    def write(self, message: str) -> None:
        self._log(message, self._replica.model.digest())

    def _take(self, digesting: Callable[[Rest], str]) -> str:
        try:
            return digesting(Pacer().rest)
        finally:
            self._not_before = time.monotonic() + time.thread_time() / DIGEST_SHARE_OF_TIME

    def _log(self, message: str, digest: str) -> None:
        model, self._logged, self._digest = self._replica.model, self._replica.position, None
        fields = {
            "journal_sequence": self._logged.sequence,
            "model_version": model.version,
            "examples": len(model.examples),
            "digest": digest,
        }
        log.info(message, extra=fields)


class SettingsReport:
    """Logs and updates the metrics at the start, and whenever the state's settings change."""

    def __init__(self, wanted: ModelSettings, metrics: Metrics) -> None:
        self._wanted = wanted
        self._metrics = metrics
        self._reported: ModelSettings | None = None

    def update(self, model: Model) -> None:
        before, stored = self._reported, model.settings
        self._reported = stored
        if before is stored or before == stored:
            return
        if before is not None:
            changes = [str(each) for each in differences(before, stored)]
            log.info("the state's settings have changed", extra={"changes": changes})
        for own in differences(stored, model.answer_settings):
            log.info("this replica answers with its own setting", extra={"change": str(own)})
        if model.answer_settings.rules and not self._wanted.rules:
            log.warning(
                "the config has no rules, so the state's apply: `rules: []` turns them off",
                extra={"rules": len(stored.rules)},
            )
        unapplied = state_differences(stored, self._wanted)
        for each in unapplied:
            log.warning(
                "the config differs from the state, whose setting stays: "
                "`knnstream state configure` changes it",
                extra={"key": each.key, "change": str(each)},
            )
        self._metrics.show_settings(model.answer_settings, {each.key for each in unapplied})
