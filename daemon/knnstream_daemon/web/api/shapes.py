"""The parameters, checks and answers that several routes share."""

from collections.abc import Awaitable
from typing import Annotated, TypeVar

from litestar.di import NamedDependency
from litestar.openapi import ResponseSpec
from litestar.params import QueryParameter
from msgspec import Meta, Struct

from knnstream.errors import InputError, TryLater
from knnstream.limits import MAX_ID_CHARS, MAX_LABELS_PER_EXAMPLE
from knnstream.messages.decoding import decode_record
from knnstream.messages.message import BadMessage
from knnstream.review.survey import Survey
from knnstream_daemon.web.api.document import PROBLEMS
from knnstream_daemon.web.limits import MAX_PAGE
from knnstream_daemon.web.problems import Refusal
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.services.errors import NotFound
from knnstream_daemon.web.services.jobs import Job
from knnstream_daemon.web.sessions import AnyRequest

T = TypeVar("T")

Injected = NamedDependency[Services]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARS)]
Labels = Annotated[list[str], Meta(min_length=1, max_length=MAX_LABELS_PER_EXAMPLE)]
Offset = Annotated[int, QueryParameter(ge=0)]
Limit = Annotated[int, QueryParameter(ge=0, le=MAX_PAGE)]
Wait = Annotated[
    float, QueryParameter(ge=0, le=60, description="Seconds to wait for the job to end.")
]

PROBLEMS_OR_JOB = PROBLEMS | {
    202: ResponseSpec(Job, False, "The examples are being surveyed. Ask again after this job.")
}


class Body(Struct, forbid_unknown_fields=True):
    """A misspelt field must not go unnoticed."""


class ById(Body):
    id: Id


async def found(looking: Awaitable[T]) -> T:
    """For a look-up that can be refused only because there is no such thing."""
    try:
        return await looking
    except InputError as error:
        raise NotFound(str(error)) from None


async def survey_or_job(services: Services, wait: float) -> Survey | Job:
    await services.model.read(lambda _: None)  # Others may have just taught something.
    survey, job = services.surveys.current()
    if job is None:
        assert survey
        return survey
    if (await services.jobs.wait(job, wait)).error:
        raise TryLater(job.error)
    return job if job.state == "running" else services.surveys.latest or job


async def check_request(request: AnyRequest) -> None:
    if request.scope["query_string"]:
        _check_query(request)
    if "data" in request.route_handler.parsed_fn_signature.parameters:
        try:
            decode_record((await request.body()).decode(errors="replace"))
        except BadMessage as problem:
            raise Refusal(400, problem.reason, str(problem)) from None


def _check_query(request: AnyRequest) -> None:
    """A misspelt `dry_run` must not go unnoticed."""
    route = (request.app.openapi_schema.paths or {})[request.scope["path_template"]]
    parameters = getattr(route, request.method.lower()).parameters or ()
    known = [each.name for each in parameters if each.param_in == "query"]
    for name in request.query_params.keys() - set(known):
        takes = ", ".join(known) or "none"
        raise Refusal(400, "bad_request", f"there is no parameter {name!r}: it takes {takes}")
