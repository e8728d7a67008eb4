"""Imports an uploaded file as `knnstream learn` does, and undoes an import."""

import asyncio

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.messages.files import FileOptions
from knnstream.pipeline.importing import ImportPlan, teach
from knnstream.pipeline.labels_by_id import recall_for_import
from knnstream.review.imports import undoing
from knnstream_daemon.web.services.jobs import Job, Jobs
from knnstream_daemon.web.services.shared_model import SharedModel
from knnstream_daemon.web.services.uploads import MAX_LISTED, BadRows, Upload, Uploads, reading


class ImportReport(Struct):
    """What an import did, or would do. `id` is the one to undo, if anything was changed."""

    id: str | None
    learned: bool
    counts: dict[str, int]
    unlabelled: int
    repeated: int
    bad_rows: int
    problems: list[tuple[str, str]]  # The place and the problem of the first bad rows.
    look_alikes: list[list[str]]
    notes: list[str]


class Imports:
    def __init__(self, model: SharedModel, jobs: Jobs, uploads: Uploads) -> None:
        self._model = model
        self._jobs = jobs
        self._uploads = uploads

    def start(
        self,
        upload: Upload,
        options: FileOptions,
        *,
        dry_run: bool = False,
        skip_bad_rows: bool = False,
        replace: bool = False,
    ) -> Job:
        """Every row is checked first. With a bad one nothing is learned, unless it is skipped."""

        async def work(job: Job) -> ImportReport:
            model, bad, recent = self._model, BadRows(upload), self._model.store.recent
            categories = await model.read(lambda model: set(model.taxonomy.members))
            with self._uploads.using(upload):
                steps = reading(options, categories, bad)
                messages, notes = await model.other_steps(steps, job.stage(0, 20))
            messages = await model.write(lambda _: list(recall_for_import(messages, recent)))
            plan = await asyncio.to_thread(ImportPlan, messages, bad.refuse, replace_texts=replace)
            events, counts = await model.write(lambda replica: plan.changes(replica.model, recent))
            learned = not dry_run and (skip_bad_rows or not bad.count)
            if learned:
                if not counts:
                    raise InputError("there are no rows to learn")
                await model.write(lambda replica: teach(replica, events, lambda _: None))
                self._uploads.drop(upload)
            alike = plan.look_alikes(categories)[:MAX_LISTED]
            return ImportReport(
                *(None, learned, {str(k): n for k, n in counts.items()}, plan.unlabelled),
                *(plan.repeated, bad.count, bad.listed, alike, notes),
            )

        return self._jobs.start("import", work)

    def undo(self, id: str) -> Job:
        return self._jobs.start(
            "undo", lambda job: self._model.write_steps(lambda it: undoing(it, id), job.advance)
        )
