"""Describes, for the OpenAPI document, the bodies that handlers read for themselves."""

from dataclasses import dataclass

from litestar.openapi.spec import (
    OpenAPIFormat,
    OpenAPIMediaType,
    OpenAPIType,
    Operation,
    RequestBody,
    Schema,
)

from knnstream_daemon.web.limits import MAX_MESSAGES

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


def takes(content: dict[str, OpenAPIMediaType]) -> type[Operation]:
    """The `operation_class` of a handler with such a body."""

    @dataclass
    class OperationWithBody(Operation):
        def __post_init__(self) -> None:
            self.request_body = RequestBody(content, required=True)

    return OperationWithBody
