"""The OpenAPI document, which Litestar derives from the handlers, and what all routes share."""

from dataclasses import dataclass

from litestar import MediaType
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

from knnstream_daemon.web.limits import MAX_MESSAGES
from knnstream_daemon.web.problems import Problem

_MEANINGS = {
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    403: "The token may only tag, or another site sent the request.",
    404: "There is no such thing.",
    413: "The request is past a limit on its size.",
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
