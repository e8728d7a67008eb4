"""The state in a SQLite file, for work with no servers. Every step is one transaction."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple, get_args

import msgspec

from knnstream.errors import StateDamaged, StateError, TryLater
from knnstream.model.pauses import pause
from knnstream.state.journal import Checkpoint, JournalEntry, Marks, Position, PositionLost, Reply
from knnstream.state.migrations import FORMAT, encode_entry
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.interface import (
    LEASE_SECONDS,
    PAGE_BYTES,
    RECORD_BYTES,
    REPLY_BYTES,
    TOKEN_BYTES,
    BlockPage,
    Bookmark,
    Manifest,
    SaveMode,
    TextRow,
    TextTable,
    Versioned,
)
from knnstream_daemon.stores.store import Store, new_token

APPLICATION_ID = int.from_bytes(b"knns")

_TABLES = (
    "head (format, sequence, id, saved, marks, epoch, manifest)",
    "journal (sequence INTEGER PRIMARY KEY, previous, body)",
    "chunks (snapshot, number, data, PRIMARY KEY (snapshot, number))",
    "lease (token, expires)",
)
_TRANSIENT = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL")

# These are made by their first write. `number` is a running total, up to and including its row, of
# the id records or of the room that the texts take.
_SIDE_TABLES = (
    "recent_ids (number INTEGER PRIMARY KEY, block)",
    *(f"{t}_texts (number INTEGER PRIMARY KEY, id UNIQUE, body)" for t in get_args(TextTable)),
    "records (name PRIMARY KEY, version, body)",
)

_encode = msgspec.json.Encoder().encode


class SqliteFile:
    def __init__(self, path: Path, timeout_seconds: float) -> None:
        self.path = path
        self._timeout_seconds = timeout_seconds
        self._connection: Connection | None = None
        self._lock = threading.RLock()

    def has_tables(self) -> bool:
        """False for a file that is absent or blank. Creates nothing."""
        if not self.path.exists():
            return False
        with self.transaction(write=False) as database:
            if database.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID:
                return True
            if database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise self._foreign()
        return False

    def create_tables(self) -> None:
        if not self.path.parent.is_dir():
            raise StateError(f"{self.path}: there is no folder {self.path.parent}")
        try:
            # It will hold users' texts. SQLite gives its side files the same mode.
            self.path.touch(mode=0o600)
        except OSError as error:
            raise StateError(f"{self.path}: {error.strerror}") from None
        with self._connected() as database:
            database.execute("PRAGMA journal_mode = WAL")
        with self.transaction(write=True) as database:
            for table in _TABLES:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._connected() as database, database:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield database

    def empty_log(self) -> bool:
        """Truncate the write-ahead log, which keeps deleted text. False if a reader was in it."""
        with self._connected() as database:
            busy, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not busy

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        with pause(), self._lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except sqlite3.Error as error:
                if error.sqlite_errorname.startswith(_TRANSIENT):
                    raise TryLater(f"{self.path}: {error}") from None
                if error.sqlite_errorname == "SQLITE_NOTADB":
                    raise self._foreign() from None
                damaged = error.sqlite_errorname.startswith("SQLITE_CORRUPT")
                raise (StateDamaged if damaged else StateError)(f"{self.path}: {error}") from None

    def _connect(self) -> Connection:
        path = self.path.resolve()
        if path.is_dir():
            raise StateError(f"{self.path} is a folder, not a state file")
        # Even a reader creates -wal and -shm files, so a read-only folder needs `immutable`.
        sealed = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        connection = sqlite3.connect(
            path.as_uri() + ("?immutable=1" if sealed else ""),
            uri=True,
            timeout=self._timeout_seconds,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _foreign(self) -> StateError:
        return StateError(
            f"{self.path} is not a knnstream state; `knnstream state import` restores a backup"
        )


class SqliteTables:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file

    def append_block(self, block: bytes, limit: int | None) -> None:
        with self._writing() as database:
            number = _last_number(database, "recent_ids") + len(block) // RECORD_BYTES
            database.execute("INSERT INTO recent_ids VALUES (?, ?)", (number, block))
            if limit:
                database.execute("DELETE FROM recent_ids WHERE number <= ?", [number - limit])

    def read_blocks(self, after: Bookmark | None) -> BlockPage:
        blocks, size = [], 0
        with self._file.transaction(write=False) as database:
            if not _has_table(database, "recent_ids"):
                return BlockPage([], 0, continues=False, held=0)
            last, token = after or (0, b"")
            query = f"SELECT substr(block, 1, {TOKEN_BYTES}) FROM recent_ids WHERE number = ?"
            continues = database.execute(query, [last]).fetchone() == (token,)
            query = "SELECT number, block FROM recent_ids WHERE number > ? ORDER BY number"
            for number, block in database.execute(query, [last if continues else 0]):
                blocks.append(block)
                last, size = number, size + len(block)
                if size >= PAGE_BYTES:
                    break
            query = f"SELECT number - length(block) / {RECORD_BYTES} FROM recent_ids"
            (dropped,) = database.execute(f"{query} ORDER BY number LIMIT 1").fetchone() or (0,)
            return BlockPage(
                blocks, last, continues, _last_number(database, "recent_ids") - dropped
            )

    def write_texts(self, table: TextTable, rows: Sequence[TextRow], limit: int) -> None:
        with self._writing() as database:
            number = _last_number(database, f"{table}_texts")
            numbered = [(number := number + row.room, row.id, row.body) for row in rows]
            database.executemany(f"REPLACE INTO {table}_texts VALUES (?, ?, ?)", numbered)
            database.execute(f"DELETE FROM {table}_texts WHERE number <= ?", [number - limit])

    def text_ids(self, table: TextTable) -> list[str]:
        with self._file.transaction(write=False) as database:
            if not _has_table(database, f"{table}_texts"):
                return []
            return [id for (id,) in database.execute(f"SELECT id FROM {table}_texts")]

    def read_texts(self, table: TextTable, ids: Sequence[str]) -> dict[str, bytes]:
        with self._file.transaction(write=False) as database:
            if not _has_table(database, f"{table}_texts"):
                return {}
            query = f"SELECT id, body FROM {table}_texts WHERE id = ?"
            return dict(row for id in ids for row in database.execute(query, [id]))

    def delete_texts(self, table: TextTable, ids: Sequence[str]) -> None:
        with self._writing() as database:
            database.executemany(f"DELETE FROM {table}_texts WHERE id = ?", zip(ids))

    def read(self, name: str, known: str) -> Versioned:
        if not self._file.path.exists():  # Connecting would create it.
            return Versioned("", b"")
        with self._file.transaction(write=False) as database:
            if not _has_table(database, "records"):
                return Versioned("", b"")
            query = "SELECT version, iif(version = ?, x'', body) FROM records WHERE name = ?"
            return Versioned(*database.execute(query, (known, name)).fetchone() or ("", b""))

    def write(self, name: str, record: Versioned, replaces: str | None) -> bool:
        if not self._file.has_tables():  # Users may be added before there is a state.
            self._file.create_tables()
        with self._writing() as database:
            query = "SELECT version FROM records WHERE name = ?"
            (present,) = database.execute(query, [name]).fetchone() or ("",)
            if replaces is not None and present not in (replaces, record.version):
                return False
            database.execute("REPLACE INTO records VALUES (?, ?, ?)", (name, *record))
        return True

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._file.transaction(write=True) as database:
            for table in _SIDE_TABLES:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield database


def _has_table(database: Connection, name: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


def _last_number(database: Connection, table: str) -> int:
    return int(database.execute(f"SELECT max(number) FROM {table}").fetchone()[0] or 0)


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
        super().__init__(str(path), SqliteTables(self._file), config)

    def manifest(self) -> Manifest | None:
        if not self._file.has_tables():
            return None
        with self._file.transaction(write=False) as database:
            head = self._head(database)
        return head.manifest if head else None

    def exchange(self, position: Position, entry: JournalEntry | None, expected: Marks) -> Reply:
        if not self._file.has_tables():
            raise self._missing()
        with self._file.transaction(write=entry is not None) as database:
            if (head := self._head(database)) is None:
                raise self._missing()
            if not self._continues_from(database, head, position):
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
                if not (head and self._continues_from(database, head, checkpoint.position)):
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

    def _continues_from(self, database: Connection, head: _Head, position: Position) -> bool:
        if not head.saved <= position.sequence < head.last.sequence:
            return position == head.last
        query = "SELECT previous FROM journal WHERE sequence = ?"
        if (row := database.execute(query, [position.sequence + 1]).fetchone()) is None:
            raise self._broken_journal()
        return bool(row[0] == position.id)

    def _entries_after(
        self, database: Connection, position: Position, last: int
    ) -> list[JournalEntry]:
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
