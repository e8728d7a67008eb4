"""Tag batches with a model that does not change, on as many cores as the input is worth."""

from __future__ import annotations

import io
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from knnstream.events import Document, Learn
from knnstream.messages.files.message_reader import WholeBatch
from knnstream.results import Result
from knnstream_daemon.cli.commands.tag.workers import Workers, count_cores

if TYPE_CHECKING:
    from knnstream.model.model import Model

# Below this size, a file is tagged before more processes would have paid for their start.
PARALLEL_BYTES = 1_000_000

_SHOWN_CHARS = 200  # Of a neighbour's text.

_encode_json = msgspec.json.Encoder().encode
_decode_documents = msgspec.msgpack.Decoder(list[Document]).decode


class Tagger:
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


def _from_snapshot(snapshot: bytes, explain: bool, show_texts: bool) -> Tagger:
    from knnstream.state.snapshot import read_snapshot

    model, _ = read_snapshot(io.BytesIO(snapshot))
    return Tagger(model, explain, show_texts)
