"""The OpenAPI document, which Litestar derives from the handlers, and what all routes share."""

from typing import Any

from litestar import get
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.spec import Components, SecurityScheme

from knnstream_daemon.web.problems import Problem
from knnstream_daemon.web.sessions import AnyRequest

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


def openapi_config(version: str) -> OpenAPIConfig:
    return OpenAPIConfig(
        "knnstream",
        version,
        description="Tag texts, and teach a model that every replica follows at once.",
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
        render_plugins=[],  # Its pages load their scripts from elsewhere.
        enabled_endpoints=set(),
    )


@get("/openapi.json", include_in_schema=False)
async def document(request: AnyRequest) -> dict[str, Any]:
    return dict(request.app.openapi_schema.to_schema())
