"""Tag messages, or tag and learn them."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from litestar import Response, post
from litestar.params import QueryParameter
from msgspec.structs import replace

from knnstream.events import Forget
from knnstream.messages.message import Message
from knnstream.messages.parser import Parser, TeachingMode
from knnstream.results import Result
from knnstream_daemon.web.api.keys import KeyHeader, key_of
from knnstream_daemon.web.api.message_bodies import Done, MessageBody
from knnstream_daemon.web.api.shapes import MESSAGES, PROBLEMS, Injected, takes
from knnstream_daemon.web.problems import Problem, Refusal
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.sessions import AnyRequest, Person, person_of

_QUICK_BYTES = 16_384  # A larger body is parsed beside the event loop, not on it.

Explain = Annotated[
    bool, QueryParameter(description="Add the nearest examples and the shared words.")
]
SkipBadRows = Annotated[
    bool, QueryParameter(description="Answer an array's bad messages with errors, in their places.")
]


@post("/tag", status_code=200, responses=PROBLEMS, operation_class=takes(MESSAGES))
async def tag(
    services: Injected,
    request: AnyRequest,
    explain: Explain = False,
    skip_bad_rows: SkipBadRows = False,
) -> Response[Result | list[Result | Problem]]:
    """Tag a message, or an array of them. Labels are ignored, and nothing is stored."""
    may_see_texts = person_of(request).role != "tagger"
    if explain and not may_see_texts:
        raise Refusal(403, "forbidden", "explain shows stored words, which a tagger may not see")
    body = await _read(services, request, "off", skip_bad_rows)
    documents = [message.document for message in body.messages if message.document]
    explain = may_see_texts and (explain or services.config.messages.explain)
    return _json(body.answer(await services.messages.tag(documents, explain)))


@post("/messages", status_code=200, responses=PROBLEMS, operation_class=takes(MESSAGES))
async def messages(
    services: Injected,
    request: AnyRequest,
    key: KeyHeader = None,
    explain: Explain = False,
    skip_bad_rows: SkipBadRows = False,
) -> Response[Result | Done | list[Result | Done | Problem]]:
    """Tag and learn, as the daemon does: teach, correct by id, or forget.

    If one message of an array cannot be used, none is taught, unless it is skipped.
    """
    body = await _read(services, request, "on", skip_bad_rows)
    _sign(body.messages, person_of(request))
    explain = explain or services.config.messages.explain
    results = await services.messages.process(
        body.messages, explain, await key_of(request, key), body.skip if body.skips else None
    )
    return _json(body.answer(results))


def _sign(messages: Sequence[Message], person: Person) -> None:
    """A label is by the token's holder. Only a token without a name may speak for others."""
    for index, message in enumerate(messages):
        if (event := message.teaching) is None:
            continue
        if isinstance(event, Forget) and not person.is_admin:
            raise Refusal(403, "forbidden", "only an admin may forget", index=index)
        origin = replace(event.origin, by=person.name or event.origin.by, via="api")
        message.teaching = replace(event, origin=origin)


async def _read(
    services: Services, request: AnyRequest, teaching: TeachingMode, skips: bool
) -> MessageBody:
    config, data = services.config.messages, await request.body()
    parser = Parser(config.fields, services.model.separator, teaching, config.copy)
    if len(data) > _QUICK_BYTES:
        return await asyncio.to_thread(MessageBody, data, parser, config.result_field, skips)
    return MessageBody(data, parser, config.result_field, skips)


def _json(encoded: bytes) -> Response[Any]:
    return Response(encoded, media_type="application/json")
