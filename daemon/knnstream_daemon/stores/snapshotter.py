"""Decides when a replica writes a snapshot, and writes it beside the work, on a thread."""

import logging
import threading
import time
from collections.abc import Callable

from knnstream.errors import KnnstreamError
from knnstream.replica import Replica
from knnstream_daemon.config import StateConfig
from knnstream_daemon.stores.store import Store

log = logging.getLogger("knnstream")

RETRY_SECONDS = 2.0
# Long texts would fill the store well before there are `snapshot_events` of them.
JOURNAL_CHARS = 50_000_000


class SnapshotPolicy:
    """Keeps the journal short, and forgotten text in the store only briefly. Does no I/O."""

    def __init__(self, config: StateConfig) -> None:
        self._config = config
        self._erased_at: float | None = None

    def is_due(self, replica: Replica, age: float, now: float) -> bool:
        if replica.saved is None:
            return True
        if replica.last_erasure <= replica.saved:
            self._erased_at = None
        elif self._erased_at is None:
            self._erased_at = now
        config = self._config
        return replica.position.sequence > replica.saved and (
            replica.unsaved_events >= config.snapshot_events
            or replica.unsaved_chars >= JOURNAL_CHARS
            or age >= config.snapshot_seconds
            or (
                self._erased_at is not None
                and now - self._erased_at >= config.snapshot_after_forget_seconds
            )
        )


class Snapshotter:
    """A failed snapshot is logged and counted, not raised: the journal still has everything."""

    def __init__(self, store: Store, replica: Replica, config: StateConfig) -> None:
        self.written = 0
        self.failed = 0
        self._store = store
        self._replica = replica
        self._policy = SnapshotPolicy(config)
        self._thread: threading.Thread | None = None
        self._not_before = 0.0
        self._written_at = time.time()
        self._dated: tuple[int, int | None] | None = None

    def age(self) -> float:
        """Seconds since any replica wrote the store's snapshot."""
        return max(0.0, time.time() - self._written_at)

    def poll(self) -> None:
        """Start a snapshot if one is due. Call it between batches."""
        now = time.monotonic()
        if now < self._not_before or (self._thread and self._thread.is_alive()):
            return
        try:
            self._read_date()
            if self._policy.is_due(self._replica, self.age(), now):
                self._not_before = now + RETRY_SECONDS
                if upload := self._begin():
                    self._thread = threading.Thread(
                        target=self._upload, args=[upload], name="snapshot", daemon=True
                    )
                    self._thread.start()
        except KnnstreamError as error:
            self._fail(error)

    def save(self) -> None:
        """Finish a snapshot under way, then write one more if the journal holds anything."""
        if self._thread:
            self._thread.join()
        try:
            if upload := self._begin():
                self._upload(upload)
        except KnnstreamError as error:
            self._fail(error)

    def _read_date(self) -> None:
        snapshot = (self._replica.reloads, self._replica.saved)
        if snapshot != self._dated and (manifest := self._store.manifest()):
            self._dated, self._written_at = snapshot, manifest.written_at

    def _begin(self) -> Callable[[], bool] | None:
        replica = self._replica
        replica.catch_up()
        if replica.model.outdated or replica.saved == replica.position.sequence:
            return None
        if replica.saved is None:
            log.warning("%s has lost its key 'snapshot': writing it again", self._store.name)
        return self._store.begin_save(replica.model, replica.checkpoint())

    def _upload(self, upload: Callable[[], bool]) -> None:
        started = time.monotonic()
        try:
            if upload():
                self.written += 1
                self._written_at = time.time()
                log.info("wrote a snapshot in %.1f s", time.monotonic() - started)
        except KnnstreamError as error:
            self._fail(error)

    def _fail(self, error: KnnstreamError) -> None:
        self.failed += 1
        self._not_before = time.monotonic() + RETRY_SECONDS
        log.warning("no snapshot was written: %s", error)
