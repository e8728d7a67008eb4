"""Finds the text of one label that came with only an id."""

from typing import Any

from kafka import TopicPartition

from knnstream.events import Learn, Relabel
from knnstream.messages.message import BadMessage
from knnstream.pipeline.labels_by_id import whole_example
from knnstream.state.replica import Replica
from knnstream_daemon.corrections.backfill import Backfill
from knnstream_daemon.corrections.sightings import meant_by
from knnstream_daemon.corrections.topics import ConsumedTopics, NotYet
from knnstream_daemon.corrections.waiting import Waiting
from knnstream_daemon.kafka.consuming.progress import PartitionProgress
from knnstream_daemon.stores.recent.id_log import Sighting
from knnstream_daemon.stores.recent.messages import RecentMessages

_FORGOTTEN = "was forgotten or deleted"
_EXPIRED = "belongs to a record that has expired from Kafka"


class TextLookup:
    def __init__(self, replica: Replica, recent: RecentMessages, topics: ConsumedTopics) -> None:
        self._replica = replica
        self._recent = recent
        self._log = recent.ids
        self._topics = topics
        self._waiting = Waiting(topics)
        self._backfill: Backfill | None = None

    def complete(
        self, label: Relabel, record: Any, progress: PartitionProgress, sightings: list[Sighting]
    ) -> Learn | Relabel | BadMessage:
        """The label as it should be taught, or its dead letter. Raises NotYet."""
        id, model, marks = label.id, self._replica.model, self._replica.marks
        partition = TopicPartition(record.topic, record.partition)
        own = Sighting(self._topics.number(partition), record.offset, record.timestamp, False)
        # A redelivered label has been learned or refused already.
        mark = marks.get(progress.key)
        may_wait = self._log.limit and not (mark and record.offset < mark.taught)
        # A backlog of feedback is read in step with the input, as it was when it was sent.
        is_backlog = record.topic != self._topics.input and record.offset < progress.backlog_end
        if may_wait and is_backlog and self._waiting.for_a_later_text(record, marks):
            raise NotYet

        is_stored = id in model.examples or model.is_clustered(id)
        meant = meant_by(own, sightings)
        if meant is None or meant.is_forget:
            if text := self._recent.recall([id]).get(id):  # from `tag --learn`
                return whole_example(label, text)
            if not is_stored and may_wait and self._waiting.for_any_text(record, marks):
                raise NotYet
            if not (is_stored or meant or model.is_forgotten(id)):
                unlogged = self._waiting.behind_other_labels(id) or self._before_the_log(id)
                meant = meant_by(own, unlogged)

        if meant is None:
            cause = _FORGOTTEN if model.is_forgotten(id) else self._too_old()
        elif meant.is_forget:
            cause = _FORGOTTEN
        elif (text := self._topics.fetch(id, meant)) is None:
            cause = _EXPIRED
        elif model.is_late_copy(example := whole_example(label, text, sent_at=meant.time)):
            cause = _FORGOTTEN
        else:
            return example
        if is_stored:
            return label
        return BadMessage("unknown_id", f"id {id!r} {cause}. Send the text too")

    def drop_backfill(self) -> None:
        self._backfill = None

    def disconnect(self) -> None:
        self._topics.reader.close()
        self._waiting = Waiting(self._topics)

    def _too_old(self) -> str:
        return (
            f"is not among the last {self._log.limit:,} messages that Kafka holds: "
            "it is too old, has expired or was never sent"
        )

    def _before_the_log(self, id: str) -> list[Sighting]:
        if self._log.held >= self._log.limit:
            self._backfill = None
            return []
        self._backfill = self._backfill or Backfill(self._log, self._replica.marks, self._topics)
        if not self._backfill.step():
            raise NotYet
        return self._backfill.find(id)
