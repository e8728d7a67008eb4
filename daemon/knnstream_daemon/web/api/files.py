"""Import a file, undo an import, export the examples, and follow those jobs."""

from typing import Literal

from litestar import get, post
from litestar.di import NamedDependency
from litestar.params import FromPath, FromQuery, JSONBody
from litestar.response import File

from knnstream.messages.files import FileOptions
from knnstream.pipeline import Request
from knnstream.review.imports import ImportSummary, list_imports
from knnstream_daemon.web.api.document import PROBLEMS
from knnstream_daemon.web.api.keys import KeyHeader
from knnstream_daemon.web.api.shapes import Body, ById, Injected, Wait
from knnstream_daemon.web.api.uploading import TAKES_A_FILE, save_upload
from knnstream_daemon.web.services.errors import NotFound
from knnstream_daemon.web.services.jobs import Job
from knnstream_daemon.web.sessions import AnyRequest


class Exporting(Body):
    format: Literal["csv", "xlsx", "parquet", "jsonl"] = "jsonl"
    label: str | None = None


@post("/imports", **TAKES_A_FILE)
async def import_file(
    services: Injected,
    request: AnyRequest,
    options: NamedDependency[FileOptions],
    name: FromQuery[str] = "upload",
    dry_run: FromQuery[bool] = False,
    skip_bad_rows: FromQuery[bool] = False,
    replace: FromQuery[bool] = False,
    wait: Wait = 0,
    key: KeyHeader = None,
) -> Job:
    """Learn the labelled rows of a file, as `knnstream learn` does. The result is a report."""
    upload = await save_upload(services, request, name)
    job = services.imports.start(
        upload,
        options,
        dry_run=dry_run,
        skip_bad_rows=skip_bad_rows,
        replace=replace,
        key=Request.named(key, upload.digest) if key else None,
    )
    return await services.jobs.wait(job, wait)


@get("/imports", responses=PROBLEMS)
async def latest_imports(services: Injected) -> list[ImportSummary]:
    """The imports that can be undone, the latest first."""
    return await services.model.read(list_imports)


@post("/imports/undo", status_code=202, responses=PROBLEMS)
async def undo_import(services: Injected, data: JSONBody[ById], wait: Wait = 0) -> Job:
    """Remove what an import added, and restore what it changed."""
    if all(each.id != data.id for each in await services.model.read(list_imports)):
        raise NotFound(f"there is no import {data.id!r} to undo")
    return await services.jobs.wait(services.imports.undo(data.id), wait)


@post("/exports", status_code=202, responses=PROBLEMS)
async def export_examples(services: Injected, data: JSONBody[Exporting], wait: Wait = 0) -> Job:
    """Write all examples, or those at or below a label, to a file."""
    return await services.jobs.wait(services.exports.start(f".{data.format}", data.label), wait)


@get("/exports/{id:str}", responses=PROBLEMS, media_type="application/octet-stream")
async def download_export(services: Injected, id: FromPath[str]) -> File:
    """The file that the export job with this id wrote."""
    path = await services.exports.file(id)
    return File(path, filename=f"examples{path.suffix}", media_type="application/octet-stream")


@get("/jobs/{id:str}", responses=PROBLEMS)
async def show_job(services: Injected, id: FromPath[str], wait: Wait = 0) -> Job:
    """How far a job is, and in the end its result or its error."""
    return await services.jobs.wait(services.jobs.get(id), wait)


ROUTES = [import_file, latest_imports, undo_import, export_examples, download_export, show_job]
