"""Decides whether a label by id has to wait, because its message may not have been read yet."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from kafka import TopicPartition

from knnstream.state.journal import Marks
from knnstream_daemon.corrections.sightings import ConsumedTopics, needs_lookup
from knnstream_daemon.stores.recent import Seen, Sighting

# A label on the feedback topic may reach Kafka this long before its message.
GRACE_MS = 5000
# How far the clock of a message's producer may be ahead of that of its label's.
CLOCK_SKEW_MS = 60_000
# A partition that nobody reads for this long is not waited for.
PATIENCE_SECONDS = 120
LOOK_AHEAD_RECORDS = 500
_UNSEEN = -2  # the time of a record that cannot be read: earlier than any label's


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
    """Compares a label's time with that of the first unread record of each input partition."""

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
