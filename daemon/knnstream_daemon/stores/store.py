"""What every kind of store does alike: load and save snapshots, and decode journal entries."""

import io
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import msgspec

from knnstream.errors import (
    NewerFormat,
    SnapshotError,
    StateDamaged,
    StateError,
    StateMissing,
    TryLater,
)
from knnstream.model.model import Model
from knnstream.model.saved import Memory, Rest, no_rest
from knnstream.review.pool import id_of
from knnstream.state.journal import Checkpoint, JournalEntry, Marks, Position
from knnstream.state.migrations import FORMAT, RecordDecoder
from knnstream.state.snapshot import read_snapshot, write_snapshot
from knnstream.text import Analyzer
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.interface import (
    LEASE_SECONDS,
    Manifest,
    SaveMode,
    StoreInterface,
    Tables,
)
from knnstream_daemon.stores.outbox import Outbox
from knnstream_daemon.stores.people import People
from knnstream_daemon.stores.recent import RecentMessages
from knnstream_daemon.stores.review import ReviewStore
from knnstream_daemon.stores.rising import RisingRecords

CHUNK_BYTES = 1 << 20


class ChunkWriter:
    """A file to write to. Hands each full chunk and its number to `put`."""

    def __init__(self, put: Callable[[int, bytes], None]) -> None:
        self.count = 0
        self.size = 0
        self._put = put
        self._chunk = bytearray()

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        written = len(rest)
        while len(rest) >= (room := CHUNK_BYTES - len(self._chunk)):
            self._chunk += rest[:room]
            rest = rest[room:]
            self.finish()
        self._chunk += rest
        return written

    def finish(self) -> None:
        """Hand over what is left."""
        if self._chunk:
            self._put(self.count, bytes(self._chunk))
            self.count += 1
            self.size += len(self._chunk)
            self._chunk.clear()


