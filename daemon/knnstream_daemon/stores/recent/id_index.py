"""A process's own copy of the id log, searchable by hash."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knnstream_daemon.stores.recent.tables import RECORD_BYTES

RUN_RECORDS = 32_768  # sorting this many takes a few ms
# An id that every message shares would otherwise cost a label as much as the whole log.
MAX_MATCHES_A_RUN = 50

_RECORD = np.dtype([("hash", "<u8"), ("rest", f"V{RECORD_BYTES - 8}")])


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
        """Those of the `last` so many records that begin with any of these hashes, in order."""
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
