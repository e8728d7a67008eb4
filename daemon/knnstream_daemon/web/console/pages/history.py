"""The history of changes, and their undo: from there, from the imports or from a notice."""

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect
from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import Selection
from knnstream.messages.origins import now
from knnstream.review.history import history, labellers, select
from knnstream_daemon.web.console.pages.files import follow, undo_notice
from knnstream_daemon.web.console.visit import Paging, Visit

_ROWS, _LABELLERS = 50, 30
_FILTERS = "by", "source", "since"
_UNDO_SECONDS = 2  # Only the server that runs a job can show its progress, so it waits for most.


@get("/history")
async def history_page(visit: NamedDependency[Visit]) -> Response[str]:
    model, selection = visit.services.model, _selection(visit)
    asked = Paging.of(visit.fields["page"], _ROWS, 10**9)
    found = await model.read(lambda it: history(it, selection, "", asked.offset, _ROWS))
    paging = Paging.of(visit.fields["page"], _ROWS, found.total)
    if paging.number != asked.number:
        found = await model.read(lambda it: history(it, selection, "", paging.offset, _ROWS))
    return visit.page(
        "history.html",
        changes=found.changes,
        paging=paging,
        filters={name: visit.fields[name] for name in _FILTERS},
        since=selection.since,
        labellers=(await model.read_steps(labellers))[:_LABELLERS],
    )


@post("/undo")
async def undo_changes(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    """It first says what it will do, unless it comes from the notice of the change itself."""
    fields, selection = visit.fields, _selection(visit)
    # What comes after the question is no part of the answer.
    until = int(fields["until"][:15]) if fields["until"].isdecimal() else now()
    selection = selection if selection.changes else replace(selection, until=until)
    summary = await visit.teaching.preview_undo(selection, visit.person.is_admin)
    if fields["at_once"] and summary.changed_since and not summary.examples:
        raise InputError("its examples have been changed since", "changed_since")
    if not (fields["at_once"] or visit.confirms(summary)):
        again = {name: fields.all(name) for name in ("change", "by", "source", "back")}
        again |= {"since": [str(selection.since)] * bool(selection.since), "until": [str(until)]}
        imports = await visit.services.model.read(lambda model: model.changes.imports)
        imported = next((each.name for each in imports if selection.changes == (each.id,)), "")
        return visit.page(
            "confirm_undo.html", summary=summary, imported=imported, fields=again, back=visit.back
        )
    jobs = visit.services.jobs
    job = jobs.start("undo", lambda job: visit.teaching.undo(selection, job.advance))
    if (await jobs.wait(job, _UNDO_SECONDS)).state == "done":
        may_be_gone = "/category?", *["/example?"] * bool(job.result.to_remove)
        back = "/history" if visit.back.startswith(may_be_gone) else visit.back
        return visit.go(back, undo_notice(visit, job.result))
    return await follow(visit, job)


def _selection(visit: Visit) -> Selection:
    by, source, since = (visit.fields[name] or None for name in _FILTERS)
    return select(tuple(visit.fields.all("change")), by, source, since)
