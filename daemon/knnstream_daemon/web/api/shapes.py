"""What the routes share: parameters, checks, retries, answers, and their OpenAPI document."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from litestar import MediaType
from litestar.di import NamedDependency
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import (
    Components,
    OpenAPIFormat,
    OpenAPIMediaType,
    OpenAPIType,
    Operation,
    RequestBody,
    Schema,
    SecurityScheme,
)
from litestar.params import HeaderParameter, QueryParameter
from msgspec import Meta, Struct

from knnstream.errors import InputError, TryLater
from knnstream.events import FIRST
from knnstream.limits import MAX_ID_CHARS, MAX_LABELS_PER_EXAMPLE
from knnstream.messages.message import BadMessage
from knnstream.messages.parser import decode_record
from knnstream.pipeline import Request
from knnstream.review.survey import Survey
from knnstream_daemon.web.limits import MAX_MESSAGES, MAX_PAGE
from knnstream_daemon.web.problems import NotFound, Problem, Refusal
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.services.jobs import Job
from knnstream_daemon.web.services.teaching import Editor
from knnstream_daemon.web.sessions import AnyRequest, origin_of

_MEANINGS = {
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    403: "The token's role does not allow it, or another site sent the request.",
    404: "There is no such thing.",
    413: "The request is past a limit on its size.",
    421: "The host name is not in serve.allowed_hosts.",
    422: "The request is well formed, but cannot be carried out.",
    429: "A queue is full. Try again.",
    503: "The store or Kafka is unavailable. Try again.",
}
PROBLEMS = {
    status: ResponseSpec(Problem, description=meaning, generate_examples=False)
    for status, meaning in _MEANINGS.items()
}

_TEXT = Schema(type=OpenAPIType.STRING)
_MESSAGE = Schema(
    title="Message",
    description="The fields have these names unless messages.fields gives them others.",
    type=OpenAPIType.OBJECT,
    properties={
        "id": Schema(type=[OpenAPIType.STRING, OpenAPIType.INTEGER]),
        "title": _TEXT,
        "text": _TEXT,
        "label": _TEXT,
        "labels": Schema(type=OpenAPIType.ARRAY, items=_TEXT),
        "forget": Schema(type=OpenAPIType.BOOLEAN),
    },
    examples=[{"id": "t-1", "text": "退款什么时候到账", "label": "售后/退款"}],
)
_ARRAY = Schema(type=OpenAPIType.ARRAY, items=_MESSAGE, max_items=MAX_MESSAGES)
_BYTES = Schema(type=OpenAPIType.STRING, format=OpenAPIFormat.BINARY)

MESSAGES = {"application/json": OpenAPIMediaType(Schema(one_of=[_MESSAGE, _ARRAY]))}
FILE = {"application/octet-stream": OpenAPIMediaType(_BYTES)}

T = TypeVar("T")

Injected = NamedDependency[Services]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARS)]
Labels = Annotated[list[str], Meta(min_length=1, max_length=MAX_LABELS_PER_EXAMPLE)]
Offset = Annotated[int, QueryParameter(ge=0)]
Limit = Annotated[int, QueryParameter(ge=0, le=MAX_PAGE)]
Question = Annotated[str, QueryParameter(description="One of model.questions, not the first.")]
Wait = Annotated[
    float, QueryParameter(ge=0, le=60, description="Seconds to wait for the job to end.")
]

PROBLEMS_OR_JOB = PROBLEMS | {
    202: ResponseSpec(Job, False, "The examples are being surveyed. Ask again after this job.")
}


def openapi_config(version: str) -> OpenAPIConfig:
    return OpenAPIConfig(
        "knnstream",
        version,
        description="Tag texts, and teach a model that every replica follows at once.",
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
        path="/openapi.json",
        # No page that renders it: those load their scripts from elsewhere.
        render_plugins=[JsonRenderPlugin(path="/", media_type=MediaType.JSON)],
    )


def takes(content: dict[str, OpenAPIMediaType]) -> type[Operation]:
    """The `operation_class` of a handler with such a body."""

    @dataclass
    class OperationWithBody(Operation):
        def __post_init__(self) -> None:
            self.request_body = RequestBody(content, required=True)

    return OperationWithBody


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


async def survey_or_job(services: Services, wait: float, question: str) -> Survey | Job:
    await services.model.read(lambda _: None)  # Others may have just taught something.
    survey, job = services.surveys(question).current()
    if job is None:
        assert survey
        return survey
    if error := (await services.jobs.wait(job, wait)).error:
        raise TryLater(error)
    return job if job.state == "running" else services.surveys(question).latest or job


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


KeyHeader = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        max_length=255,
        description="A name for this request, such as a UUID. A retry with it changes nothing.",
    ),
]


async def key_of(request: AnyRequest, name: str | None) -> Request | None:
    if not name:
        return None
    question = request.query_params.get("question", "").encode()
    return Request.named(name, request.scope["path"].encode(), question, await request.body())


class Change:
    """A request for a change: by whom, and under which key."""

    _question = FIRST

    def __init__(self, services: Injected, request: AnyRequest, key: KeyHeader = None) -> None:
        self._services, self._request, self.key = services, request, key

    async def once(self, make: Callable[[Editor], Awaitable[object]]) -> None:
        """Make it, unless a request with this key has."""
        async with self._services.retries.once(await key_of(self._request, self.key)) as is_new:
            if is_new:
                await make(Editor(self._services.model, origin_of(self._request), self._question))


class ChangeOfQuestion(Change):
    def __init__(
        self,
        services: Injected,
        request: AnyRequest,
        key: KeyHeader = None,
        question: Question = FIRST,
    ) -> None:
        super().__init__(services, request, key)
        self._question = question


Changing = NamedDependency[Change]
