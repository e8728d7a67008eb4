"""Long jobs: their progress and their outcome. Exports and undoing an import start here."""

from collections.abc import Mapping

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import File, Redirect

from knnstream.errors import InputError
from knnstream.review.imports import list_imports
from knnstream_daemon.web.console.rendering import url
from knnstream_daemon.web.console.visit import Visit
from knnstream_daemon.web.services.jobs import Job

_QUICK_SECONDS = 0.2  # A job that ends within this shows no progress.


async def follow(visit: Visit, job: Job, fields: Mapping[str, list[str]] = {}) -> Redirect:
    """`fields` are those that started it, with which its page can start it again."""
    await visit.services.jobs.wait(job, _QUICK_SECONDS)
    return visit.go(url("/job", **{**fields, "job": job.id}))


@get("/job")
async def job_page(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    job, _ = visit.services.jobs.get(visit.fields["job"]), visit.say
    choices = {name: visit.fields.all(name) for name, _value in visit.fields.pairs if name != "job"}
    if job.state != "done" and job.result is None:
        return visit.page("job.html", job=job, choices=choices)
    match job.kind:
        case "import":
            return visit.page("imported.html", report=job.result, choices=choices)
        case "review":
            return visit.page("queued.html", report=job.result)
        case "export":
            return visit.page("exported.html", job=job)
        case "undo":
            return visit.go("/imports", _("The import is undone."))
    return visit.go("/suspects")


@get("/imports")
async def imports(visit: NamedDependency[Visit]) -> Response[str]:
    return visit.page("imports.html", imports=await visit.services.model.read(list_imports))


@post("/imports/undo")
async def undo_import(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    id = visit.fields["id"]
    for summary in await visit.services.model.read(list_imports):
        if summary.id == id:
            if visit.confirms(summary.to_remove, summary.to_restore):
                return await follow(visit, visit.services.imports.undo(id))
            fields = {"id": id}
            return visit.page("confirm_undo.html", summary=summary, fields=fields, back="/imports")
    raise InputError(f"there is no import {id!r} to undo", "no_import")


@post("/export")
async def export(visit: NamedDependency[Visit]) -> Redirect:
    job = visit.services.exports.start(visit.fields["format"], visit.fields["label"] or None)
    return await follow(visit, job)


@get("/export")
async def download(visit: NamedDependency[Visit]) -> File:
    path = await visit.services.exports.file(visit.fields["job"])
    return File(path, filename=f"examples{path.suffix}", media_type="application/octet-stream")
