"""Notes where a batch's messages are, and gives its labels by id their texts."""

from collections.abc import Iterator, Sequence
from typing import Any

from kafka import TopicPartition

from knnstream.events import Document, Relabel
from knnstream.messages import BadMessage, Message
from knnstream.pipeline.recall import with_text
from knnstream.replica import Replica
from knnstream_daemon.config import KafkaConfig
from knnstream_daemon.corrections.backfill import Backfill
from knnstream_daemon.corrections.sightings import Parse, Parsed, Sources, meant_by, seen_in
from knnstream_daemon.corrections.waiting import Waiting
from knnstream_daemon.kafka.consumer import PartitionBatch
from knnstream_daemon.kafka.monitor import ClusterMonitor
from knnstream_daemon.kafka.record_reader import RecordReader
from knnstream_daemon.stores.id_log import Seen, Sighting
from knnstream_daemon.stores.recent import RecentMessages


class _NotYet(Exception):
    """The label has to wait, and with it the rest of its partition."""


class CorrectionResolver:
    def __init__(
        self,
        config: KafkaConfig,
        replica: Replica,
        recent: RecentMessages,
        monitor: ClusterMonitor,
        parse: Parse,
    ) -> None:
        self._feedback = config.topics.feedback
        self._replica = replica
        self._recent = recent
        self._log = recent.ids
        self._monitor = monitor
        self._parse = parse
        self._reader = RecordReader(config)
        self._sources = Sources(config.topics.consumed, lambda: monitor.topic_ids)
        self._waiting = Waiting(self._reader, self._sources, monitor, parse)
        self._backfill: Backfill | None = None
        self._logged_ahead: dict[str, range] = {}  # the offsets that wait, by partition

    def resolve(
        self, batch: Sequence[PartitionBatch], parsed: Sequence[list[Parsed]]
    ) -> list[list[Parsed]]:
        """Each partition's messages up to the first label that has to wait.

        A label by id has become a whole example or a dead letter, unless the model has its text.
        """
        ids = {event.id for messages in parsed for m in messages if (event := _label_by_id(m))}
        if ids:
            self._replica.catch_up()  # Marks first: whatever they cover is in the log by then.
        if self._logged_ahead:
            self._read_log()
        logged = self._remember(batch, parsed)
        self._logged_ahead = {}
        if not ids:
            return list(parsed)
        self._read_log()
        # The batch's own messages do not count against its labels.
        sightings = self._log.find(ids, self._log.limit + logged)
        ready = []
        for part, messages in zip(batch, parsed, strict=True):
            ready.append(list(self._until_one_waits(part, messages, sightings)))
            if waiting := part.records[len(ready[-1]) :]:
                self._logged_ahead[part.progress.key] = range(waiting[0].offset, part.end)
        return ready

    def close(self) -> None:
        self._reader.close()

    def _remember(self, batch: Sequence[PartitionBatch], parsed: Sequence[list[Parsed]]) -> int:
        """Log the batch before its marks move: a store that keeps those has kept this too."""
        seen: list[Seen] = []
        for part, messages in zip(batch, parsed, strict=True):
            if not part.records:
                continue
            found = seen_in(
                self._sources.number(_partition(part.records[0])), part.records, messages
            )
            first, ahead = self._mark(part), self._logged_ahead.get(part.progress.key, ())
            is_all_new = first <= part.start and not ahead
            seen += (
                found if is_all_new else (s for s in found if s[2] >= first and s[2] not in ahead)
            )
        if forgotten := [id for id, _, _, _, is_forget in seen if is_forget]:
            self._recent.drop_texts(forgotten)
        if self._log.limit:
            self._log.append(seen)
        return len(seen)

    def _read_log(self) -> None:
        if not self._log.catch_up():
            self._backfill, self._logged_ahead = None, {}

    def _until_one_waits(
        self, part: PartitionBatch, messages: list[Parsed], sightings: dict[str, list[Sighting]]
    ) -> Iterator[Parsed]:
        for record, message in zip(part.records, messages, strict=True):
            if isinstance(message, Message) and (event := _label_by_id(message)):
                try:
                    text = self._text(event.id, record, part, sightings.get(event.id, []))
                except _NotYet:
                    return
                except BadMessage as problem:
                    message = message if self._is_stored(event.id) else problem
                else:
                    message = with_text(message, text) if text else message
            yield message

    def _text(
        self, id: str, record: Any, part: PartitionBatch, sightings: list[Sighting]
    ) -> Document | None:
        """The text that this label means; None for that of the model. Raises BadMessage."""
        if not self._log.limit:
            return self._recent.recall([id]).get(id)
        marks, is_new = self._replica.marks, record.offset >= self._mark(part)
        label = Sighting(
            self._sources.number(_partition(record)), record.offset, record.timestamp, False
        )
        # A backlog of feedback is read in step with the input, as it was when it was sent.
        is_backlog = record.topic == self._feedback and record.offset < part.progress.backlog_end
        if is_new and is_backlog and self._waiting.for_a_later_text(record, marks):
            raise _NotYet
        meant = meant_by(label, sightings)
        if meant and not meant.is_forget:
            return self._fetch(id, meant)
        if (text := self._recent.recall([id]).get(id)) or self._is_stored(id):
            return text
        if is_new and self._waiting.for_any_text(record, marks):
            raise _NotYet
        if meant or self._replica.model.is_forgotten(id):
            raise _unknown(id, "was forgotten or deleted")
        meant = meant_by(label, self._before_the_log(id))
        if meant and not meant.is_forget:
            return self._fetch(id, meant)
        raise _unknown(
            id,
            f"is not among the last {self._log.limit:,} messages that Kafka holds: "
            "it is too old, has expired or was never sent",
        )

    def _before_the_log(self, id: str) -> list[Sighting]:
        if self._log.held >= self._log.limit:
            self._backfill = None
            return []
        self._backfill = self._backfill or Backfill(
            self._log, self._replica.marks, self._reader, self._sources, self._parse
        )
        if not self._backfill.step(self._monitor.leaderless):
            raise _NotYet
        return self._backfill.find(id)

    def _fetch(self, id: str, sighting: Sighting) -> Document:
        partition, offset = self._sources.partition(sighting.source), sighting.offset
        if partition in self._monitor.leaderless:
            raise _NotYet
        if partition and partition in self._reader.partitions(partition.topic):
            records = self._reader.read(partition, range(offset, offset + 1))
            for found in self._parse(records, self._sources.key(partition)):
                # In a topic that was created again, the offset holds another message.
                if isinstance(found, Message) and found.document and found.document.id == id:
                    return found.document
        raise _unknown(id, "belongs to a record that has expired from Kafka")

    def _is_stored(self, id: str) -> bool:
        model = self._replica.model
        return id in model.examples or model.is_clustered(id)

    def _mark(self, part: PartitionBatch) -> int:
        """The first offset that is not redelivered."""
        mark = self._replica.marks.get(part.progress.key)
        return mark.taught if mark else 0


def _label_by_id(message: Parsed) -> Relabel | None:
    event = message.teaching if isinstance(message, Message) else None
    return event if isinstance(event, Relabel) else None


def _partition(record: Any) -> TopicPartition:
    return TopicPartition(record.topic, record.partition)


def _unknown(id: str, cause: str) -> BadMessage:
    return BadMessage("unknown_id", f"id {id!r} {cause}. Send the text too")
