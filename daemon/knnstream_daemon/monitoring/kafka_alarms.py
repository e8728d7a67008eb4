"""Reports the Kafka faults through which a replica goes on working."""

import logging
from collections.abc import Set

from kafka import TopicPartition

from knnstream_daemon.kafka.consuming.commits import Committer
from knnstream_daemon.kafka.topics import partition_name
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics

log = logging.getLogger("knnstream")


class KafkaAlarms:
    def __init__(self, timeout_seconds: float, metrics: Metrics, health: Health) -> None:
        self._timeout_seconds = timeout_seconds
        self._metrics = metrics
        self._health = health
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
        self._health.set_problem("commits", commits.seconds_failing() > self._timeout_seconds)
