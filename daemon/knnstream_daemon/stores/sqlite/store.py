"""The state in a SQLite file, for work with no servers. Every step is one transaction."""

import time
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from knnstream.errors import StateDamaged
from knnstream.state.journal import Checkpoint, Entry, Marks, Position, PositionLost, Reply
from knnstream.state.migrations import FORMAT, encode_entry
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.interface import LEASE_SECONDS, REPLY_BYTES, Manifest, SaveMode
from knnstream_daemon.stores.recent.messages import RecentMessages
from knnstream_daemon.stores.sqlite.file import SqliteFile
from knnstream_daemon.stores.sqlite.recent import SqliteRecentTables
from knnstream_daemon.stores.sqlite.records import SqliteRecordTable
from knnstream_daemon.stores.store import Store, new_token

_encode = msgspec.json.Encoder().encode


class _Head(NamedTuple):
    last: Position
    saved: int
    marks: Marks
    epoch: str
    manifest: Manifest


class SqliteStore(Store):
    def __init__(self, path: Path, config: StateConfig) -> None:
        self._file = SqliteFile(path, config.timeout_seconds)
        self._log_is_clean = True
        recent = RecentMessages(SqliteRecentTables(self._file), config)
        super().__init__(str(path), recent, SqliteRecordTable(self._file))

    def manifest(self) -> Manifest | None:
        if not self._file.has_tables():
            return None
        with self._file.transaction(write=False) as database:
            head = self._head(database)
        return head.manifest if head else None

    def exchange(self, position: Position, entry: Entry | None, expected: Marks) -> Reply:
        if not self._file.has_tables():
            raise self._missing()
        with self._file.transaction(write=entry is not None) as database:
            if (head := self._head(database)) is None:
                raise self._missing()
            if not self._leads_on_from(database, head, position):
                raise PositionLost
            entries = self._entries_after(database, position, head.last.sequence)
            sequence, marks = head.last.sequence, head.marks
            accepted = entry is not None and any(other.id == entry.id for other in entries)
            if (
                entry
                and not accepted
                and position.sequence + len(entries) == sequence
                and all(marks.get(key) == expected.get(key) for key in entry.marks)
            ):
                accepted, marks = True, marks | entry.marks
                if entry.marks:
                    database.execute("UPDATE head SET marks = ?", [_encode(marks)])
                if entry.events:
                    sequence += 1
                    row = (sequence, head.last.id, encode_entry(entry))
                    database.execute("INSERT INTO journal VALUES (?, ?, ?)", row)
                    update = "UPDATE head SET format = ?, sequence = ?, id = ?"
                    database.execute(update, (FORMAT, sequence, entry.id))
                    entries.append(entry)
        return Reply(accepted, entries, marks, sequence, head.saved, head.epoch)

    def drop_marks(self) -> None:
        if not self.exists():
            raise self._missing()
        with self._file.transaction(write=True) as database:
            database.execute("UPDATE head SET marks = ?, epoch = ?", (b"{}", new_token()))

    def check_keeps_data(self) -> None:
        """A file evicts nothing."""

    def purge_files(self, min_interval: float) -> None:
        self._log_is_clean = self._log_is_clean or self._file.empty_log()

    def close(self) -> None:
        self._file.close()

    def _take_lease(self, token: str, steal: bool, erases: bool) -> bool:
        if not self._file.has_tables():
            self._file.create_tables()
        with self._file.transaction(write=True) as database:
            lease = database.execute("SELECT token, expires FROM lease").fetchone()
            if lease:
                if lease[0] != token and lease[1] > time.time() and not steal:
                    return False
                self._drop_upload(database, lease[0])
            database.execute("INSERT INTO lease VALUES (?, ?)", (token, _expiry()))
        return True

    def _release_lease(self, token: str) -> None:
        with self._file.transaction(write=True) as database:
            self._drop_upload(database, token)
        self._log_is_clean = self._file.empty_log()

    def _put_chunk(self, token: str, number: int, chunk: bytes) -> bool:
        with self._file.transaction(write=True) as database:
            renewal = "UPDATE lease SET expires = ? WHERE token = ?"
            if not database.execute(renewal, (_expiry(), token)).rowcount:
                return False
            database.execute("INSERT INTO chunks VALUES (?, ?, ?)", (token, number, chunk))
        return True

    def _commit_snapshot(self, manifest: Manifest, checkpoint: Checkpoint, mode: SaveMode) -> bool:
        (sequence, id), encoded = checkpoint.position, _encode(manifest)
        with self._file.transaction(write=True) as database:
            if database.execute("SELECT token FROM lease").fetchone() != (manifest.id,):
                return False
            if mode == "advance":
                head = self._head(database)
                if not (head and self._leads_on_from(database, head, checkpoint.position)):
                    return False
                database.execute("DELETE FROM journal WHERE sequence <= ?", [sequence])
                update = "UPDATE head SET format = ?, saved = ?, manifest = ?"
                database.execute(update, (FORMAT, sequence, encoded))
            elif mode == "seed" and self._head(database):
                return False
            else:
                database.execute("DELETE FROM journal")
                database.execute("DELETE FROM head")
                marks, epoch = _encode(checkpoint.marks), new_token()
                row = (FORMAT, sequence, id, sequence, marks, epoch, encoded)
                database.execute("INSERT INTO head VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            database.execute("DELETE FROM chunks WHERE snapshot != ?", [manifest.id])
            database.execute("DELETE FROM lease")
        return True

    def _get_chunk(self, manifest: Manifest, number: int) -> bytes | None:
        with self._file.transaction(write=False) as database:
            if (head := self._head(database)) is None or head.manifest != manifest:
                return None
            query = "SELECT data FROM chunks WHERE snapshot = ? AND number = ?"
            if (row := database.execute(query, (manifest.id, number)).fetchone()) is None:
                raise StateDamaged(f"{self.name} has lost part of its snapshot: import a backup")
            return bytes(row[0])

    def _head(self, database: Connection) -> _Head | None:
        if (row := database.execute("SELECT * FROM head").fetchone()) is None:
            return None
        if row[0] > FORMAT:
            raise self._other_format(row[0])
        _, sequence, id, saved, marks, epoch, manifest = row
        return _Head(
            Position(sequence, id),
            saved,
            msgspec.json.decode(marks, type=Marks),
            epoch,
            msgspec.json.decode(manifest, type=Manifest),
        )

    def _leads_on_from(self, database: Connection, head: _Head, position: Position) -> bool:
        if not head.saved <= position.sequence < head.last.sequence:
            return position == head.last
        query = "SELECT previous FROM journal WHERE sequence = ?"
        if (row := database.execute(query, [position.sequence + 1]).fetchone()) is None:
            raise self._broken_journal()
        return bool(row[0] == position.id)

    def _entries_after(self, database: Connection, position: Position, last: int) -> list[Entry]:
        bodies: list[bytes] = []
        size = 0
        query = "SELECT sequence, body FROM journal WHERE sequence > ? ORDER BY sequence"
        for sequence, body in database.execute(query, [position.sequence]):
            bodies.append(body)
            if sequence != position.sequence + len(bodies):
                raise self._broken_journal()
            if (size := size + len(body)) >= REPLY_BYTES:
                break
        if size < REPLY_BYTES and position.sequence + len(bodies) != last:
            raise self._broken_journal()
        return self._decode_entries(bodies)

    def _drop_upload(self, database: Connection, token: str) -> None:
        if database.execute("DELETE FROM lease WHERE token = ?", [token]).rowcount:
            database.execute("DELETE FROM chunks WHERE snapshot = ?", [token])

    def _broken_journal(self) -> StateDamaged:
        return StateDamaged(f"{self.name} has lost part of its journal: import a backup")


def _expiry() -> float:
    return time.time() + LEASE_SECONDS
