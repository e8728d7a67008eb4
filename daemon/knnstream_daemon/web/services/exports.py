"""Writes the examples to a file that can be fetched for a while, and that `learn` reads back."""

import asyncio
import time
from dataclasses import dataclass, field
from pathlib import Path

from knnstream.errors import InputError, TryLater
from knnstream.events import Learn
from knnstream.messages.files.writing import SUFFIXES, write_examples
from knnstream.model.model import Model
from knnstream_daemon.web.services.errors import NotFound
from knnstream_daemon.web.services.jobs import Job, Jobs
from knnstream_daemon.web.services.shared_model import SharedModel

MAX_EXPORTS = 4
KEPT_SECONDS = 600


@dataclass
class _Export:
    path: Path
    texts: dict[str, int]  # By id, a hash of each.
    erasures: tuple[int, int]  # Those of the model when it was last found to have all these texts.
    written_at: float = field(default_factory=time.monotonic)

    def is_whole(self, model: Model) -> bool:
        """False once one of its examples has been forgotten or deleted, even if its id is back."""
        return all(_text_hash(model.examples.get(id)) == text for id, text in self.texts.items())


class Exports:
    def __init__(self, folder: Path, model: SharedModel, jobs: Jobs) -> None:
        self._folder = folder
        self._model = model
        self._jobs = jobs
        self._exports: dict[str, _Export] = {}

    def start(self, suffix: str, label: str | None = None) -> Job:
        """Of all examples, or of those at or below `label`. The result is their number."""
        if suffix not in SUFFIXES:
            raise InputError(f"the format must be one of {', '.join(SUFFIXES)}")

        async def work(job: Job) -> int:
            erasures = self._model.erasures
            examples = await self._model.read(lambda model: _chosen(model, label))
            path, loop = self._folder / f"{job.id}{suffix}", asyncio.get_running_loop()

            def pace(done: int) -> None:
                if job.error:  # The server is stopping.
                    raise TryLater(job.error)
                job.advance(done, len(examples))
                asyncio.run_coroutine_threadsafe(self._model.give_way(), loop).result()

            await asyncio.to_thread(write_examples, path, examples, self._model.separator, pace)
            texts = await asyncio.to_thread(lambda: {e.id: _text_hash(e) for e in examples})
            self._exports[job.id] = _Export(path, texts, erasures)
            await self.drop_erased()
            if job.id not in self._exports:
                raise TryLater("an example was forgotten while it was exported: export again")
            return len(examples)

        return self._jobs.start("export", work)

    async def file(self, id: str) -> Path:
        """The file of the job with this id."""
        await self._model.read(lambda _: None)  # Another replica may have just forgotten a text.
        await self.drop_erased()
        if id not in self._exports:
            raise NotFound(
                "this export is not ready, or is no longer kept: export again", "no_export"
            )
        return self._exports[id].path

    async def drop_erased(self) -> None:
        for id, export in list(self._exports.items()):
            if export.erasures != (erasures := self._model.erasures):
                if not await self._model.read(export.is_whole):
                    self._drop(id)
                export.erasures = erasures

    def drop_old(self) -> None:
        for id, export in list(self._exports.items()):
            is_old = time.monotonic() - export.written_at > KEPT_SECONDS
            if is_old or len(self._exports) > MAX_EXPORTS:
                self._drop(id)

    def _drop(self, id: str) -> None:
        if export := self._exports.pop(id, None):
            export.path.unlink(missing_ok=True)


def _text_hash(example: Learn | None) -> int:
    return hash((example.title, example.text)) if example else 0


def _chosen(model: Model, label: str | None) -> list[Learn]:
    if label is None:
        return list(model.examples.values())
    stored = model.taxonomy.stored_spelling(label, model.settings.separator)
    labels = set(model.catalog.taught(stored))
    return [each for each in model.examples.values() if not labels.isdisjoint(each.labels)]
