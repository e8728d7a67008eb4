"""Run one function on batches in several processes, and get the answers in order."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Self, TypeVar

from knnstream.errors import KnnstreamError
from knnstream_daemon.operations.pacing import YOUNG_OBJECTS

Kept = TypeVar("Kept")
Work = Callable[[bytes], bytes]

# Forked workers share the model's memory and start at once. Only on Linux is forking safe.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
# What may be under way at a time, which bounds memory.
_BATCHES_PER_WORKER = 4
_MAX_BYTES = 200_000_000

_work: Work  # in a worker


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Enter it before this process starts any thread, since a fork copies only the calling one."""

    def __init__(self, work: Work, count: int) -> None:
        self._window = count * _BATCHES_PER_WORKER
        context = multiprocessing.get_context(START_METHOD)
        self._pool = ProcessPoolExecutor(count, context, _start_worker, (work,))

    def __enter__(self) -> Self:
        gc.freeze()  # Or each worker's collector would touch, and so copy, the shared pages.
        self._thresholds = gc.get_threshold()
        gc.set_threshold(YOUNG_OBJECTS)  # Or it would walk the batches under way again and again.
        # Ctrl-C reaches the workers too. They inherit the block, and leave it to this process.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._pool.submit(int)  # The pool forks at its first task.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        gc.set_threshold(*self._thresholds)
        gc.unfreeze()

    def map(self, batches: Iterable[tuple[Kept, bytes]]) -> Iterator[tuple[Kept, bytes]]:
        """Replace the bytes of each pair with their answer. The other part stays here."""
        under_way: deque[tuple[Kept, Future[bytes], int]] = deque()

        def finish(leaving: int) -> Iterator[tuple[Kept, bytes]]:
            while len(under_way) > leaving or sum(size for *_, size in under_way) > _MAX_BYTES:
                kept, answer, _ = under_way.popleft()
                yield kept, answer.result()

        try:
            try:
                for kept, task in batches:
                    under_way.append((kept, self._pool.submit(_run, task), len(task)))
                    yield from finish(self._window)
            except KnnstreamError:  # As in one process, what was read before it is answered.
                yield from finish(0)
                raise
            yield from finish(0)
        except BrokenProcessPool:
            raise KnnstreamError(
                "a worker was killed, perhaps for lack of memory: pass a smaller --jobs"
            ) from None


def _start_worker(work: Work) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A broken pool ends its workers with it.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot shut the pool down."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _run(task: bytes) -> bytes:
    return _work(task)
