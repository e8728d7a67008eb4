"""The OpenAPI document, which Litestar derives from the handlers, and what all routes share."""

from litestar import MediaType
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from knnstream_daemon.web.problems import Problem

_MEANINGS = {
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    403: "The token may only tag, or another site sent the request.",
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
