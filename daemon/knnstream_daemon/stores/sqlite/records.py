"""Named records in a SQLite file. Every step is one transaction."""

from knnstream_daemon.stores.records import Record
from knnstream_daemon.stores.sqlite.file import SqliteFile


class SqliteRecordTable:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file

    def read(self, name: str, known: str) -> Record:
        with self._file.transaction(write=False) as database:
            query = "SELECT 1 FROM sqlite_master WHERE name = 'records'"
            if not database.execute(query).fetchone():
                return Record("", b"")
            query = "SELECT version, iif(version = ?, x'', body) FROM records WHERE name = ?"
            return Record(*database.execute(query, (known, name)).fetchone() or ("", b""))

    def write(self, name: str, record: Record, replaces: str | None) -> bool:
        with self._file.transaction(write=True) as database:
            database.execute("CREATE TABLE IF NOT EXISTS records (name PRIMARY KEY, version, body)")
            query = "SELECT version FROM records WHERE name = ?"
            (present,) = database.execute(query, [name]).fetchone() or ("",)
            if replaces is not None and present not in (replaces, record.version):
                return False
            database.execute("REPLACE INTO records VALUES (?, ?, ?)", (name, *record))
        return True
