"""Makes term vectors and a split's placings on a thread, in one replica for all."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from knnstream.events import Assign, TermVectors
from knnstream.state.replica import Replica
from knnstream_daemon.operations.pacing import REFIT_REST_SECONDS
from knnstream_daemon.stores.store import Store

log = logging.getLogger("knnstream")

_LEAST_REST_SECONDS, _QUIET_SECONDS = 1.0, 2.0
_REST_PER_WORK = 5  # A backlog fills the sample within seconds. Once or twice is enough for that.

Made = TermVectors | list[Assign]


class Renewer:
    """The snapshot lease decides which replica does the work. Call `poll` between batches."""

    def __init__(self, store: Store, replica: Replica) -> None:
        self._store, self._replica = store, replica
        self._thread = ThreadPoolExecutor(1, "term-vectors")
        self._job: Future[Made | None] | None = None
        self._placings = deque[Assign]()  # Each blocks all replicas, so they go one at a time.
        self._not_before = self._quiet_from = self._next_placing = 0.0
        self._offered = 0

    def poll(self) -> None:
        now, model = time.monotonic(), self._replica.model
        if model.traffic.offered != self._offered:
            self._offered, self._quiet_from = model.traffic.offered, now + _QUIET_SECONDS
        if self._placings:
            if now >= self._next_placing:
                self._replica.append([self._placings[0]])
                self._placings.popleft()
                self._next_placing = time.monotonic() + REFIT_REST_SECONDS
        elif self._job is None:
            if now >= self._not_before:
                work: Callable[[], Made] | None
                if model.needs_renewal(now >= self._quiet_from):
                    work = model.renewal()
                else:
                    work = next(model.assignings(), None)
                if work:
                    self._job = self._thread.submit(self._work, work)
        elif self._job.done():
            job, self._job = self._job, None
            if isinstance(made := job.result(), TermVectors):
                self._replica.renew(made)
                log.info("renewed the term vectors", extra={"messages": len(made.messages)})
            else:
                self._placings += made or ()

    def close(self) -> None:
        """Wait for the work under way, whose lease would prevent the last snapshot."""
        self._thread.shutdown()

    def _work(self, work: Callable[[], Made]) -> Made | None:
        started = time.monotonic()
        try:
            with self._store.lease() as token:
                return work() if token else None
        finally:
            rest = max(_REST_PER_WORK * (time.monotonic() - started), _LEAST_REST_SECONDS)
            self._not_before = time.monotonic() + rest
