"""Finds the recent ids that the id log lacks, by reading the topics again.

The log is in no backup. So after a restore, a lost Redis or an upgrade it begins later than the
messages that labels may still name.
"""

from kafka import TopicPartition

from knnstream.state.journal import Marks
from knnstream_daemon.corrections.topics import ConsumedTopics
from knnstream_daemon.stores.recent.id_log import IdIndex, IdLog, Sighting, encode, look_up

RECORDS_A_STEP = 2000  # a step holds up the loop


class Backfill:
    """One process's index of the records just before the log, as many as the log has room for."""

    def __init__(self, log: IdLog, marks: Marks, topics: ConsumedTopics) -> None:
        self._log = log
        self._topics = topics
        self._index = IdIndex()
        self._unread = self._plan(marks)

    def step(self) -> bool:
        """Read some more. Returns whether it is complete, but for partitions without a leader."""
        budget = RECORDS_A_STEP
        for partition, offsets in list(self._unread.items()):
            while offsets and partition not in self._topics.leaderless:
                if budget <= 0:
                    return False
                records = self._topics.reader.read(partition, offsets, budget)
                if records:
                    parsed = self._topics.parse(partition, records)
                    self._index.extend(encode(self._topics.sightings(parsed)))
                    start, budget = records[-1].offset + 1, budget - len(records)
                else:  # the first of them may have expired meanwhile
                    oldest = self._topics.reader.offsets([partition]).get(partition, offsets).start
                    start = oldest if oldest > offsets.start else offsets.stop
                offsets = self._unread[partition] = range(start, offsets.stop)
        return True

    def find(self, id: str) -> list[Sighting]:
        return look_up(self._index, [id], self._log.limit).get(id, [])

    def _plan(self, marks: Marks) -> dict[TopicPartition, range]:
        logged, topics = self._log.first_offsets(), self._topics
        stops = {
            partition: min(mark.taught, logged.get(topics.number(partition), mark.taught))
            for partition in topics.partitions
            if (mark := marks.get(topics.key(partition)))
        }
        # Each partition gets its share of the room. `step` skips what has expired.
        share = min(1.0, (self._log.limit - self._log.held) / (sum(stops.values()) or 1))
        return {p: range(stop - round(stop * share), stop) for p, stop in stops.items()}
