"""What a store remembers of recent messages, so that a label with only an id can teach one.

Of a message from Kafka it keeps where the record is, in the *id log*. Each batch appends one block
to that, with 24 bytes a message and no text. Only a process that has to look an id up reads the
log, into an index of its own. Of any other message it keeps the text.

Neither is part of the model: a label is journalled with its whole example.
"""

import secrets
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from knnstream.batches import full_batches
from knnstream.events import Document
from knnstream.state.text_memory import TextChanges, room_taken
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.interface import RECORD_BYTES, TOKEN_BYTES, Bookmark, Tables, TextRow

RUN_RECORDS = 32_768  # sorting this many takes a few ms
# Bounds a look-up when a producer gives all its messages the same id.
MAX_MATCHES_A_RUN = 50

_RECORD = np.dtype([("hash", "<u8"), ("rest", f"V{RECORD_BYTES - 8}")])

NO_PARTITION = 2**32 - 1  # the source of a forget that a command made
_HASH_BYTES = 8

_READ_AT_ONCE = 500


class _Run(NamedTuple):
    """Consecutive records, from number `first` on. `order` sorts them into `hashes`."""

    first: int
    records: NDArray[np.void]
    order: NDArray[np.int32]
    hashes: NDArray[np.uint64]


class IdIndex:
    """Records in the order given. Each begins with a hash of 8 bytes."""

    def __init__(self) -> None:
        self._runs: deque[_Run] = deque()
        self._unsorted = b""
        self._total = 0

    def __bytes__(self) -> bytes:
        return b"".join([*(run.records.tobytes() for run in self._runs), self._unsorted])

    def extend(self, records: bytes) -> None:
        self._total += len(records) // RECORD_BYTES
        self._unsorted += records
        if len(self._unsorted) >= RUN_RECORDS * RECORD_BYTES:
            run = np.frombuffer(self._unsorted, _RECORD)
            order = np.argsort(run["hash"], kind="stable").astype(np.int32)
            self._runs.append(_Run(self._total - len(run), run, order, run["hash"][order]))
            self._unsorted = b""

    def trim(self, keep: int) -> None:
        """Free the runs that hold none of the last `keep` records."""
        while self._runs and self._runs[0].first + len(self._runs[0].order) <= self._total - keep:
            self._runs.popleft()

    def find(self, hashes: bytes, last: int) -> bytes:
        """Of the `last` records, those that begin with one of these hashes, in order."""
        wanted = np.frombuffer(hashes, "<u8")

        def take(records: NDArray[np.void], first: int, rows: NDArray[np.integer]) -> bytes:
            return bytes(records[rows[rows >= max(self._total - last - first, 0)]].tobytes())

        found = []
        for run in self._runs:
            ends = np.searchsorted(run.hashes, wanted, "right")
            starts = np.maximum(np.searchsorted(run.hashes, wanted), ends - MAX_MATCHES_A_RUN)
            if rows := [run.order[starts[n] : ends[n]] for n in np.flatnonzero(starts < ends)]:
                found.append(take(run.records, run.first, np.sort(np.concatenate(rows))))
        latest = np.frombuffer(self._unsorted, _RECORD)
        matches = np.flatnonzero(np.isin(latest["hash"], wanted))
        return b"".join([*found, take(latest, self._total - len(latest), matches)])


class Sighting(NamedTuple):
    """Where and when a message with a certain id was seen. The log has it after the id's hash."""

    source: int  # 32 bits: a number for its partition
    offset: int  # 48 bits
    time: int  # 47 bits: its timestamp, in ms
    is_forget: bool


# An id with the fields of a Sighting. A batch has hundreds, and plain tuples are quicker.
Seen = tuple[str, int, int, int, bool]


