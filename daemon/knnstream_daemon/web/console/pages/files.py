"""Upload a file, choose its columns beside a preview, and follow its import, or an export."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from litestar import Response, get, post
from litestar.datastructures import UploadFile
from litestar.di import NamedDependency
from litestar.response import File, Redirect

from knnstream.errors import InputError
from knnstream.messages.files import FileOptions, Format
from knnstream.messages.files.mapping import FieldMapping
from knnstream.messages.files.preview import Preview, preview
from knnstream.results import UndoSummary
from knnstream.review.history import listing_imports
from knnstream_daemon.web.console.rendering import url
from knnstream_daemon.web.console.visit import Visit
from knnstream_daemon.web.limits import MAX_UPLOAD_BYTES
from knnstream_daemon.web.services.files import ImportChoices, Upload
from knnstream_daemon.web.services.jobs import Job

_CHUNK_BYTES = 1 << 20
_QUICK_SECONDS = 0.2  # A job that ends within this shows no progress.
_TABLES = {"csv": Format.CSV, "tsv": Format.TSV, "text": Format.TEXT}


@post("/upload", request_max_body_size=MAX_UPLOAD_BYTES + _CHUNK_BYTES)
async def upload_file(visit: NamedDependency[Visit]) -> Redirect:
    file = (await visit.request.form()).get("file")
    if not isinstance(file, UploadFile):
        raise InputError("no file was sent", "no_upload")
    upload = await visit.services.uploads.save(file.filename, _chunks(file))
    return visit.go(url("/upload", id=upload.id, purpose=visit.fields["purpose"]))


@get("/upload")
async def preview_file(visit: NamedDependency[Visit]) -> Response[str]:
    upload, found = await _preview(visit)
    return visit.page(
        "preview.html",
        upload=upload,
        preview=found,
        mapping=None if found.problem else FieldMapping(found.columns, found.options),
        fields=visit.fields,
        is_for_review=found.options.ignore_labels,
    )


@post("/upload/start")
async def read_file(visit: NamedDependency[Visit]) -> Redirect:
    services, fields = visit.services, visit.fields
    upload, found = await _preview(visit)
    if found.options.ignore_labels:
        return await follow(visit, services.review.add_file(upload, found.options))
    choices = ImportChoices(visit.origin, bool(fields["skip"]), bool(fields["replace"]))
    job = services.imports.start(upload, found.options, choices)
    return await follow(visit, job, {name: fields.all(name) for name, _ in fields.pairs})


async def _chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(_CHUNK_BYTES):
        yield chunk


async def _preview(visit: Visit) -> tuple[Upload, Preview]:
    uploads = visit.services.uploads
    upload, has_header = uploads.get(visit.fields["id"]), not visit.fields["no_header"]
    with uploads.using(upload):
        return upload, await asyncio.to_thread(preview, upload.path, _options(visit), has_header)


def _options(visit: Visit) -> FileOptions:
    fields = visit.fields
    return visit.services.uploads.options(
        text_fields=tuple(fields.all("text")),
        title_fields=tuple(fields.all("title")),
        id_fields=tuple(fields.all("id_column")),
        label_fields=tuple(fields.all("level")),
        id_prefix=fields["id_prefix"],
        ignore_ids=bool(fields["no_ids"]),
        encoding=fields["encoding"] or "utf-8",
        format=_TABLES.get(fields["format"]),
        quotes={"yes": True, "no": False}.get(fields["quotes"]),
        sheets=tuple(fields.all("sheet")),
        # An empty delimiter says that a cell is one label, whatever it holds.
        label_delimiters=("",) if fields["one_label"] else tuple(fields.all("delimiter")),
        null_values=_listed(fields["null_values"]),
        kept_labels=_listed(fields["kept_labels"]),
        ignore_labels=fields["purpose"] == "review",
    )


def _listed(typed: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, typed.replace("，", ",").split(","))))


async def follow(visit: Visit, job: Job, fields: Mapping[str, list[str]] = {}) -> Redirect:
    """`fields` are those that started it, with which its page can start it again."""
    await visit.services.jobs.wait(job, _QUICK_SECONDS)
    return visit.go(url("/job", **{**fields, "job": job.id}))


@get("/job")
async def job_page(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    job = visit.services.jobs.get(visit.fields["job"])
    choices = {name: visit.fields.all(name) for name, _value in visit.fields.pairs if name != "job"}
    if job.state != "done" and job.result is None:
        return visit.page("job.html", job=job, choices=choices)
    match job.kind:
        case "import":
            return visit.page("imported.html", report=job.result, choices=choices)
        case "review":
            has_examples = await visit.services.model.read(lambda model: bool(model.examples))
            return visit.page("queued.html", report=job.result, has_examples=has_examples)
        case "export":
            return visit.page("exported.html", job=job)
        case "undo":
            return visit.go("/history", undo_notice(visit, job.result))
    return visit.go("/suspects")


@get("/imports")
async def imports(visit: NamedDependency[Visit]) -> Response[str]:
    imports = await visit.services.model.read_steps(listing_imports)
    return visit.page("imports.html", imports=imports)


def undo_notice(visit: Visit, summary: UndoSummary) -> str:
    done = visit.say("Undone for {count:example|examples}.", count=summary.examples)
    left = visit.say("Changed since, and so left alone: {count}.", count=summary.changed_since)
    return f"{done} {left}" if summary.changed_since else done


@post("/export")
async def export(visit: NamedDependency[Visit]) -> Redirect:
    job = visit.services.exports.start(visit.fields["format"], visit.fields["label"] or None)
    return await follow(visit, job)


@get("/export")
async def download(visit: NamedDependency[Visit]) -> File:
    path = await visit.services.exports.file(visit.fields["job"])
    return File(path, filename=f"examples{path.suffix}", media_type="application/octet-stream")
