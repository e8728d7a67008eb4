"""Imports an uploaded file as `knnstream learn` does, and undoes an import."""

import asyncio
from collections import Counter
from typing import NamedTuple

from msgspec import Struct

from knnstream.batches import full_batches
from knnstream.errors import InputError
from knnstream.events import NOBODY, Teaching
from knnstream.messages.files import FileOptions
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.pipeline import Request
from knnstream.pipeline.importing import Change, ImportPlan
from knnstream.pipeline.labels_by_id import recall_for_import
from knnstream.review.imports import undoing
from knnstream.state.steps import Steps
from knnstream_daemon.web.services.jobs import Job, Jobs
from knnstream_daemon.web.services.repeats import Retries
from knnstream_daemon.web.services.shared_model import SharedModel
from knnstream_daemon.web.services.uploads import MAX_LISTED, BadRows, Upload, Uploads, reading

_ROWS_A_STEP = 200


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


class _Choices(NamedTuple):
    dry_run: bool
    skip_bad_rows: bool
    replace: bool


class Imports:
    def __init__(self, model: SharedModel, jobs: Jobs, uploads: Uploads, retries: Retries) -> None:
        self._retries = retries
        self._model = model
        self._jobs = jobs
        self._uploads = uploads
        # A retry must be compared with what the first attempt has taught.
        self._one_at_a_time = asyncio.Lock()

    def start(
        self,
        upload: Upload,
        options: FileOptions,
        *,
        dry_run: bool = False,
        skip_bad_rows: bool = False,
        replace: bool = False,
        key: Request | None = None,
    ) -> Job:
        """Every row is checked first. With a bad one nothing is learned, unless it is skipped."""
        choices = _Choices(dry_run, skip_bad_rows, replace)

        async def work(job: Job) -> ImportReport:
            with self._uploads.using(upload):
                async with (
                    self._one_at_a_time,
                    self._retries.once(None if dry_run else key) as is_new,
                ):
                    if not is_new:
                        return ImportReport(None, True, notes=["it has been imported already"])
                    report = await self._import(job, upload, options, choices)
            if report.learned:
                self._uploads.drop(upload)
            return report

        return self._jobs.start("import", work)

    def undo(self, id: str) -> Job:
        return self._jobs.start(
            "undo",
            lambda job: self._model.write_steps(lambda it: undoing(it, id, NOBODY), job.advance),
        )

    async def _import(
        self, job: Job, upload: Upload, options: FileOptions, choices: _Choices
    ) -> ImportReport:
        model, bad = self._model, BadRows(upload)
        job.advance(0, 100)
        categories = await model.write(lambda pipeline: set(pipeline.model.taxonomy.members))
        steps = reading(options, categories, bad)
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
            look_alikes=(await asyncio.to_thread(plan.look_alikes, categories))[:MAX_LISTED],
            notes=notes,
        )
        if choices.dry_run:
            return report
        if bad.count and not choices.skip_bad_rows:
            job.result = report
            raise InputError(
                f"nothing was learned, as {bad.count} of the rows cannot be used: "
                "mend the file, or set skip_bad_rows"
            )
        if not counts:
            raise InputError(
                "no row has a label" if plan.unlabelled else "there are no rows", "no_rows"
            )
        id = await model.write_steps(
            lambda pipeline: pipeline.importing(events, upload.name, plan.content, plan.unchanged),
            job.stage(30, 100),
        )
        report.id, report.learned = id or None, True
        return report

    def _planning(
        self, plan: ImportPlan, messages: list[Message], model: Model
    ) -> Steps[tuple[list[Teaching], Counter[Change]]]:
        recent = self._model.store.recent
        for batch in full_batches(recall_for_import(messages, recent), _ROWS_A_STEP):
            plan.extend(batch)
            yield 0, 1
        return (yield from plan.comparing(model, recent))
