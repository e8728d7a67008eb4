"""A SQLite file that threads and processes share, with its failures turned into ours."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from knnstream.errors import StateDamaged, StateError, TryLater
from knnstream.model.pauses import pause

APPLICATION_ID = int.from_bytes(b"knns")

_TABLES = (
    "head (format, sequence, id, saved, marks, epoch, manifest)",
    "journal (sequence INTEGER PRIMARY KEY, previous, body)",
    "chunks (snapshot, number, data, PRIMARY KEY (snapshot, number))",
    "lease (token, expires)",
)
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL")


class SqliteFile:
    def __init__(self, path: Path, timeout_seconds: float) -> None:
        self._path = path
        self._timeout_seconds = timeout_seconds
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def has_tables(self) -> bool:
        """False for a file that is absent or blank. Creates nothing."""
        if not self._path.exists():
            return False
        with self.transaction(write=False) as database:
            if database.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID:
                return True
            if database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise self._foreign()
        return False

    def create_tables(self) -> None:
        if not self._path.parent.is_dir():
            raise StateError(f"{self._path}: there is no folder {self._path.parent}")
        try:
            # It will hold users' texts. SQLite gives its side files the same mode.
            self._path.touch(mode=0o600)
        except OSError as error:
            raise StateError(f"{self._path}: {error.strerror}") from None
        with self._connected() as database:
            database.execute("PRAGMA journal_mode = WAL")
        with self.transaction(write=True) as database:
            for table in _TABLES:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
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
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with pause(), self._lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except sqlite3.Error as error:
                if error.sqlite_errorname.startswith(_PASSING):
                    raise TryLater(f"{self._path}: {error}") from None
                if error.sqlite_errorname == "SQLITE_NOTADB":
                    raise self._foreign() from None
                damaged = error.sqlite_errorname.startswith("SQLITE_CORRUPT")
                raise (StateDamaged if damaged else StateError)(f"{self._path}: {error}") from None

    def _connect(self) -> sqlite3.Connection:
        path = self._path.resolve()
        if path.is_dir():
            raise StateError(f"{self._path} is a folder, not a state file")
        # Even a reader makes side files. Where it cannot, it has to take the file as unchanging.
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
            f"{self._path} is not a knnstream state; `knnstream state import` restores a backup"
        )