class ChunkReader(io.RawIOBase):
    """A file to read from. Fetches each chunk when it is reached."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class _Superseded(Exception):
    """Another writer took the lease, or replaced the snapshot that was being read."""


class Store(StoreInterface, AbstractContextManager["Store"]):
    """A stored state: a snapshot, and the `Journal` of what came after. `name` holds no secret."""

    def __init__(self, name: str, tables: Tables, config: StateConfig) -> None:
        self.name = name
        self.records = tables
        self.recent = RecentMessages(tables, config)
        self.review = ReviewStore(tables, config.recent_texts)
        self.rising = RisingRecords(tables)
        self.outbox = Outbox(tables)
        self.people = People(tables)
        self._decoder = RecordDecoder()

    def __exit__(self, *_: object) -> None:
        self.close()

    def drop_recent(self, ids: Collection[str]) -> None:
        self.recent.drop(ids)

    def exists(self) -> bool:
        return self.manifest() is not None

    def has_earlier_format(self) -> bool:
        """Whether an earlier version wrote the snapshot. A write would stop its daemons."""
        manifest = self.manifest()
        return manifest is not None and manifest.format < FORMAT

    def load(self) -> tuple[Model, Checkpoint]:
        while manifest := self.manifest():
            chunks = (self._chunk(manifest, number) for number in range(manifest.chunks))
            try:
                file = io.BufferedReader(ChunkReader(chunks))
                model, attachment = read_snapshot(file, self._decoder)
            except _Superseded:
                continue
            except SnapshotError as error:
                raise StateDamaged(f"{self.name}: {error}") from None
            return model, msgspec.json.decode(attachment, type=Checkpoint)
        raise self._missing()

    def create(self, model: Model, marks: Marks) -> bool:
        """Start a state. Returns False if there is one, or another process is first."""
        deadline = time.monotonic() + 2 * LEASE_SECONDS
        while not self.exists():
            if self.save(model, _new_checkpoint(marks), "seed"):
                return True
            if time.monotonic() > deadline:
                raise self._busy()
            time.sleep(0.1)
        return False

    def seed(self, model: Model, checkpoint: Checkpoint) -> None:
        """Write a running replica's model into a store that has lost its state."""
        self.check_keeps_data()
        if not self.save(model, checkpoint, "seed") and not self.exists():
            raise self._busy()

    def replace(self, model: Model, marks: Marks) -> None:
        """Make this the state, whatever was there. Running replicas reload."""
        if not self.save(model, _new_checkpoint(marks), "replace"):
            raise self._busy()

    def save(self, model: Model, checkpoint: Checkpoint, mode: SaveMode = "advance") -> bool:
        upload = self.begin_save(model, checkpoint, mode)
        return upload is not None and upload()

    @contextmanager
    def lease(self) -> Iterator[str | None]:
        """Keep others from writing a snapshot. Yields a token, or None if another has it."""
        token = new_token()
        if not self._take_lease(token, steal=False, erases=False):
            yield None
            return
        try:
            yield token
        finally:
            self._give_up_lease(token)

    @contextmanager
    def renewing(self, token: str) -> Iterator[None]:
        """Keep a lease through work of any length. An upload renews it by itself."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 5):
                with suppress(TryLater, StateError):
                    self._take_lease(token, steal=False, erases=False)

        thread = threading.Thread(target=renew, name="lease", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def begin_save(
        self,
        model: Model,
        checkpoint: Checkpoint,
        mode: SaveMode = "advance",
        erases: bool = False,
        token: str = "",
        memory: Memory | None = None,
        rest: Rest = no_rest,
    ) -> Callable[[], bool] | None:
        """Take the lease and copy the model; None if another writer has the lease.

        The function returned does the upload, on any thread, and says whether it took effect.
        `erases` says that the old snapshot or journal holds forgotten text. `token` reuses a lease.
        `memory` is reserved space for the copy, and `rest` is called between the upload's steps.
        """
        token = token or new_token()
        replacing = mode == "replace"
        if not self._take_lease(token, steal=replacing, erases=erases or replacing):
            return None
        saved = model.saved(memory)

        def put(number: int, chunk: bytes) -> None:
            if not self._put_chunk(token, number, chunk):
                raise _Superseded

        def upload() -> bool:
            chunks = ChunkWriter(put)
            try:
                if erases or replacing:
                    self.rising.erase(model.was_forgotten, Analyzer(model.settings))
                    self.review.erase(lambda name: id_of(name) in model.forget_times)
                write_snapshot(saved, chunks, msgspec.json.encode(checkpoint), rest)
                chunks.finish()
                built_with, now = saved.record.built_with, time.time()
                manifest = Manifest(token, chunks.count, chunks.size, now, built_with, FORMAT)
                return self._commit_snapshot(manifest, checkpoint, mode)
            except _Superseded:
                return False
            finally:
                self._give_up_lease(token)

        return upload

    def _give_up_lease(self, token: str) -> None:
        with suppress(TryLater):  # The lease expires by itself.
            self._release_lease(token)

    def _chunk(self, manifest: Manifest, number: int) -> bytes:
        if (chunk := self._get_chunk(manifest, number)) is None:
            raise _Superseded
        return chunk

    def _decode_entries(self, bodies: Iterable[bytes]) -> list[JournalEntry]:
        try:
            return [self._decoder.entry(body) for body in bodies]
        except NewerFormat as error:
            raise StateError(f"{self.name}: {error}") from None
        except (SnapshotError, msgspec.DecodeError, UnicodeDecodeError, KeyError):
            raise StateDamaged(f"{self.name}: a journal entry is damaged") from None

    def _missing(self) -> StateMissing:
        return StateMissing(f"there is no state at {self.name}")

    def _busy(self) -> TryLater:
        return TryLater(f"another process is writing the state at {self.name}")

    def _other_format(self, found: int) -> StateError:
        return StateError(
            f"{self.name} has format {found} and this knnstream reads up to {FORMAT}: upgrade"
        )


def new_token() -> str:
    return secrets.token_hex(8)


def _new_checkpoint(marks: Marks) -> Checkpoint:
    """The start of a journal that no replica has followed yet."""
    return Checkpoint(Position(0, new_token()), marks)
