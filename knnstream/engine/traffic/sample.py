"""A bounded sample of the unlabelled messages, as hashes, and the term vectors made from it.

The latest few thousand are the *window*, which says what is typical and what is boilerplate. The
larger *pool* is what term vectors are learned from. Sampled messages take effect in steps, so that
a batch can be tagged in one piece.
"""

import zlib
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator
from itertools import compress

import numpy as np
from msgspec.structs import replace

from knnstream.engine import tuning
from knnstream.engine.calibration.novelty import TRAFFIC_BUCKETS
from knnstream.engine.compiling import Array
from knnstream.engine.scores.embedding import TermTable, add_messages, new_table
from knnstream.engine.traffic.hashing import TERM, unpacked
from knnstream.events import Placed, Sample, TermVectors, TrafficRecord

_STEP_SHARE = 16  # A step is one in so many of the messages so far, up to the next two.
_LONGEST_STEP, _SPARING_STEP = 256, 32
_EXAMPLES_A_MESSAGE = 16  # So many steady the audits as much as one sampled message does.


class Traffic:
    """`counts` has the window's terms, and `table` the vectors. Both follow from what is saved."""

    def __init__(self, saved: TrafficRecord) -> None:
        self._saved = saved
        self._window, self._pool = OrderedDict(saved.window), OrderedDict(saved.pool)
        self._distinct = set(self._pool.values())
        self.counts = np.zeros(TRAFFIC_BUCKETS, np.int16)
        self._clauses = Counter[int]()
        self._repeated: set[int] = set()
        self._count(self._window.values(), 1)
        self.revision = 0  # Counts the changes to the table.
        self._use(saved.vectors)

    def __len__(self) -> int:
        return len(self._window)

    def __contains__(self, id: str) -> bool:
        is_pending = any(each.id == id for each in self._saved.pending)
        return is_pending or id in self._pool or id in self._window or id in self._placed

    def saved(self) -> TrafficRecord:
        """A copy that later events leave alone."""
        saved, window, pool = self._saved, dict(self._window), dict(self._pool)
        vectors = replace(saved.vectors, messages=dict(self._placed))
        return replace(saved, pending=saved.pending[:], window=window, pool=pool, vectors=vectors)

    @property
    def pool(self) -> dict[str, bytes]:
        return dict(self._pool)

    @property
    def pool_size(self) -> int:
        return len(self._pool)

    @property
    def offered(self) -> int:
        return self._saved.offered

    @property
    def generation(self) -> int:
        """How often vectors have been made."""
        return self._saved.vectors.generation

    def until_step(self, examples: int) -> int:
        """How many more sampled messages it takes until they all take effect."""
        saved = self._saved
        longest = _LONGEST_STEP if saved.is_eager else _SPARING_STEP
        # A large model gains little from the first few, and each step costs it many audits.
        length = saved.offered // _STEP_SHARE + 1 if _can_help(examples) else longest
        return min(length, longest) - len(saved.pending)

    def wants(self, id: str) -> bool:
        return self._saved.is_eager or zlib.crc32(id.encode()) % tuning.SAMPLE_ONE_IN == 0

    def is_stale(self, examples: int, is_quiet: bool) -> bool:
        """Whether vectors should be made, for the first time or anew."""
        growth = tuning.QUIET_GROWTH if is_quiet else tuning.RENEWAL_GROWTH
        has_enough = len(self._pool) >= max(tuning.LEAST_POOL, examples / 2)
        is_due = self._saved.fresh > growth * min(len(self._placed) or len(self), tuning.POOL_SIZE)
        return has_enough and is_due and _can_help(examples)

    def add(self, sketch: Sample) -> None:
        self._saved.pending.append(sketch)

    def step(self, examples: int) -> float:
        """Let the added messages take effect. Return the share of the window that has changed."""
        saved = self._saved
        taken = [each for each in self._without_floods(saved.pending) if self._take(each)]
        saved.offered, saved.pending = saved.offered + len(saved.pending), []
        saved.fresh, saved.filled = saved.fresh + len(taken), saved.filled + len(taken)
        self._watch_for_a_move(taken)
        self._slide_window(taken)
        while len(self._pool) > (tuning.POOL_SIZE if _can_help(examples) else tuning.WINDOW_SIZE):
            self._distinct.discard(self._pool.popitem(last=False)[1])
        if self._placed and not _can_help(examples):
            self._use(TermVectors(self.generation + 1))
        # A flood of one text is sampled sparingly, and leaves the room to what comes after it.
        is_hungry = bool(taken) and saved.filled < tuning.POOL_SIZE and _can_help(examples)
        saved.is_eager = is_hungry or saved.offered < tuning.WINDOW_SIZE
        # Each turnover of the window renews the audits once. Messages count for more while they
        # and the examples are few.
        turnover = tuning.AUDITS_EACH * min(saved.offered, tuning.WINDOW_SIZE)
        return len(taken) / min(saved.offered + examples / _EXAMPLES_A_MESSAGE, turnover)

    def renew(self, vectors: TermVectors) -> None:
        self._saved.fresh = 0
        self._use(vectors)

    def discard(self, id: str) -> None:
        saved = self._saved
        saved.pending = [Sample("", b"") if each.id == id else each for each in saved.pending]
        self._distinct.discard(self._pool.pop(id, b""))
        if sketch := self._window.pop(id, None):
            self._count([sketch], -1)
        if placed := self._placed.pop(id, None):
            _add_to_table(self.table, [placed], -1)
            self.revision += 1

    def boilerplate(self) -> set[int]:
        least = tuning.BOILERPLATE_SHARE * len(self)
        return {clause for clause in self._repeated if self._clauses[clause] >= least}

    def is_in_most(self, clause: int) -> bool:
        return 2 * self._clauses[clause] > len(self)

    def _without_floods(self, sketches: Collection[Sample]) -> Iterator[Sample]:
        """Leave out the copies of a common template, in which only a name or a number differs."""
        least = max(tuning.FLOOD_SHARE * len(self), tuning.FLOOD_FROM)
        keys, bounds = unpacked([each.terms for each in sketches])
        common = np.append(0, np.cumsum(self.counts[keys % TRAFFIC_BUCKETS] >= least))
        shared, sizes = np.diff(common[bounds]), np.diff(bounds)
        return compress(sketches, sizes - shared >= np.minimum(shared, tuning.FILLED_IN_TERMS))

    def _take(self, sketch: Sample) -> bool:
        """Put a message into the pool, unless it repeats one there."""
        terms = sketch.terms[: tuning.GRAPH_TERMS * TERM.itemsize]
        if not terms or terms in self._distinct:
            return False
        self._distinct.discard(self._pool.pop(sketch.id, b""))
        self._distinct.add(terms)
        self._pool[sketch.id] = terms
        return True

    def _watch_for_a_move(self, taken: Collection[Sample]) -> None:
        """Sample eagerly again once messages have many more new terms than is usual."""
        if 2 * len(taken) < _SPARING_STEP:
            return
        saved, familiar = self._saved, float(np.mean(self.counts[_buckets(taken)] > 0))
        if familiar < saved.familiar - tuning.MOVED_BY and saved.filled >= tuning.POOL_SIZE:
            saved.filled = int((1 - tuning.RENEWAL_GROWTH) * tuning.POOL_SIZE)
        saved.familiar += (familiar - saved.familiar) / (16 if saved.familiar else 1)

    def _slide_window(self, taken: Collection[Sample]) -> None:
        window, newest = self._window, {each.id: each for each in taken}
        gone = [window.pop(id) for id in newest if id in window]
        window.update(newest)
        gone += [window.popitem(last=False)[1] for _ in range(len(window) - tuning.WINDOW_SIZE)]
        self._count(newest.values(), 1)
        self._count(gone, -1)

    def _count(self, sketches: Collection[Sample], sign: int) -> None:
        np.add.at(self.counts, _buckets(sketches), np.int16(sign))
        for clause in (clause for each in sketches for clause in each.clauses):
            self._clauses[clause] += sign
            if self._clauses[clause] >= tuning.LEAST_REPEATS:
                self._repeated.add(clause)
            elif sign < 0:
                self._repeated.discard(clause)
                if not self._clauses[clause]:
                    del self._clauses[clause]

    def _use(self, vectors: TermVectors) -> None:
        self._saved.vectors = replace(vectors, messages={})
        self._placed, self.table = dict(vectors.messages), table_of(vectors)
        self.revision += 1


def table_of(vectors: TermVectors) -> TermTable:
    table = new_table(vectors.terms)
    if vectors.messages:
        _add_to_table(table, vectors.messages.values(), 1)
    return table


def _add_to_table(table: TermTable, messages: Collection[Placed], sign: int) -> None:
    positions = np.frombuffer(bytearray().join(each.position for each in messages), np.int8)
    keys, bounds = unpacked([each.terms for each in messages])
    add_messages(table, keys, bounds, positions.reshape(len(messages), -1), sign)


def _can_help(examples: int) -> bool:
    """A model with more examples than the pool has messages knows their words already."""
    return examples <= tuning.POOL_SIZE


def _buckets(sketches: Collection[Sample]) -> Array:
    return unpacked([each.terms for each in sketches])[0] % TRAFFIC_BUCKETS
