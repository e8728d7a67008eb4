"""Uploads, imports and exports. Their files wait in a private folder, and not for long."""

import asyncio
import hashlib
import re
import secrets
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from knnstream.batches import full_batches
from knnstream.errors import InputError, TryLater, reworded
from knnstream.events import FIRST, Learn, Origin, Teaching
from knnstream.messages.files import FileOptions, MessageReader
from knnstream.messages.files.reader import Taught
from knnstream.messages.files.writing import SUFFIXES, write_examples
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.pipeline import Request
from knnstream.pipeline.importing import Change, ImportPlan
from knnstream.pipeline.labels_by_id import recall_for_import
from knnstream.review.history import undoing_import
from knnstream.state.steps import Steps
from knnstream_daemon.config.schema import MessagesConfig
from knnstream_daemon.web.problems import Busy, NotFound
from knnstream_daemon.web.services.jobs import Job, Jobs
from knnstream_daemon.web.services.shared_model import SharedModel
from knnstream_daemon.web.services.teaching import Retries

MAX_UPLOADS = 10
UPLOAD_SECONDS = 900
MAX_EXPORTS = 4
EXPORT_SECONDS = 600
MAX_LISTED = 20  # Bad rows that are named.
_NAME_CHARS = 60  # Of four bytes each, they still fit a file system's 255.
_READ_A_STEP = 50
_PLANNED_A_STEP = 200
# The readers' errors name the options of the command line.
_SWITCHES = {
    "--no-quotes": "quotes=false",
    "--quotes": "quotes=true",
    "`learn --replace`": "replace=true",
}
_OPTION = re.compile(
    r"--((?:text|label|title|id)-field|id-prefix|label-delimiter|null-value|keep-label"
    r"|sheet|columns|encoding|format)\b"
)


@dataclass
class Upload:
    id: str
    name: str
    path: Path
    used_at: float = field(default_factory=time.monotonic)
    digest: bytes = b""
    users: int = 0
    is_for_one_use: bool = False  # Nobody will ask for it again, with other options.

    def reworded(self, text: str) -> str:
        """An error that names the file, and the options, as its sender knows them."""
        new = text.replace(str(self.path), self.name)
        for flag, parameter in _SWITCHES.items():
            new = new.replace(flag, parameter)
        return reworded(text, _OPTION.sub(lambda found: found[1].replace("-", "_"), new))


@dataclass
class UploadProblems:
    """How many rows could not be used, and where and why for the first of them."""

    upload: Upload
    count: int = 0
    listed: list[tuple[str, str]] = field(default_factory=list)

    def add(self, where: str, problem: str) -> None:
        self.count += 1
        if self.count <= MAX_LISTED:
            self.listed.append((self.upload.reworded(where), self.upload.reworded(problem)))

    def refuse(self, message: Message, problem: str) -> None:
        self.add(f"{message.partition}:{message.offset}", problem)


class Uploads:
    def __init__(self, folder: Path, model: SharedModel, config: MessagesConfig) -> None:
        self._folder = folder
        self._model = model
        self._config = config
        self._uploads: dict[str, Upload] = {}

    async def save(self, name: str, chunks: AsyncIterable[bytes]) -> Upload:
        """The oldest upload that is not in use makes room, if there is none."""
        if len(self._uploads) >= MAX_UPLOADS:
            if not (idle := [each for each in self._uploads.values() if not each.users]):
                raise Busy(f"{MAX_UPLOADS} uploads are in use already: wait for one to end")
            self.drop(min(idle, key=lambda each: each.used_at))
        id, name = secrets.token_hex(8), _file_name(name)
        upload = self._uploads[id] = Upload(id, name, self._folder / id / name)
        digest = hashlib.sha256()
        try:
            upload.path.parent.mkdir()
            with self.using(upload), upload.path.open("wb") as file:
                async for chunk in chunks:
                    file.write(chunk)
                    digest.update(chunk)
        except BaseException:
            self.drop(upload)
            raise
        upload.digest = digest.digest()
        return upload

    def get(self, id: str) -> Upload:
        if id not in self._uploads:
            raise NotFound("the uploaded file is no longer kept: send it again", "no_upload")
        self._uploads[id].used_at = time.monotonic()
        return self._uploads[id]

    def options(self, **chosen: Any) -> FileOptions:
        """The options for reading a file: these, with what the config and the model say."""
        return replace(
            FileOptions(names=self._config.fields).for_model(self._model.settings), **chosen
        )

    @contextmanager
    def using(self, upload: Upload) -> Iterator[None]:
        """Keep the file for this long."""
        upload.users += 1
        try:
            yield
        except InputError as error:
            raise InputError(upload.reworded(error.detail)) from None
        finally:
            upload.users -= 1
            upload.used_at = time.monotonic()
            if upload.is_for_one_use:
                self.drop(upload)

    def drop(self, upload: Upload) -> None:
        if not upload.users and upload.id in self._uploads:
            del self._uploads[upload.id]
            shutil.rmtree(upload.path.parent, ignore_errors=True)

    def drop_old(self) -> None:
        for upload in list(self._uploads.values()):
            if time.monotonic() - upload.used_at > UPLOAD_SECONDS:
                self.drop(upload)