class IdLog:
    """Keeps the last `limit` sightings. `held` and lookups are as of the last `catch_up`."""

    def __init__(self, tables: Tables, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self._tables = tables
        self._index = IdIndex()
        self._bookmark: Bookmark | None = None

    def append(self, seen: Iterable[Seen]) -> None:
        self._append(encode(seen), self.limit)

    def drop(self, ids: Collection[str]) -> None:
        """Add a forget for each of these ids that the log holds."""
        self.catch_up()
        now = int(time.time() * 1000)
        forgets = [(id, NO_PARTITION, now, now, True) for id in self.find(ids, self.held)]
        # A command may have another limit than the daemons, so it leaves trimming to them.
        self._append(encode(forgets), None)

    def catch_up(self) -> bool:
        """Read what has been appended. False if what was read before is no longer in the log."""
        is_intact = True
        while True:
            page = self._tables.read_blocks(self._bookmark)
            self.held = page.held
            if self._bookmark and not page.continues:
                self._index, self._bookmark, is_intact = IdIndex(), None, False
            if not page.blocks:
                return is_intact
            self._index.extend(b"".join(block[TOKEN_BYTES:] for block in page.blocks))
            self._index.trim(page.held)
            self._bookmark = Bookmark(page.last, page.blocks[-1][:TOKEN_BYTES])

    def find(self, ids: Collection[str], last: int) -> dict[str, list[Sighting]]:
        """Each id's sightings among the `last` so many, in the log's order."""
        return look_up(self._index, ids, min(last, self.held))

    def first_offsets(self) -> dict[int, int]:
        """The lowest offset of each source."""
        firsts: dict[int, int] = {}
        for _, (source, offset, _, _) in _decode(bytes(self._index)):
            firsts[source] = min(offset, firsts.get(source, offset))
        return firsts

    def _append(self, records: bytes, limit: int | None) -> None:
        if records:
            self._tables.append_block(secrets.token_bytes(TOKEN_BYTES) + records, limit)


def encode(seen: Iterable[Seen]) -> bytes:
    now = int(time.time() * 1000)
    parts = []
    for id, source, offset, at, is_forget in seen:
        # A producer's clock may say anything, but no message was sent after it was read.
        fields = (source << 48 | offset) << 48 | (at if 0 <= at < now else now) << 1 | is_forget
        parts.append(_hash(id) + fields.to_bytes(RECORD_BYTES - _HASH_BYTES))
    return b"".join(parts)


def look_up(index: IdIndex, ids: Collection[str], last: int) -> dict[str, list[Sighting]]:
    by_hash = {_hash(id): id for id in ids} if last else {}
    found: dict[str, list[Sighting]] = {}
    for key, sighting in _decode(index.find(b"".join(by_hash), last)):
        found.setdefault(by_hash[key], []).append(sighting)
    return found


def _decode(records: bytes) -> Iterator[tuple[bytes, Sighting]]:
    for start in range(0, len(records), RECORD_BYTES):
        key, rest = records[start : start + _HASH_BYTES], start + _HASH_BYTES
        place, stamp = divmod(int.from_bytes(records[rest : start + RECORD_BYTES]), 1 << 48)
        yield key, Sighting(*divmod(place, 1 << 48), stamp >> 1, bool(stamp & 1))


def _hash(id: str) -> bytes:
    return blake2b(id.encode(), digest_size=_HASH_BYTES).digest()


class RecentMessages:
    """The id log, and a `TextMemory` that lasts from one run to the next."""

    def __init__(self, tables: Tables, config: StateConfig) -> None:
        self.ids = IdLog(tables, config.recent_ids)
        self._tables = tables
        self._text_limit = config.recent_texts

    def __contains__(self, id: object) -> bool:
        """Whether there is a message with this id that has not been forgotten."""
        self.ids.catch_up()
        sightings = self.ids.find([str(id)], self.ids.held).get(str(id))
        return bool(self.recall([str(id)]) or (sightings and not sightings[-1].is_forget))

    def recall(self, ids: Collection[str]) -> dict[str, Document]:
        found = self._tables.read_texts("recent", list(ids))
        return {id: Document(id, *msgpack.decode(body)) for id, body in found.items()}

    def texts(self) -> Iterator[Document]:
        for ids in full_batches(self._tables.text_ids("recent"), _READ_AT_ONCE):
            yield from self.recall(ids).values()

    def update(self, changes: TextChanges) -> None:
        self.drop([id for id, document in changes.items() if document is None])
        rows = [
            TextRow(id, room_taken(document), msgpack.encode((document.text, document.title)))
            for id, document in changes.items()
            if document is not None and self._text_limit
        ]
        self._tables.write_texts("recent", rows, self._text_limit)

    def drop(self, ids: Collection[str]) -> None:
        """Forget these ids' messages, so that a later label with only the id finds no text."""
        if ids:
            self.drop_texts(ids)
            self.ids.drop(ids)

    def drop_texts(self, ids: Collection[str]) -> None:
        self._tables.delete_texts("recent", list(ids))
