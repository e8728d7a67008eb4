"""A bounded sample of the unlabelled messages. It holds hashes, and no text.

It shows which terms are common in messages but not in examples, and which clauses are boilerplate.
"""

import zlib
from collections import Counter

import numpy as np
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from knnstream.engine.tuning import BOILERPLATE_SHARE, LEAST_REPEATS, SAMPLE_ONE_IN, SAMPLE_SIZE
from knnstream.events import Sample


class _Saved(Struct):
    offered: int = 0
    sketches: dict[str, Sample] = {}  # By id, oldest first.


class TrafficSample:
    """It keeps `counts`, the number of its messages in each bucket, up to date."""

    def __init__(self, counts: NDArray[np.int16], saved: bytes | None = None) -> None:
        self._saved = _Saved() if saved is None else msgpack.decode(saved, type=_Saved)
        self._counts = counts
        self._distinct: set[bytes] = set()
        self._clauses = Counter[int]()
        self._repeated: set[int] = set()
        for sketch in self._saved.sketches.values():
            self._count(sketch, 1)

    def __len__(self) -> int:
        return len(self._saved.sketches)

    def __contains__(self, id: str) -> bool:
        return id in self._saved.sketches

    def save(self) -> bytes:
        return msgpack.encode(self._saved)

    def wants(self, id: str, pending: int) -> bool:
        """Whether to sample a message, after `pending` others that are yet to be added."""
        has_room = self._saved.offered + pending < SAMPLE_SIZE
        return has_room or zlib.crc32(id.encode()) % SAMPLE_ONE_IN == 0

    def add(self, sketch: Sample) -> bool:
        """Return whether it was taken: a repeat of a sampled text says nothing new."""
        self._saved.offered += 1
        if not sketch.buckets or sketch.buckets in self._distinct:
            return False
        self.discard(sketch.id)
        if len(self) == SAMPLE_SIZE:
            self.discard(next(iter(self._saved.sketches)))
        self._saved.sketches[sketch.id] = sketch
        self._count(sketch, 1)
        return True

    def discard(self, id: str) -> None:
        if sketch := self._saved.sketches.pop(id, None):
            self._count(sketch, -1)

    def boilerplate(self) -> set[int]:
        least = BOILERPLATE_SHARE * len(self)
        return {clause for clause in self._repeated if self._clauses[clause] >= least}

    def is_in_most(self, clause: int) -> bool:
        return 2 * self._clauses[clause] > len(self)

    def _count(self, sketch: Sample, change: int) -> None:
        self._counts[np.frombuffer(sketch.buckets, "<u4")] += change
        self._distinct ^= {sketch.buckets}
        for clause in sketch.clauses:
            self._clauses[clause] += change
            if self._clauses[clause] >= LEAST_REPEATS:
                self._repeated.add(clause)
            else:
                self._repeated.discard(clause)
            if not self._clauses[clause]:
                del self._clauses[clause]
