"""Recent messages in a SQLite file. Every step is one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from sqlite3 import Connection

from knnstream_daemon.stores.recent.tables import (
    PAGE_BYTES,
    RECORD_BYTES,
    TOKEN_BYTES,
    Bookmark,
    Page,
    TextRow,
)
from knnstream_daemon.stores.sqlite.file import SqliteFile

# `number` counts the records, or the places, up to the end of its row.
_TABLES = (
    "recent_ids (number INTEGER PRIMARY KEY, block)",
    "recent_texts (number INTEGER PRIMARY KEY, id UNIQUE, body)",
)


class SqliteRecentTables:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file

    def append_block(self, block: bytes, limit: int | None) -> None:
        with self._writing() as database:
            number = _last_number(database, "recent_ids") + len(block) // RECORD_BYTES
            database.execute("INSERT INTO recent_ids VALUES (?, ?)", (number, block))
            if limit:
                database.execute("DELETE FROM recent_ids WHERE number <= ?", [number - limit])

    def read_blocks(self, after: Bookmark | None) -> Page:
        blocks, size = [], 0
        with self._file.transaction(write=False) as database:
            if not _has_tables(database):
                return Page([], 0, continues=False, held=0)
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
            return Page(blocks, last, continues, _last_number(database, "recent_ids") - dropped)

    def write_texts(self, rows: Sequence[TextRow], limit: int) -> None:
        with self._writing() as database:
            number = _last_number(database, "recent_texts")
            numbered = [(number := number + row.places, row.id, row.body) for row in rows]
            database.executemany("REPLACE INTO recent_texts VALUES (?, ?, ?)", numbered)
            database.execute("DELETE FROM recent_texts WHERE number <= ?", [number - limit])

    def text_ids(self) -> list[str]:
        with self._file.transaction(write=False) as database:
            if not _has_tables(database):
                return []
            return [id for (id,) in database.execute("SELECT id FROM recent_texts")]

    def read_texts(self, ids: Sequence[str]) -> dict[str, bytes]:
        with self._file.transaction(write=False) as database:
            if not _has_tables(database):
                return {}
            query = "SELECT id, body FROM recent_texts WHERE id = ?"
            return dict(row for id in ids for row in database.execute(query, [id]))

    def delete_texts(self, ids: Sequence[str]) -> None:
        with self._writing() as database:
            database.executemany("DELETE FROM recent_texts WHERE id = ?", zip(ids))

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._file.transaction(write=True) as database:
            for table in _TABLES:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield database


def _has_tables(database: Connection) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE name = 'recent_ids'"
    return database.execute(query).fetchone() is not None


def _last_number(database: Connection, table: str) -> int:
    return int(database.execute(f"SELECT max(number) FROM {table}").fetchone()[0] or 0)