def reading(
    options: FileOptions, taught: Taught, bad: UploadProblems
) -> Steps[tuple[list[Message], list[str]]]:
    """The messages of the upload that `bad` belongs to, and the notes on how it was read."""
    reader = MessageReader([bad.upload.path], bad.add, _READ_A_STEP)
    messages: list[Message] = []
    for batch in reader.batches(options, taught):
        for _, message in batch:
            message.record = None  # It would double the memory.
            messages.append(message)
        yield reader.files.bytes_read, reader.files.total_bytes or 0
    return messages, [bad.upload.reworded(note) for note in reader.files.notes]


def _file_name(name: str) -> str:
    """The last part of a name, without what a file system could take for more than a name.

    >>> _file_name("C:\\\\data\\\\工单.csv"), _file_name("../..")
    ('工单.csv', 'upload')
    """
    last = re.split(r"[/\\]", name)[-1]
    return "".join(filter(str.isprintable, last))[-_NAME_CHARS:].strip(". ") or "upload"


class ImportReport(Struct):
    """What an import did, or would do. `id` is the one to undo, if anything was changed."""

    id: str | None = None
    learned: bool = False
    counts: dict[str, int] = {}
    unlabelled: int = 0
    repeated: int = 0
    bad_rows: int = 0
    problems: list[tuple[str, str]] = []  # The place and the problem of the first bad rows.
    look_alikes: list[list[str]] = []
    notes: list[str] = []


class ImportChoices(NamedTuple):
    origin: Origin
    skip_bad_rows: bool
    replace: bool
    dry_run: bool = False
    key: Request | None = None  # By which a retry is known.


