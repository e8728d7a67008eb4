"""How far the daemon has got in one input partition, and the records that it reads next."""

from dataclasses import dataclass
from typing import Any, NamedTuple


def mark_key(topic_id: str, partition: int) -> str:
    """The name under which the state records how far a partition has been learned from."""
    return f"{topic_id}:{partition}"


@dataclass(eq=False)
class PartitionProgress:
    """A partition's offsets, each that of a next record. They outlive rebalances and outages."""

    topic_id: str
    key: str  # from `mark_key`
    read: int = 0
    acknowledged: int = 0  # everything before it is journalled, and its results are delivered
    committed: int = 0
    redo_until: int = 0  # how far reading had got when a failure last sent it back
    backlog_end: int = 0  # where the partition ended when reading last started

    def restart(self, committed: int | None, fallback: int) -> None:
        """Go on from the group's offset, or from `fallback` if the group has none.

        Unless someone else has moved that offset, what was acknowledged since is not repeated.
        So a consumer that is thrown out of the group during every batch still gets on.
        """
        found = committed or 0
        if not (self.acknowledged and self.committed <= found <= self.acknowledged):
            self.acknowledged = fallback if committed is None else committed
        self.committed = found
        self.read = self.acknowledged

    def move_to(self, offset: int) -> None:
        self.read = self.acknowledged = offset


class PartitionBatch(NamedTuple):
    """A partition's part of a batch. Offsets from `start` to `end` need not all hold a record."""

    progress: PartitionProgress
    start: int
    end: int
    records: list[Any]

    def split(self, offset: int) -> tuple["PartitionBatch", "PartitionBatch"]:
        """The records before this offset, and the others, of which there must be some."""
        count = sum(record.offset < offset for record in self.records)
        first = self._replace(end=offset, records=self.records[:count])
        return first, self._replace(start=offset, records=self.records[count:])
