"""Makes a state's term vectors on a thread, in one replica for all, while tagging goes on."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from knnstream.events import TermVectors
from knnstream.state.replica import Replica
from knnstream_daemon.stores.store import Store

log = logging.getLogger("knnstream")

_LEAST_REST_SECONDS, _QUIET_SECONDS = 1.0, 2.0
_REST_PER_WORK = 5  # A backlog fills the sample within seconds. Once or twice is enough for that.


class Renewer:
    """The snapshot lease decides which replica does the work. Call `poll` between batches."""

    def __init__(self, store: Store, replica: Replica) -> None:
        self._store, self._replica = store, replica
        self._thread = ThreadPoolExecutor(1, "term-vectors")
        self._job: Future[TermVectors | None] | None = None
        self._not_before = self._quiet_from = 0.0
        self._offered = 0

    def poll(self) -> None:
        now, model = time.monotonic(), self._replica.model
        if model.traffic.offered != self._offered:
            self._offered, self._quiet_from = model.traffic.offered, now + _QUIET_SECONDS
        if self._job is None:
            if now >= self._not_before and model.needs_renewal(now >= self._quiet_from):
                self._job = self._thread.submit(self._work, model.renewal())
        elif self._job.done():
            job, self._job = self._job, None
            if vectors := job.result():
                self._replica.renew(vectors)
                log.info("renewed the term vectors", extra={"messages": len(vectors.messages)})

    def _work(self, work: Callable[[], TermVectors]) -> TermVectors | None:
        started = time.monotonic()
        try:
            with self._store.lease() as token:
                return work() if token else None
        finally:
            rest = max(_REST_PER_WORK * (time.monotonic() - started), _LEAST_REST_SECONDS)
            self._not_before = time.monotonic() + rest
