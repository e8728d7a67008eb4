"""Finds what the record of a table's row leaves out, in the earlier records of that row.

PostgreSQL leaves out a long text that has not changed, and of a deleted row all but the key.
The id log has each part of a row by itself, so one read finds it after any number of updates.
"""

from knnstream.messages.message import TableRow
from knnstream_daemon.corrections.sightings import meant_by, part_name
from knnstream_daemon.corrections.topics import ConsumedTopics
from knnstream_daemon.stores.recent.id_log import IdLog, Sighting

_MOST_KEYS = 8  # that a row is followed through


class EarlierRows:
    """The methods take the place `at` of the row's own record, and raise NotYet."""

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
