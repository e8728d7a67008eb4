"""Commits the offsets whose results are delivered, and reports the commits that fail."""

import logging
import math
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from knnstream_daemon.kafka.consuming.progress import PartitionProgress

log = logging.getLogger("knnstream")

LOG_AGAIN_SECONDS = 30
# A committed offset's metadata says which topic of that name it belongs to.
_TOPIC_ID = "topic_id="

Assigned = Mapping[TopicPartition, PartitionProgress]
Offsets = dict[TopicPartition, OffsetAndMetadata]


def committed_topic_id(commit: OffsetAndMetadata | None) -> str | None:
    """None if there is no commit, or another program made it."""
    metadata = str(commit and commit.metadata)
    return metadata.removeprefix(_TOPIC_ID) if metadata.startswith(_TOPIC_ID) else None


class Committer:
    """A commit that fails loses nothing: the next one holds the same offsets or later ones."""

    def __init__(self) -> None:
        self._failures = 0
        self._failing_since: float | None = None
        self._logged_at = -math.inf

    def seconds_failing(self) -> float:
        """For how long every commit has failed."""
        return 0.0 if self._failing_since is None else time.monotonic() - self._failing_since

    def take_failures(self) -> int:
        """How many commits have failed since the last call."""
        failures, self._failures = self._failures, 0
        return failures

    def commit_async(self, consumer: KafkaConsumer, assigned: Assigned) -> Any:
        """Return the commit's future, or None if all is committed."""
        if offsets := _uncommitted(assigned):
            return consumer.commit_async(offsets, partial(self._note_outcome, assigned))
        self._failing_since = None
        return None

    def commit(self, consumer: KafkaConsumer, assigned: Assigned, timeout_ms: int) -> None:
        if offsets := _uncommitted(assigned):
            try:
                consumer.commit(offsets, timeout_ms)
            except KafkaError as error:
                self._failures += 1
                log.warning("the last offsets were not committed", extra={"cause": str(error)})
            else:
                self._note_outcome(assigned, offsets, None)

    def _note_outcome(self, assigned: Assigned, offsets: Offsets, outcome: object) -> None:
        if not isinstance(outcome, Exception):
            self._failing_since = None
            for partition, commit in offsets.items():
                assigned[partition].committed = commit.offset
            return
        now = time.monotonic()
        self._failures += 1
        self._failing_since = self._failing_since or now
        if now - self._logged_at >= LOG_AGAIN_SECONDS:
            self._logged_at = now
            log.warning("offsets were not committed", extra={"cause": str(outcome)})


def _uncommitted(assigned: Assigned) -> Offsets:
    return {
        partition: OffsetAndMetadata(progress.acknowledged, _TOPIC_ID + progress.topic_id, -1)
        for partition, progress in assigned.items()
        if progress.acknowledged != progress.committed
    }
