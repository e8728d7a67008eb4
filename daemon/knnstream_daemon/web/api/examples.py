"""Search, show, relabel, keep and forget stored examples, and list the suspects."""

from typing import Annotated

from litestar import Response, get, post
from litestar.params import FromQuery, JSONBody, QueryParameter

from knnstream.events import FIRST
from knnstream.review.search import ExampleDetail, Page, searching, show
from knnstream.review.survey import Suspect
from knnstream_daemon.web.api.shapes import (
    PROBLEMS,
    PROBLEMS_OR_JOB,
    ById,
    Changing,
    Injected,
    Labels,
    Limit,
    Offset,
    Question,
    Wait,
    found,
    survey_or_job,
)
from knnstream_daemon.web.services.jobs import Job


class Relabelling(ById):
    labels: Labels


@get("/examples", responses=PROBLEMS)
async def search_examples(
    services: Injected,
    words: Annotated[str, QueryParameter(name="query", description="Words, or an id.")] = "",
    label: FromQuery[str | None] = None,
    offset: Offset = 0,
    limit: Limit = 50,
    question: Question = FIRST,
) -> Page:
    """The examples at or below a label that hold all the words, the latest first."""
    return await services.model.of(question).read_steps(
        lambda model: searching(model, words, label, offset, limit)
    )


@get("/examples/show", responses=PROBLEMS)
async def show_example(
    services: Injected, id: FromQuery[str], question: Question = FIRST
) -> ExampleDetail:
    """One example, with those that are most like it."""
    return await found(services.model.of(question).read(lambda model: show(model, id)))


@get("/examples/suspects", responses=PROBLEMS_OR_JOB)
async def list_suspects(
    services: Injected, limit: Limit = 100, wait: Wait = 5, question: Question = FIRST
) -> Response[list[Suspect]]:
    """The examples whose labels are likely wrong, the likeliest first."""
    if isinstance(survey := await survey_or_job(services, wait, question), Job):
        return Response(survey, status_code=202)  # type: ignore[arg-type]
    return Response(
        await services.model.of(question).read(lambda model: survey.open_suspects(model, limit))
    )


@post("/examples/relabel", status_code=204, responses=PROBLEMS)
async def relabel_example(change: Changing, data: JSONBody[Relabelling]) -> None:
    """Give a stored example other labels."""
    await change.once(lambda it: it.relabel(data.id, data.labels, may_be_retry=not change.key))


@post("/examples/keep", status_code=204, responses=PROBLEMS)
async def keep_example(change: Changing, data: JSONBody[ById]) -> None:
    """Say that a suspect's labels are right. It is no longer listed."""
    await change.once(lambda it: it.keep(data.id))


@post("/examples/forget", status_code=204, responses=PROBLEMS)
async def forget_example(change: Changing, data: JSONBody[ById]) -> None:
    """Erase the text with this id, wherever it is kept. An unknown id is no error."""
    await change.once(lambda it: it.forget(data.id))