class Imports:
    """Imports an uploaded file as `knnstream learn` does, and undoes an import."""

    def __init__(self, model: SharedModel, jobs: Jobs, uploads: Uploads, retries: Retries) -> None:
        self._retries = retries
        self._model = model
        self._jobs = jobs
        self._uploads = uploads
        # A retry must be compared with what the first attempt has taught.
        self._one_at_a_time = asyncio.Lock()

    def start(self, upload: Upload, options: FileOptions, choices: ImportChoices) -> Job:
        """Every row is checked first. With a bad one nothing is learned, unless it is skipped."""
        key = None if choices.dry_run else choices.key

        async def work(job: Job) -> ImportReport:
            with self._uploads.using(upload):
                async with self._one_at_a_time, self._retries.once(key) as is_new:
                    if not is_new:
                        return ImportReport(None, True, notes=["it has been imported already"])
                    report = await self._import(job, upload, options, choices)
            if report.learned:
                self._uploads.drop(upload)
            return report

        return self._jobs.start("import", work)

    def undo(self, id: str, origin: Origin) -> Job:
        return self._jobs.start(
            "undo",
            lambda job: self._model.write_steps(
                lambda it: undoing_import(it, id, origin), job.advance
            ),
        )

    async def _import(
        self, job: Job, upload: Upload, options: FileOptions, choices: ImportChoices
    ) -> ImportReport:
        model, bad = self._model, UploadProblems(upload)
        job.advance(0, 100)
        taught = await model.write(lambda pipeline: pipeline.model.taught)
        steps = reading(options, taught, bad)
        messages, notes = await model.other_steps(steps, job.stage(0, 15))
        plan = ImportPlan((), bad.refuse, replace_texts=choices.replace)
        events, counts = await model.write_steps(
            lambda pipeline: self._planning(plan, messages, pipeline.model), job.stage(15, 30)
        )
        report = ImportReport(
            counts={str(change): count for change, count in counts.items()},
            unlabelled=plan.unlabelled,
            repeated=plan.repeated,
            bad_rows=bad.count,
            problems=bad.listed,
            look_alikes=(await asyncio.to_thread(plan.look_alikes, taught[FIRST]))[:MAX_LISTED],
            notes=notes,
        )
        if choices.dry_run:
            return report
        if bad.count and not choices.skip_bad_rows:
            job.result = report
            raise InputError(
                f"nothing was learned, as {bad.count} of the rows cannot be used: "
                "mend the file, or set skip_bad_rows",
                "bad_rows",
                count=bad.count,
            )
        if not counts:
            raise InputError(
                "no row has a label" if plan.unlabelled else "there are no rows", "no_rows"
            )
        id = await model.write_steps(
            lambda pipeline: pipeline.importing(
                events, upload.name, plan.content, plan.unchanged, origin=choices.origin
            ),
            job.stage(30, 100),
        )
        report.id, report.learned = id or None, True
        return report

    def _planning(
        self, plan: ImportPlan, messages: list[Message], model: Model
    ) -> Steps[tuple[list[Teaching], Counter[Change]]]:
        recent = self._model.store.recent
        for batch in full_batches(recall_for_import(messages, recent), _PLANNED_A_STEP):
            plan.extend(batch)
            yield 0, 1
        return (yield from plan.comparing(model, recent))


@dataclass
class _Export:
    path: Path
    examples: list[Learn]
    erasures: tuple[int, int]  # Those of the model when it was last found to have all these texts.
    written_at: float = field(default_factory=time.monotonic)

    def checking(self, model: Model) -> Steps[bool]:
        """False once one of its examples has been forgotten or deleted, even if its id is back."""
        for done, example in enumerate(self.examples):
            yield done, len(self.examples)
            stored = (each.examples.get(example.id) for each in model.by_question.values())
            if not any(each and each.document == example.document for each in stored):
                return False
        return True


class Exports:
    """Writes the examples to a file that `learn` reads back."""

    def __init__(self, folder: Path, model: SharedModel, jobs: Jobs) -> None:
        self._folder = folder
        self._model = model
        self._jobs = jobs
        self._exports: dict[str, _Export] = {}

    def start(self, suffix: str, label: str | None = None) -> Job:
        """Of all examples, or of those at or below `label`. The result is their number."""
        if suffix not in SUFFIXES:
            raise InputError(f"the format must be one of {', '.join(SUFFIXES)}", "bad_request")

        async def work(job: Job) -> int:
            erasures = self._model.erasures
            examples = await self._model.read(lambda model: _chosen(model, label))
            path, loop = self._folder / f"{job.id}{suffix}", asyncio.get_running_loop()

            def pace(done: int) -> None:
                if job.error:  # The server is stopping.
                    raise TryLater(job.error)
                job.advance(done, len(examples))
                asyncio.run_coroutine_threadsafe(self._model.give_way(), loop).result()

            await asyncio.to_thread(write_examples, path, examples, self._model.settings, pace)
            self._exports[job.id] = _Export(path, examples, erasures)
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
                if not await self._model.read_steps(export.checking):
                    self._drop(id)
                export.erasures = erasures

    def drop_old(self) -> None:
        for id, export in list(self._exports.items()):
            is_old = time.monotonic() - export.written_at > EXPORT_SECONDS
            if is_old or len(self._exports) > MAX_EXPORTS:
                self._drop(id)

    def _drop(self, id: str) -> None:
        if export := self._exports.pop(id, None):
            export.path.unlink(missing_ok=True)


def _chosen(model: Model, label: str | None) -> list[Learn]:
    if label is None:
        return model.labelled()
    stored = model.taxonomy.stored_spelling(label, model.settings.separator)
    labels = set(model.catalog.taught(stored))
    return [each for each in model.examples.values() if not labels.isdisjoint(each.labels)]
