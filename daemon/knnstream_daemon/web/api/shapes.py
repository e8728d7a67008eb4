"""The parameters and answers that several routes have."""

from collections.abc import Awaitable
from typing import Annotated, TypeVar

from litestar.di import NamedDependency
from litestar.openapi import ResponseSpec
from litestar.params import QueryParameter
from msgspec import Meta, Struct

from knnstream.errors import InputError, TryLater
from knnstream.limits import MAX_ID_CHARS, MAX_LABELS_PER_EXAMPLE
from knnstream.review.survey import Survey
from knnstream_daemon.web.api.document import PROBLEMS
from knnstream_daemon.web.limits import MAX_PAGE
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.services.errors import NotFound
from knnstream_daemon.web.services.jobs import Job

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
