"""Who changed what and when, and the undo of any of it."""

from litestar import get, post
from litestar.params import FromQuery, JSONBody

from knnstream.events import Source
from knnstream.results import UndoSummary
from knnstream.review.history import History, Labeller, history, labellers, select
from knnstream_daemon.web.api.shapes import PROBLEMS, Body, Injected, Limit, Offset, Wait
from knnstream_daemon.web.services.jobs import Job
from knnstream_daemon.web.services.teaching import Editor
from knnstream_daemon.web.sessions import AnyRequest, origin_of, person_of


class UndoingChanges(Body):
    """Either `changes`, or any of the next three. `since` is a time, or a span such as `2h`."""

    changes: tuple[str, ...] = ()
    by: str | None = None
    source: Source | None = None
    since: str | None = None
    question: str | None = None
    dry_run: bool = False


@get("/history", responses=PROBLEMS)
async def list_changes(
    services: Injected,
    id: FromQuery[str] = "",
    by: FromQuery[str | None] = None,
    source: FromQuery[Source | None] = None,
    since: FromQuery[str | None] = None,
    question: FromQuery[str | None] = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> History:
    """The changes of all examples, or of the one with this id, the latest first."""
    selection = select((), by, source, since, question)
    return await services.model.read(lambda model: history(model, selection, id, offset, limit))


@get("/history/people", responses=PROBLEMS)
async def list_labellers(services: Injected) -> list[Labeller]:
    """How many labels each has given, and how many of those someone else overruled."""
    return await services.model.read_steps(labellers)


@post("/history/undo", status_code=202, responses=PROBLEMS)
async def undo_changes(
    services: Injected, request: AnyRequest, data: JSONBody[UndoingChanges], wait: Wait = 5
) -> Job:
    """Take changes back. The job's result says what that did, or with `dry_run` would do."""
    selection = select(data.changes, data.by, data.source, data.since, data.question)
    teaching = Editor(services.model, origin_of(request))
    summary = await teaching.preview_undo(selection, person_of(request).is_admin)

    async def work(job: Job) -> UndoSummary:
        return summary if data.dry_run else await teaching.undo(selection, job.advance)

    return await services.jobs.wait(services.jobs.start("undo", work), wait)
