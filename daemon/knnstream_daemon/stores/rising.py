"""What a store keeps about rising topics: two small records, which are no part of the journal."""

import secrets
import time
from collections.abc import Callable

import msgspec
from msgspec import msgpack

from knnstream.rising.topics import SavedTopics, Topics
from knnstream.text import Analyzer
from knnstream_daemon.stores.interface import Tables, Versioned

TOPICS, BASELINE = "topics", "baseline"


class RisingRecords:
    """The topics, which all processes change in turn, and the baseline that one wrote last."""

    def __init__(self, table: Tables) -> None:
        self._table = table

    def read_topics(self, known: str = "") -> tuple[str, SavedTopics]:
        """The version and the topics. These are left out if the version is the `known` one."""
        version, body = self._table.read(TOPICS, known)
        try:
            return version, msgpack.decode(body, type=SavedTopics)
        except msgspec.DecodeError:  # Missing, or of another release. Watching finds them again.
            return version, SavedTopics()

    def write_topics(self, topics: SavedTopics, replaces: str) -> str | None:
        """Return the new version, or None if another process has written since `replaces`."""
        record = Versioned(secrets.token_hex(8), msgpack.encode(topics))
        return record.version if self._table.write(TOPICS, record, replaces) else None

    def change_topics(self, change: Callable[[Topics], None]) -> None:
        while True:
            version, saved = self.read_topics()
            before, topics = msgpack.encode(saved), Topics(saved)
            change(topics)
            if msgpack.encode(new := topics.saved()) == before or self.write_topics(new, version):
                return

    def erase(self, is_forgotten: Callable[[str], bool], analyzer: Analyzer) -> None:
        """Drop the texts of these ids, and any that have expired."""

        def change(topics: Topics) -> None:
            topics.drop_expired(time.time())
            topics.erase(is_forgotten, analyzer)

        self.change_topics(change)

    def read_baseline(self) -> bytes:
        return self._table.read(BASELINE, known="").body

    def write_baseline(self, body: bytes) -> None:
        self._table.write(BASELINE, Versioned(secrets.token_hex(8), body), replaces=None)
