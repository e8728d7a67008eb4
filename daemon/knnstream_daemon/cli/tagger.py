"""Tag batches with a model that does not change, on as many cores as the input is worth."""

from __future__ import annotations

import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from knnstream.errors import KnnstreamError
from knnstream.events import Document, Learn
from knnstream.messages.files.reader import WholeBatch
from knnstream.results import Result

if TYPE_CHECKING:
    from knnstream.model.model import Model

# Below this size, a file is tagged before more processes would have paid for their start.
PARALLEL_BYTES = 1_000_000

_SHOWN_CHARS = 200  # Of a neighbour's text.

_encode_json = msgspec.json.Encoder().encode
_decode_documents = msgspec.msgpack.Decoder(list[Document]).decode

Kept = TypeVar("Kept")
Work = Callable[[bytes], bytes]

# Forked workers share the model's memory and start at once. Only on Linux is forking safe.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
# What may be under way at a time, which bounds memory.
_BATCHES_PER_WORKER = 4
_MAX_BYTES = 200_000_000

_work: Work  # in a worker


class BatchTagger:
    """`explain` adds the neighbours to results, and `show_texts` their texts too."""

    def __init__(self, model: Model, explain: bool, show_texts: bool) -> None:
        self._model = model
        self._explain = explain
        self._show_texts = show_texts

    def tag(
        self, batches: Iterable[WholeBatch], total_bytes: int | None, jobs: int | None
    ) -> Generator[tuple[WholeBatch, list[bytes]]]:
        """Each batch with the JSON of a result for each of its messages."""
        jobs = jobs or count_cores()
        # An encoder has threads for all cores, and its runtime must not be forked.
        has_encoder = self._model.settings.encoder is not None
        if jobs == 1 or has_encoder or (total_bytes or 0) < PARALLEL_BYTES:
            for batch in batches:
                yield batch, self._results(_documents(batch))
            return
        # So that the kernels and the dictionary are loaded once, and shared.
        self._results([Document("", "预热 warm")])
        with Workers(self, jobs) as workers:
            tasks = ((batch, msgspec.msgpack.encode(_documents(batch))) for batch in batches)
            for batch, lines in workers.map(tasks):
                yield batch, lines.splitlines()

    def __call__(self, documents: bytes) -> bytes:
        """A worker's task. Bytes pass between processes much faster than pickled objects."""
        return b"\n".join(self._results(_decode_documents(documents)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is not forked gets this very model, as the state may have moved on."""
        from knnstream.state.snapshot import write_snapshot

        file = io.BytesIO()
        write_snapshot(self._model.saved(), file)
        return _from_snapshot, (file.getvalue(), self._explain, self._show_texts)

    def _results(self, documents: Sequence[Document]) -> list[bytes]:
        results = self._model.tag(documents, self._explain)
        if self._show_texts:
            add_neighbor_texts(results, self._model.examples)
        return list(map(_encode_json, results))


def add_neighbor_texts(results: Sequence[Result | None], examples: Mapping[str, Learn]) -> None:
    """Only --explain shows them: `messages.explain` must not pass other people's texts on."""
    for result in filter(None, results):
        for neighbor in result.neighbors or ():
            if example := examples.get(neighbor.id):
                text = f"{example.title}\n{example.text}".strip()
                neighbor.text = text[:_SHOWN_CHARS] + "…" * (len(text) > _SHOWN_CHARS)


def _documents(batch: WholeBatch) -> list[Document]:
    return [message.document for _, message in batch if message and message.document]


def _from_snapshot(snapshot: bytes, explain: bool, show_texts: bool) -> BatchTagger:
    from knnstream.state.snapshot import read_snapshot

    model, _ = read_snapshot(io.BytesIO(snapshot))
    return BatchTagger(model, explain, show_texts)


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
        # Ctrl-C reaches the workers too. They inherit the block, and leave it to this process.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._pool.submit(int)  # The pool forks at its first task.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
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
