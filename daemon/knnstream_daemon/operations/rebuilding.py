"""Rebuilds a state's index once for all its replicas, while they go on with the old one.

A replica that needs a new index waits for the snapshot lease and loads the state afresh. The
first to do so finds no fitting index in the snapshot: it builds one and writes a snapshot before
it lets the lease go. The others then only load that, so all end with the very same model.
"""

import logging
import threading
import time
from concurrent.futures import Future, wait

from knnstream.engine.fingerprint import fingerprint
from knnstream.errors import KnnstreamError
from knnstream.model.contents import Progress
from knnstream.state.replica import Replica
from knnstream_daemon.stores.interface import Manifest
from knnstream_daemon.stores.store import Store
from knnstream_daemon.threads import in_background

log = logging.getLogger("knnstream")

LEASE_POLL_SECONDS = 0.2
LOG_SECONDS = 10.0
RETRY_SECONDS = 30.0
MANIFEST_SECONDS = 2.0


class _Cancelled(Exception):
    pass


def load_rebuilt(store: Store, progress: Progress | None = None) -> Replica | None:
    """A replica with the index that the state's settings call for, built now if need be.

    None if another process holds the lease, or took it meanwhile: try again.
    """
    with store.lease() as token:
        if token is None:
            return None
        with store.renewing(token):
            replica = Replica(store)
            if not replica.needs_rebuild:
                return replica
            replica.model.rebuild(progress)
            replica.needs_rebuild = False
            replica.catch_up()
        if replica.needs_rebuild:  # The settings have changed again.
            return None
        erases = replica.last_erasure > 0
        upload = store.begin_save(replica.model, replica.checkpoint(), erases=erases, token=token)
        return replica if upload and upload() else None


def rebuild_now(store: Store, replica: Replica, progress: Progress | None = None) -> None:
    """For a command: return once the state, and this replica of it, have a fitting index."""
    while replica.needs_rebuild:
        if rebuilt := load_rebuilt(store, progress):
            replica.continue_from(rebuilt)
        else:
            time.sleep(LEASE_POLL_SECONDS)


def is_left_to_daemons(store: Store, replica: Replica) -> bool:
    """A command must not rebuild a state that daemons share: its version may not be theirs."""
    return bool(replica.marks) and store.serves_daemons


def keep_index_current(store: Store, replica: Replica) -> None:
    """For a command: build the index that it lacks, or load it once the daemons have built it."""
    if replica.needs_rebuild and (
        not is_left_to_daemons(store, replica) or has_own_index(store, replica)
    ):
        rebuild_now(store, replica)


def finish_fitting(store: Store, replica: Replica) -> None:
    """For a command: do the fitting that is due, unless daemons will."""
    while not is_left_to_daemons(store, replica) and replica.refit():
        pass


def may_write_snapshot(store: Store, replica: Replica, patience: float) -> bool:
    """Whether this replica's snapshot would undo no rebuild.

    A snapshot of another version is left to that version's replicas, until it is `patience`
    seconds old: they may be gone.
    """
    if replica.saved is None:  # The store has lost its snapshot, and any is better than none.
        return True
    if replica.needs_rebuild or (manifest := store.manifest()) is None:
        return False
    return _is_own(manifest, replica) or time.time() - manifest.written_at > patience


def has_own_index(store: Store, replica: Replica) -> bool:
    """Whether the store's snapshot holds the index that this version builds."""
    return _is_own(store.manifest(), replica)


def _is_own(manifest: Manifest | None, replica: Replica) -> bool:
    return manifest is not None and manifest.fingerprint == fingerprint(replica.model.settings)


class Rebuilder:
    """Gets a long-running replica a new index on a thread, whenever it needs one.

    `progress` is the share of the examples that this process has indexed.
    """

    def __init__(self, store: Store, replica: Replica) -> None:
        self.progress = 0.0
        self._store = store
        self._replica = replica
        self._job: Future[Replica] | None = None
        self._closed = threading.Event()
        self._saw_other_version = False
        self._not_before = self._next_look = self._next_log = self._worked = 0.0

    def poll(self) -> None:
        """Start the work if it is due, or switch to its result. Call it between batches."""
        now = time.monotonic()
        if self._job and self._job.done():
            job, self._job = self._job, None
            try:
                self._adopt(job.result())
            except KnnstreamError as error:
                self._not_before = now + RETRY_SECONDS
                log.warning("the index was not rebuilt: %s", error)
        elif self._job is None and self._replica.needs_rebuild:
            if now >= self._not_before:
                self._job = in_background(self._rebuilt)
        elif self._job is None and now >= self._next_look:
            self._next_look = now + MANIFEST_SECONDS
            self._check_stored_index()

    def ensure_index(self) -> None:
        """Wait for an index if the replica has none to go on with, as after an upgrade."""
        while not self._replica.model.has_engine:
            self._adopt(self._rebuilt())

    def close(self) -> None:
        """Give up the work and the lease, so that another replica takes over at once."""
        self._closed.set()
        if self._job:
            wait([self._job])

    def _rebuilt(self) -> Replica:
        log.info("the index must be rebuilt, here or by another replica")
        try:
            while (rebuilt := load_rebuilt(self._store, self._note_progress)) is None:
                self._pause(LEASE_POLL_SECONDS)
            return rebuilt
        finally:
            self.progress = 0.0

    def _adopt(self, rebuilt: Replica) -> None:
        self._replica.continue_from(rebuilt)
        self._saw_other_version = False
        log.info("switched to the rebuilt index")

    def _note_progress(self, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 0 or done == total or now >= self._next_log:
            self._next_log = now + LOG_SECONDS
            log.info("rebuilding the index", extra={"indexed": done, "examples": total})
        self.progress = done / total if total else 1.0
        # Both threads need the interpreter lock, so a replica that is tagging gets half the time.
        shares_time = done > 0 and self._replica.model.has_engine
        self._pause(time.thread_time() - self._worked if shares_time else 0)
        self._worked = time.thread_time()

    def _pause(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise _Cancelled

    def _check_stored_index(self) -> None:
        """Warn if another version has rebuilt the stored index; reload once ours is back."""
        if (manifest := self._store.manifest()) is None:
            return
        other_version = not _is_own(manifest, self._replica)
        if other_version and not self._saw_other_version:
            log.warning("another version of knnstream has rebuilt the state's index; going on")
        self._replica.needs_rebuild = self._saw_other_version and not other_version
        self._saw_other_version = other_version
