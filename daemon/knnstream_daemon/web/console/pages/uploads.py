"""Upload a file, choose its columns beside a preview, and import it or queue it for review."""

import asyncio
from collections.abc import AsyncIterator

from litestar import Response, get, post
from litestar.datastructures import UploadFile
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.errors import InputError
from knnstream.messages.files import FileOptions, Format
from knnstream.messages.files.mapping import FieldMapping
from knnstream.messages.files.preview import Preview, preview
from knnstream_daemon.web.console.pages.jobs import follow
from knnstream_daemon.web.console.rendering import url
from knnstream_daemon.web.console.visit import Visit
from knnstream_daemon.web.limits import MAX_UPLOAD_BYTES
from knnstream_daemon.web.services.uploads import Upload

_CHUNK_BYTES = 1 << 20
_TABLES = {"csv": Format.CSV, "tsv": Format.TSV, "text": Format.TEXT}


@post("/upload", request_max_body_size=MAX_UPLOAD_BYTES + _CHUNK_BYTES)
async def upload_file(visit: NamedDependency[Visit]) -> Redirect:
    file = (await visit.request.form()).get("file")
    if not isinstance(file, UploadFile):
        raise InputError("no file was sent")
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
    skip, replace = bool(fields["skip"]), bool(fields["replace"])
    job = services.imports.start(upload, found.options, skip_bad_rows=skip, replace=replace)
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
