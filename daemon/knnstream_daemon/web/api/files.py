"""Import a file, undo an import, export the examples, and follow those jobs."""

from typing import Any, Literal

from litestar import get, post
from litestar.di import NamedDependency, Provide
from litestar.params import FromPath, FromQuery, JSONBody
from litestar.response import File

from knnstream.messages.files import FileOptions, Format
from knnstream.pipeline import Request
from knnstream.review.history import ImportSummary, listing_imports
from knnstream_daemon.web.api.shapes import (
    FILE,
    PROBLEMS,
    Body,
    ById,
    Injected,
    KeyHeader,
    Wait,
    takes,
)
from knnstream_daemon.web.limits import MAX_UPLOAD_BYTES
from knnstream_daemon.web.problems import NotFound, Refusal
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.services.files import ImportChoices, Upload
from knnstream_daemon.web.services.jobs import Job
from knnstream_daemon.web.sessions import AnyRequest, origin_of

Many = FromQuery[list[str] | None]  # a parameter that may be repeated


async def _file_options(
    services: Injected,
    text_field: Many = None,
    label_field: Many = None,
    title_field: Many = None,
    id_field: Many = None,
    id_prefix: FromQuery[str] = "",
    label_delimiter: Many = None,
    null_value: Many = None,
    keep_label: Many = None,
    sheet: Many = None,
    columns: FromQuery[str] = "",
    quotes: FromQuery[bool | None] = None,
    encoding: FromQuery[str] = "utf-8",
    format: FromQuery[Format | None] = None,
) -> FileOptions:
    return services.uploads.options(
        format=format,
        encoding=encoding,
        sheets=tuple(sheet or ()),
        columns=tuple(name.strip() for name in columns.split(",")) if columns else (),
        quotes=quotes,
        text_fields=tuple(text_field or ()),
        title_fields=tuple(title_field or ()),
        id_fields=tuple(id_field or ()),
        id_prefix=id_prefix,
        label_fields=tuple(label_field or ()),
        label_delimiters=tuple(label_delimiter or ()),
        null_values=tuple(null_value or ()),
        kept_labels=tuple(keep_label or ()),
    )


# For the decorator of a handler that takes a file, and its `options` as a parameter.
TAKES_A_FILE: dict[str, Any] = {
    "status_code": 202,
    "responses": PROBLEMS,
    "operation_class": takes(FILE),
    "request_max_body_size": MAX_UPLOAD_BYTES,
    "dependencies": {"options": Provide(_file_options)},
}


async def save_upload(services: Services, request: AnyRequest, name: str) -> Upload:
    if request.content_type[0].startswith("multipart/"):
        raise Refusal(400, "bad_request", "send the file itself as the body, not a form")
    services.jobs.check_room()
    upload = await services.uploads.save(name, request.stream())
    upload.is_for_one_use = True
    return upload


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
    named = Request.named(key, upload.digest) if key else None
    choices = ImportChoices(origin_of(request), skip_bad_rows, replace, dry_run, named)
    return await services.jobs.wait(services.imports.start(upload, options, choices), wait)


@get("/imports", responses=PROBLEMS)
async def latest_imports(services: Injected) -> list[ImportSummary]:
    """The imports that can be undone, the latest first."""
    return await services.model.read_steps(listing_imports)


@post("/imports/undo", status_code=202, responses=PROBLEMS)
async def undo_import(
    services: Injected, request: AnyRequest, data: JSONBody[ById], wait: Wait = 0
) -> Job:
    """Remove what an import added, and restore what it changed."""
    if all(each.id != data.id for each in await services.model.read(lambda it: it.changes.imports)):
        raise NotFound(f"there is no import {data.id!r} to undo", "no_import")
    return await services.jobs.wait(services.imports.undo(data.id, origin_of(request)), wait)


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
