"""Finds the text of one label that came with only an id, or what a table's row leaves out."""

from collections.abc import Mapping
from typing import Any

from kafka import TopicPartition
from msgspec.structs import replace

from knnstream.events import Forget, Learn, Relabel
from knnstream.messages.message import BadMessage, Message
from knnstream.pipeline.labels_by_id import whole_example
from knnstream.state.replica import Replica
from knnstream_daemon.corrections.backfill import Backfill
from knnstream_daemon.corrections.rows import EarlierRows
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
        self._rows = EarlierRows(self._log, topics)
        self._waiting = Waiting(topics)
        self._backfill: Backfill | None = None

    def complete(
        self,
        message: Message,
        record: Any,
        progress: PartitionProgress,
        sightings: Mapping[str, list[Sighting]],
    ) -> Message | BadMessage:
        """The message as it should be taught, or its dead letter. Raises NotYet."""
        event, row, marks = message.teaching, message.table_row, self._replica.marks
        partition = TopicPartition(record.topic, record.partition)
        own = Sighting(self._topics.number(partition), record.offset, record.timestamp, False)
        seen = sightings.get(event.id, []) if event else []
        # A redelivered label has been learned or refused already.
        mark = marks.get(progress.key)
        may_wait = bool(self._log.limit) and not (mark and record.offset < mark.taught)
        if record.topic != self._topics.input:
            # A backlog of feedback is read in step with the input, as it was when it was sent.
            may_overtake = record.offset < progress.backlog_end
        elif row:
            may_overtake = row.is_rekeyed
        else:  # Kafka's clients do not all give a key the same partition.
            may_overtake = any(s.source != own.source and not s.is_forget for s in seen)
        if may_wait and may_overtake and self._waiting.for_a_later_text(record, marks):
            raise NotYet

        if row and isinstance(event, Forget) and not row.id and (id := self._rows.id_of(row, own)):
            row.id, message.teaching = id, replace(event, id=id)
            self._recent.drop_texts([id])
            self._log.append([(id, *own._replace(is_forget=True))])
        if not isinstance(event, Relabel):
            return message
        if row:
            row.columns = [
                self._rows.column(row, number, own) if column is None else column
                for number, column in enumerate(row.columns)
            ]
            if None not in row.columns:
                return replace(message, teaching=row.example(event, record.timestamp))
        found = self._with_text(event, record, own, seen, may_wait)
        if isinstance(found, BadMessage):
            return message if row else found  # A row's example may be under another id.
        return replace(message, teaching=found)

    def _with_text(
        self, label: Relabel, record: Any, own: Sighting, sightings: list[Sighting], may_wait: bool
    ) -> Learn | Relabel | BadMessage:
        id, model, marks = label.id, self._replica.model, self._replica.marks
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
        elif (found := self._topics.fetch_text(id, meant)) is None:
            cause = _EXPIRED
        elif model.is_late_copy(example := whole_example(label, found[0], sent_at=meant.time)):
            cause = _FORGOTTEN
        else:
            return replace(example, row_key=found[1])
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
