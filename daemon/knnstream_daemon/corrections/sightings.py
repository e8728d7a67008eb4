"""Turns messages into sightings for the id log, and picks the sighting that a label means."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

from kafka import TopicPartition

from knnstream.events import Forget, Relabel
from knnstream.messages.parser import BadMessage, Message
from knnstream_daemon.kafka.consuming.progress import mark_key
from knnstream_daemon.kafka.monitor import ClusterMonitor
from knnstream_daemon.stores.recent.id_log import Seen, Sighting

Parsed = Message | BadMessage
# Parses records of one partition, given its key in the marks.
Parse = Callable[[Sequence[Any], str], list[Parsed]]


class Sources:
    """The partitions of the consumed `topics`, and their numbers in the id log.

    A number is 12 bits of the topic's id, 18 of the partition and 1 for which topic it is. The
    first keep a topic's offsets from being compared with those of an earlier one of its name.
    """

    def __init__(self, topics: Sequence[str], monitor: ClusterMonitor) -> None:
        self.topics = topics
        self.input = topics[0]
        self._monitor = monitor

    @property
    def partitions(self) -> list[TopicPartition]:
        return [each for each in self._monitor.view.partitions if each.topic in self.topics]

    @property
    def leaderless(self) -> set[TopicPartition]:
        return self._monitor.view.leaderless

    def key(self, partition: TopicPartition) -> str:
        """The partition's name in the store's marks."""
        return mark_key(self._monitor.topic_ids[partition.topic], partition.partition)

    def number(self, partition: TopicPartition) -> int:
        tag = zlib.crc32(self._monitor.topic_ids[partition.topic].encode()) % 2**12
        return (tag << 18 | int(partition.partition)) << 1 | self.topics.index(partition.topic)

    def partition(self, number: int) -> TopicPartition | None:
        """None if the partition is gone, or is of a feedback topic that is no longer read."""
        rest, topic = divmod(number, 2)
        if topic >= len(self.topics):
            return None
        partition = TopicPartition(self.topics[topic], rest % 2**18)
        # One that was added a moment ago is not listed yet.
        return (
            partition if self.number(partition) == number or partition in self.partitions else None
        )


def label_by_id(message: Parsed) -> Relabel | None:
    if isinstance(message, Message) and isinstance(message.teaching, Relabel):
        return message.teaching
    return None


def seen_in(sources: Sources, records: Sequence[Any], parsed: Sequence[Parsed]) -> list[Seen]:
    """The texts and forgets among these records of one partition."""
    if not records:
        return []
    source, seen = sources.number(TopicPartition(records[0].topic, records[0].partition)), []
    for record, message in zip(records, parsed, strict=True):
        if isinstance(message, Message):
            if message.document is not None:
                seen.append((message.document.id, source, record.offset, record.timestamp, False))
            elif isinstance(message.teaching, Forget):
                seen.append((message.teaching.id, source, record.offset, record.timestamp, True))
    return seen


def meant_by(label: Sighting, sightings: Sequence[Sighting]) -> Sighting | None:
    """Of an id's sightings in the log's order, the latest text before the label, or a forget of it.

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
        # Clocks differ, so either sign is enough.
        return forget.time >= text.time or log.index(forget) > log.index(text)

    return next((s for s in log if s.is_forget and forgets_it(s)), text)
