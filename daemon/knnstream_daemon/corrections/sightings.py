"""Where in the consumed topics a message was seen, and reading it back from there."""

import threading
import time
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, TypeGuard

from kafka import TopicPartition

from knnstream.errors import TryLater
from knnstream.events import Document, Relabel
from knnstream.messages.message import BadMessage, Message, TableRow, erases_text
from knnstream.settings import ModelSettings
from knnstream.state.journal import Marks
from knnstream_daemon.config.schema import Config, KafkaConfig
from knnstream_daemon.kafka.clients import KafkaUnavailable
from knnstream_daemon.kafka.parsing import Parsed, RecordParser
from knnstream_daemon.kafka.reading import RecordReader
from knnstream_daemon.kafka.topics import ClusterMonitor, mark_key
from knnstream_daemon.stores import open_store
from knnstream_daemon.stores.recent import (
    NO_PARTITION,
    IdIndex,
    IdLog,
    Seen,
    Sighting,
    encode,
    look_up,
)

# Parses records of one partition, given its key in the marks.
Parse = Callable[[Sequence[Any], str], list[Parsed]]

RECORDS_A_STEP = 2000  # of a backfill, each step of which holds up the daemon's loop
PATIENCE_SECONDS = 5.0  # How long a request over HTTP waits for a text.


class NotYet(Exception):
    """The label has to wait, and with it the rest of its partition."""


class ConsumedTopics:
    """The input and feedback topics, from which any record can be read again.

    The id log names a partition by a number: 12 bits of the topic's id, 18 of the partition and 1
    for which topic it is. The id tells a topic from an earlier one of the same name.
    """

    def __init__(self, config: KafkaConfig, monitor: ClusterMonitor, parse: Parse) -> None:
        self.names = config.topics.consumed
        self.input = config.topics.input
        self.reader = RecordReader(config)
        self._parse = parse
        self.monitor = monitor

    @property
    def partitions(self) -> list[TopicPartition]:
        return [each for each in self.monitor.view.partitions if each.topic in self.names]

    @property
    def leaderless(self) -> set[TopicPartition]:
        return self.monitor.view.leaderless

    def key(self, partition: TopicPartition) -> str:
        """The partition's name in the store's marks."""
        return mark_key(self.monitor.topic_ids[partition.topic], partition.partition)

    def number(self, partition: TopicPartition) -> int:
        tag = zlib.crc32(self.monitor.topic_ids[partition.topic].encode()) % 2**12
        return (tag << 18 | int(partition.partition)) << 1 | self.names.index(partition.topic)

    def partition(self, number: int) -> TopicPartition | None:
        """None if the partition is gone, or is of a feedback topic that is no longer read."""
        rest, topic = divmod(number, 2)
        if topic >= len(self.names):
            return None
        partition = TopicPartition(self.names[topic], rest % 2**18)
        # One that was added a moment ago is not listed yet.
        exists = self.number(partition) == number or partition in self.partitions
        return partition if exists else None

    def parse(self, partition: TopicPartition, records: Sequence[Any]) -> list[Parsed]:
        return self._parse(records, self.key(partition))

    def fetch(self, sighting: Sighting) -> list[Message]:
        """The messages of its record, unless that has expired. Raises NotYet."""
        partition, offset = self.partition(sighting.source), sighting.offset
        if partition is None:
            return []
        if partition in self.leaderless:
            raise NotYet
        records = self.reader.read(partition, range(offset, offset + 1))
        return [found for _, found in self.parse(partition, records) if isinstance(found, Message)]

    def fetch_text(self, id: str, sighting: Sighting) -> tuple[Document, str] | None:
        """The text and the key of its row, if it is one. Raises NotYet."""
        for found in reversed(self.fetch(sighting)):
            # In a topic that was created again, the offset holds another message.
            if found.document and found.document.id == id:
                return found.document, found.table_row.key if found.table_row else ""
        return None

    def sightings(self, parsed: Sequence[Parsed]) -> list[Seen]:
        """The texts and forgets among these messages of one partition."""
        if not parsed:
            return []
        first = parsed[0][0]
        source, seen = self.number(TopicPartition(first.topic, first.partition)), []
        for record, message in parsed:
            if not isinstance(message, Message):
                continue
            if message.document is not None:
                seen.append((message.document.id, source, record.offset, record.timestamp, False))
            elif message.teaching is not None and erases_text(message.teaching):
                seen.append((message.teaching.id, source, record.offset, record.timestamp, True))
            if message.table_row is not None:
                names = row_names(message.table_row, erases_text(message.teaching))
                seen += [(name, source, record.offset, record.timestamp, False) for name in names]
        return seen


