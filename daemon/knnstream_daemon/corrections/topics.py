"""The consumed topics, as the id log names them and as a lookup reads them."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from kafka import TopicPartition

from knnstream.events import Document, Relabel
from knnstream.messages.message import BadMessage, Message, erases_text
from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.corrections.sightings import row_names
from knnstream_daemon.kafka.consuming.parsing import Parsed
from knnstream_daemon.kafka.consuming.progress import mark_key
from knnstream_daemon.kafka.monitor import ClusterMonitor
from knnstream_daemon.kafka.record_reader import RecordReader
from knnstream_daemon.stores.recent.id_log import Seen, Sighting

# Parses records of one partition, given its key in the marks.
Parse = Callable[[Sequence[Any], str], list[Parsed]]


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
        self._monitor = monitor

    @property
    def partitions(self) -> list[TopicPartition]:
        return [each for each in self._monitor.view.partitions if each.topic in self.names]

    @property
    def leaderless(self) -> set[TopicPartition]:
        return self._monitor.view.leaderless

    def key(self, partition: TopicPartition) -> str:
        """The partition's name in the store's marks."""
        return mark_key(self._monitor.topic_ids[partition.topic], partition.partition)

    def number(self, partition: TopicPartition) -> int:
        tag = zlib.crc32(self._monitor.topic_ids[partition.topic].encode()) % 2**12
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
