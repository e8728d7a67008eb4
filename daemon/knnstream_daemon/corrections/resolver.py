"""Notes where a batch's messages are, and gives its labels by id their texts."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kafka import TopicPartition
from msgspec.structs import replace

from knnstream.events import Forget, Learn, Relabel
from knnstream.messages.message import BadMessage, Message, TableRow
from knnstream.pipeline import Gap
from knnstream.pipeline.labels_by_id import whole_example
from knnstream.state.journal import Marks
from knnstream.state.replica import Replica
from knnstream_daemon.corrections.sightings import (
    Backfill,
    ConsumedTopics,
    NotYet,
    meant_by,
    needs_lookup,
    part_name,
)
from knnstream_daemon.kafka.consumer import PartitionBatch, PartitionProgress
from knnstream_daemon.kafka.parsing import Parsed
from knnstream_daemon.stores.recent import IdLog, RecentMessages, Seen, Sighting

_FORGOTTEN = "was forgotten or deleted"
_TOO_OLD = (
    "is not among the last {:,} messages that Kafka holds: "
    "it is too old, has expired or was never sent"
)
_EXPIRED = "belongs to a record that has expired from Kafka"

_MOST_KEYS = 8  # that a row is followed through

# A label on the feedback topic may reach Kafka this long before its message.
GRACE_MS = 5000
# How far the clock of a message's producer may be ahead of that of its label's.
CLOCK_SKEW_MS = 60_000
# A partition that nobody reads for this long is not waited for.
PATIENCE_SECONDS = 120
LOOK_AHEAD_RECORDS = 500
_UNSEEN = -2  # the time of a record that cannot be read: earlier than any label's


class Resolved(NamedTuple):
    """A batch, cut in each partition at the first label that has to wait for its text.

    `messages` are those of the records that are `ready`. A label by id among them has become a
    whole example or a dead letter, unless the model has its text.
    """

    ready: list[PartitionBatch]
    messages: list[Parsed]
    waiting: list[PartitionBatch]


class CorrectionResolver:
    def __init__(self, replica: Replica, recent: RecentMessages, topics: ConsumedTopics) -> None:
        self._replica = replica
        self._recent = recent
        self._log = recent.ids
        self._topics = topics
        self._rows = EarlierRows(self._log, topics)
        self._waiting = WaitPolicy(topics)
        self._backfill = Backfill(self._log, topics)
        self._logged_ahead: dict[str, range] = {}  # the offsets that wait, by partition

    def resolve(self, batch: Sequence[PartitionBatch], parsed: Sequence[list[Parsed]]) -> Resolved:
        """`parsed` holds the messages of each part of the batch."""
        asking = [m for messages in parsed for _, m in messages if needs_lookup(m)]
        if asking:
            # Read the marks before the id log, which then has every record that they cover.
            self._replica.catch_up()
        logged = self._remember(batch, parsed)
        were_waiting, self._logged_ahead = bool(self._logged_ahead), {}
        if not asking:
            return Resolved(list(batch), [m for messages in parsed for m in messages], [])

        if self._log.limit and not self._log.catch_up():
            self._backfill.reset()
            if were_waiting:
                raise Gap("the id log has lost the records that were waiting")
        ids = {event.id for m in asking if (event := m.teaching)}
        # The batch itself must not push older messages out of reach of its labels.
        sightings = self._log.find(ids, self._log.limit + logged)
        resolved = Resolved([], [], [])
        for part, messages in zip(batch, parsed, strict=True):
            completed: list[Parsed] = []
            try:
                for record, message in messages:
                    if needs_lookup(message):
                        message = self._complete(message, record, part.progress, sightings)
                    completed.append((record, message))
            except NotYet:
                offset = record.offset  # The label's whole record has to wait.
                completed = [each for each in completed if each[0].offset < offset]
                part, rest = part.split(offset)
                resolved.waiting.append(rest)
                self._logged_ahead[rest.progress.key] = range(rest.start, rest.end)
            if part.start < part.end:
                resolved.ready.append(part)
                resolved.messages.extend(completed)
        return resolved

    def disconnect(self) -> None:
        """Call it after an outage too. The next label connects again."""
        self._topics.reader.close()
        self._waiting = WaitPolicy(self._topics)

    def _remember(self, batch: Sequence[PartitionBatch], parsed: Sequence[list[Parsed]]) -> int:
        """Add the batch to the id log before the marks move, so that the log is never behind."""
        seen: list[Seen] = []
        for part, messages in zip(batch, parsed, strict=True):
            key = part.progress.key
            mark, ahead = self._replica.marks.get(key), self._logged_ahead.get(key, ())
            found = self._topics.sightings(messages)
            if ahead or (mark and mark.taught > part.start):  # some are in the log already
                first = mark.taught if mark else 0
                found = [each for each in found if each[2] >= first and each[2] not in ahead]
            seen += found
        if forgotten := [id for id, _, _, _, is_forget in seen if is_forget]:
            self._recent.drop_texts(forgotten)
        if self._log.limit:
            self._log.append(seen)
        return len(seen)

    def _complete(
        self,
        message: Message,
        record: Any,
        progress: PartitionProgress,
        sightings: Mapping[str, list[Sighting]],
    ) -> Message | BadMessage:
        """The message with the text or id that it lacks, or its dead letter. Raises NotYet."""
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
        is_stored = model.has_text(id)
        meant = meant_by(own, sightings)
        if meant is None or meant.is_forget:
            if text := self._recent.recall([id]).get(id):  # from `tag --learn`
                return whole_example(label, text)
            if not is_stored and may_wait and self._waiting.for_any_text(record, marks):
                raise NotYet
            if not (is_stored or meant or model.is_forgotten(id)):
                unlogged = self._waiting.behind_other_labels(id) or self._backfill.find(id, marks)
                meant = meant_by(own, unlogged)

        if meant is None:
            cause = _FORGOTTEN if model.is_forgotten(id) else _TOO_OLD.format(self._log.limit)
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


class EarlierRows:
    """Finds what the record of a table's row leaves out, in the earlier records of that row.

    PostgreSQL leaves out a long text that has not changed, and of a deleted row all but the key.
    The methods take `at`, the sighting of the row's own record, and raise NotYet.
    """

    def __init__(self, log: IdLog, topics: ConsumedTopics) -> None:
        self._log = log
        self._topics = topics

    def id_of(self, row: TableRow, at: Sighting) -> str:
        found = self._latest(row.key, self._sightings(row.key, part_name(row.key, "id")), at)
        return found[0].id if found else ""

    def column(self, row: TableRow, number: int, at: Sighting) -> str | None:
        name, at = row.name, at._replace(offset=at.offset + 1)
        # A row that was only marked as deleted has kept its text. A label from `send`, which has
        # no column at all, does not show that the mark is gone.
        is_live = any(column is not None for column in row.columns)
        marked: set[tuple[int, ...]] = set()
        for _ in range(_MOST_KEYS):
            seen = [s for s in self._sightings(row.id) if s.is_forget and row.key]
            seen += self._sightings(name, part_name(name, number))
            marked.update(s[:2] for s in self._sightings(part_name(name, "marked")) if is_live)
            seen = [s for s in seen if not (s.is_forget and s[:2] in marked)]
            found = self._latest(name, seen, at)
            if found is None or len(found[0].columns) != len(row.columns):
                return None
            if (column := found[0].columns[number]) is not None:
                return column
            moved = self._latest(name, self._sightings(part_name(name, "earlier name")), found[1])
            if moved is None:
                return None
            name, at = moved[0].earlier_name, moved[1]
        return None

    def _sightings(self, *names: str) -> list[Sighting]:
        return [s for found in self._log.find(names, self._log.held).values() for s in found]

    def _latest(
        self, name: str, seen: list[Sighting], at: Sighting
    ) -> tuple[TableRow, Sighting] | None:
        if (meant := meant_by(at, seen)) and not meant.is_forget:
            for message in self._topics.fetch(meant):
                if message.table_row and message.table_row.name == name:
                    return message.table_row, meant
        return None


class _Extent(NamedTuple):
    """The offsets that the partitions held at one time, in ms. One without a leader is absent."""

    time: float
    offsets: dict[TopicPartition, range]


class _FirstUnread(NamedTuple):
    """The first record of a partition that the group has not read.

    If it may wait too, as a label by id does, `behind` holds the messages that follow it closely.
    """

    mark: int | None
    since: float
    time: int = _UNSEEN
    may_wait: bool = False
    behind: Sequence[Seen] = ()


class WaitPolicy:
    """Decides whether a label by id has to wait, because its message may not have been read yet.

    It compares the label's time with that of the first unread record of each input partition.
    """

    def __init__(self, topics: ConsumedTopics) -> None:
        self._topics = topics
        self._extents: dict[TopicPartition, _Extent] = {}
        self._heads: dict[TopicPartition, _FirstUnread] = {}

    def for_any_text(self, label: Any, marks: Marks) -> bool:
        """Whether the label's message, which is not in the id log, may still get there."""
        now, sent = time.time() * 1000, label.timestamp
        # Waiting on the input topic holds up results, so a label there gets no grace.
        due = sent + GRACE_MS if label.topic != self._topics.input and sent < now + GRACE_MS else 0
        return now < due or self._has_unread(label, marks, due, sent + CLOCK_SKEW_MS)

    def for_a_later_text(self, label: Any, marks: Marks) -> bool:
        """Whether the input has unread records from before the label, such as an edited text."""
        return self._has_unread(label, marks, 0, label.timestamp)

    def behind_other_labels(self, id: str) -> list[Sighting]:
        """The id's messages that are not in the log yet, as a waiting label stands before them."""
        behind = (seen for head in self._heads.values() for seen in head.behind)
        return [Sighting(*seen[1:]) for seen in behind if seen[0] == id]

    def _has_unread(self, label: Any, marks: Marks, due: float, until: int) -> bool:
        own = TopicPartition(label.topic, label.partition)
        extent = self._extent(own, label.offset, due)
        for partition in self._topics.partitions:
            if partition == own or partition.topic != self._topics.input:
                continue
            mark = marks.get(self._topics.key(partition))
            if not (head := self._head(partition, mark and mark.taught, extent)):
                continue
            # Of two labels that would wait for each other's partition, the earlier goes first.
            waits_for_us = (
                own.topic == self._topics.input
                and head.may_wait
                and (head.time, partition) > (label.timestamp, own)
            )
            is_abandoned = time.monotonic() - head.since > PATIENCE_SECONDS
            if head.time <= until and not waits_for_us and not is_abandoned:
                return True
        return False

    def _extent(self, own: TopicPartition, offset: int, due: float) -> _Extent:
        """The partitions' ends, asked for once after the label came, so that the wait can end."""
        readable = {*self._topics.partitions} - self._topics.leaderless
        extent = self._extents.get(own)
        is_current = extent and extent.time >= due and readable <= extent.offsets.keys()
        if not (extent and is_current and offset in extent.offsets.get(own, ())):
            extent = self._extents[own] = _Extent(
                time.time() * 1000, self._topics.reader.offsets(readable)
            )
        return extent

    def _head(
        self, partition: TopicPartition, mark: int | None, extent: _Extent
    ) -> _FirstUnread | None:
        """None if the group has read the partition as far as the extent."""
        held = extent.offsets.get(partition)
        unread = None if held is None else range(max(mark or 0, held.start), held.stop)
        if unread is not None and not unread:
            return None
        head = self._heads.get(partition)
        if head is None or head.mark != mark:
            head = _FirstUnread(mark, time.monotonic())
        if head.time == _UNSEEN and unread and partition not in self._topics.leaderless:
            if not (records := self._topics.reader.read(partition, unread)):
                return None
            head = head._replace(time=records[0].timestamp)
            if any(needs_lookup(message) for _, message in self._topics.parse(partition, records)):
                records = self._topics.reader.read(partition, unread, LOOK_AHEAD_RECORDS)
                behind = self._topics.sightings(self._topics.parse(partition, records))
                head = head._replace(may_wait=True, behind=behind)
        self._heads[partition] = head
        return head