def needs_lookup(message: Message | BadMessage) -> TypeGuard[Message]:
    """Whether it is a label by id, a delete without an id, or a row whose key has changed."""
    if not isinstance(message, Message):
        return False
    row = message.table_row
    is_about_key = row is not None and (row.is_rekeyed or not (row.id or row.earlier_name))
    return is_about_key or isinstance(message.teaching, Relabel)


def part_name(name: str, part: int | str) -> str:
    return f"{name}\0{part}"


def row_names(row: TableRow, is_deleted: bool) -> list[str]:
    """The names under which the id log notes a row's record, besides the id of its text.

    A record that lacks a column is noted once for each part that it has, so that a later record
    finds the latest value of just the part that it lacks.
    """
    if row.earlier_name:
        return [part_name(row.name, "earlier name")]
    if row.columns and None not in row.columns and not is_deleted:
        return [row.key] if row.key else []  # Its text is logged under its id.
    # After a change of key, even a missing column is noted: the search goes on at the old key.
    parts = [str(n) for n, column in enumerate(row.columns) if column is not None or row.is_rekeyed]
    if row.key and row.id:
        parts.append("id")
    if row.columns and is_deleted:
        parts.append("marked")
    return [part_name(row.name, part) for part in parts]


def meant_by(label: Sighting, sightings: Sequence[Sighting]) -> Sighting | None:
    """Which of an id's sightings a label is for: the latest text before it, or a forget of that.

    Offsets say what is earlier within a partition, and timestamps across partitions. The log's own
    order says little, since a batch may be read twice.
    """
    log = [
        s for s in dict.fromkeys(sightings) if s.source != label.source or s.offset < label.offset
    ]
    texts = [s for s in log if not s.is_forget]
    earlier = [s for s in texts if s.source == label.source or s.time <= label.time]
    if not texts:
        return log[-1] if log else None
    last_of_source = {s.source: s for s in sorted(earlier or texts, key=lambda s: s.offset)}
    text = max(last_of_source.values(), key=lambda s: s.time)

    def forgets_it(forget: Sighting) -> bool:
        if forget.source == text.source:
            return forget.offset > text.offset
        # Clocks differ, so it is enough that either the time or the log's order says so.
        return forget.time >= text.time or log.index(forget) > log.index(text)

    return next((s for s in log if s.is_forget and forgets_it(s)), text)


class Backfill:
    """Finds the recent ids that the id log lacks, by reading the topics again.

    The log is in no backup. So after a restore, a lost Redis or an upgrade it begins later than the
    messages that labels may still name. As many records are read as the log has room for.
    """

    def __init__(self, log: IdLog, topics: ConsumedTopics) -> None:
        self._log = log
        self.topics = topics
        self.reset()

    def reset(self) -> None:
        self._index = IdIndex()
        self._unread: dict[TopicPartition, range] | None = None

    def find(self, id: str, marks: Marks) -> list[Sighting]:
        """Read some more, and raise NotYet unless that was all. Skips partitions with no leader."""
        if self._log.held >= self._log.limit:
            self.reset()
            return []
        if self._unread is None:
            self._unread = self._plan(marks)
        budget = RECORDS_A_STEP
        for partition, offsets in list(self._unread.items()):
            while offsets and partition not in self.topics.leaderless:
                if budget <= 0:
                    raise NotYet
                records = self.topics.reader.read(partition, offsets, budget)
                if records:
                    parsed = self.topics.parse(partition, records)
                    self._index.extend(encode(self.topics.sightings(parsed)))
                    start, budget = records[-1].offset + 1, budget - len(records)
                else:  # the first of them may have expired meanwhile
                    oldest = self.topics.reader.offsets([partition]).get(partition, offsets).start
                    start = oldest if oldest > offsets.start else offsets.stop
                offsets = self._unread[partition] = range(start, offsets.stop)
        return look_up(self._index, [id], self._log.limit).get(id, [])

    def _plan(self, marks: Marks) -> dict[TopicPartition, range]:
        logged, topics = self._log.first_offsets(), self.topics
        stops = {
            partition: min(mark.taught, logged.get(topics.number(partition), mark.taught))
            for partition in topics.partitions
            if (mark := marks.get(topics.key(partition)))
        }
        # Each partition gets its share of the room. `find` skips what has expired.
        share = min(1.0, (self._log.limit - self._log.held) / (sum(stops.values()) or 1))
        return {p: range(stop - round(stop * share), stop) for p, stop in stops.items()}


class SeenMessages:
    """Finds the messages that daemons have seen, for labels by id that do not come through Kafka.

    Any thread may ask. It has a connection to the store and an index of the id log of its own, and
    connects to Kafka when it first has to read a record.
    """

    def __init__(self, config: Config, model: Callable[[], ModelSettings]) -> None:
        self._config = config
        self._model = model
        self._store = open_store(config.state)
        self._log = self._store.recent.ids
        self._lock = threading.Lock()
        self._backfill: Backfill | None = None  # It holds the connections to Kafka.

    def find(
        self, ids: Collection[str], unheard_of: Collection[str], marks: Marks
    ) -> dict[str, tuple[Document, int]]:
        """The latest text of each id that has one, with the time at which it was sent.

        Ids that are `unheard_of` are also looked for in the records from before the log began.
        """
        if not self._lock.acquire(timeout=PATIENCE_SECONDS):
            raise TryLater("Kafka is slow to give the texts of earlier ids: try again")
        try:
            return self._find(ids, unheard_of, marks)
        except NotYet:
            raise TryLater("the text of that id cannot be read from Kafka yet: try again") from None
        except KafkaUnavailable:
            self._disconnect()
            raise
        finally:
            self._lock.release()

    def close(self) -> None:
        if self._lock.acquire(blocking=False):  # Otherwise it ends with the process.
            with suppress(KafkaUnavailable):
                self._disconnect()
            self._store.close()

    def _find(
        self, ids: Collection[str], unheard_of: Collection[str], marks: Marks
    ) -> dict[str, tuple[Document, int]]:
        log = self._log
        if (not log.catch_up() or log.held >= log.limit) and self._backfill:
            self._backfill.reset()
        sightings = log.find(ids, log.held)
        if log.held < log.limit:
            unlogged = (id for id in unheard_of if id not in sightings)
            sightings |= {id: self._before_the_log(id, marks) for id in unlogged}
        now = Sighting(NO_PARTITION - 1, 0, time.time_ns() // 1_000_000, False)
        found = {}
        for id, seen in sightings.items():
            meant = meant_by(now, seen)
            if (
                meant
                and not meant.is_forget
                and (text := self._connected().topics.fetch_text(id, meant))
            ):
                found[id] = text[0], meant.time
        return found

    def _before_the_log(self, id: str, marks: Marks) -> list[Sighting]:
        backfill, deadline = self._connected(), time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(NotYet):
                return backfill.find(id, marks)
        raise NotYet

    def _connected(self) -> Backfill:
        if self._backfill is None:
            kafka, parse = self._config.kafka, RecordParser(self._config, self._model).parse
            self._backfill = Backfill(
                self._log, ConsumedTopics(kafka, ClusterMonitor(kafka), parse)
            )
        return self._backfill

    def _disconnect(self) -> None:
        backfill, self._backfill = self._backfill, None
        if backfill:
            backfill.topics.monitor.close()
            backfill.topics.reader.close()
