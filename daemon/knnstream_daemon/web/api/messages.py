"""Tag messages, or tag and learn them."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from litestar import Response, post
from litestar.params import QueryParameter

from knnstream.events import Forget
from knnstream.messages.fields import encode_output
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.origins import sign
from knnstream.messages.parser import TOO_DEEP, Parser, TeachingMode
from knnstream.results import Result
from knnstream_daemon.web.api.shapes import MESSAGES, PROBLEMS, Injected, KeyHeader, key_of, takes
from knnstream_daemon.web.limits import MAX_MESSAGES
from knnstream_daemon.web.problems import Problem, Refusal, RefusedMessage, TooLarge
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.sessions import AnyRequest, person_of

_BOM = b"\xef\xbb\xbf"
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_ANY_RESULT = Result("", "unknown", None, [], 0.0, [], None, 0)


class Done(msgspec.Struct):
    """The answer to a message that has no text, and so no result."""

    id: str
    status: Literal["taught", "forgotten"]


class MessageBody:
    """`messages` are those that could be read. Only an array can skip the others."""

    def __init__(self, body: bytes, parser: Parser, result_field: str | None, skips: bool) -> None:
        body = body.removeprefix(_BOM).strip()
        self._is_array = body.startswith(b"[")
        self._result_field = result_field
        self.skips = skips and self._is_array
        self.messages: list[Message] = []
        self._indexes: list[int] = []
        self._skipped: dict[int, BadMessage] = {}
        for index, item in enumerate(_items(body) if self._is_array else [body]):
            try:
                message = parser.parse(bytes(item))
                if result_field:  # It must be refused before it is taught.
                    encode_output(_ANY_RESULT, message, result_field)
            except BadMessage as problem:
                if not self.skips:
                    raise RefusedMessage(index, problem) from None
                self._skipped[index] = problem
            else:
                self.messages.append(message)
                self._indexes.append(index)

    def skip(self, position: int, problem: BadMessage) -> None:
        """Answer the one at this position of `messages` with an error."""
        self._skipped.setdefault(self._indexes[position], problem)

    def answer(self, results: Sequence[Result | None]) -> bytes:
        answers = dict(zip(self._indexes, map(self._encode, self.messages, results), strict=True))
        for index, problem in self._skipped.items():
            answers[index] = msgspec.json.encode(Problem(str(problem), problem.reason, index))
        joined = b",".join(answers[index] for index in range(len(answers)))
        return b"[%s]" % joined if self._is_array else joined

    def _encode(self, message: Message, result: Result | None) -> bytes:
        if result is not None:
            return encode_output(result, message, self._result_field)
        event = message.teaching
        assert event
        done = Done(event.id, "forgotten" if isinstance(event, Forget) else "taught")
        return msgspec.json.encode(done)


def _items(array: bytes) -> list[msgspec.Raw]:
    try:
        items = _split(array)
    except msgspec.DecodeError as error:
        raise Refusal(400, "not_json", f"not a JSON array: {error}") from None
    except RecursionError:
        raise Refusal(400, "too_deep", TOO_DEEP) from None
    if len(items) > MAX_MESSAGES:
        raise TooLarge(f"an array may have up to {MAX_MESSAGES} messages: send it in parts")
    return items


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
    person = person_of(request)
    if not person.is_admin and any(isinstance(each.teaching, Forget) for each in body.messages):
        raise Refusal(403, "forbidden", "only an admin may forget")
    sign(body.messages, "api", person.name)  # Only a token without a name may speak for others.
    explain = explain or services.config.messages.explain
    results = await services.messages.process(
        body.messages, explain, await key_of(request, key), body.skip if body.skips else None
    )
    return _json(body.answer(results))


async def _read(
    services: Services, request: AnyRequest, teaching: TeachingMode, skips: bool
) -> MessageBody:
    config, data = services.config.messages, await request.body()
    parser = Parser(config.fields, services.model.settings, teaching, config.copy)
    if len(data) > _QUICK_BYTES:
        return await asyncio.to_thread(MessageBody, data, parser, config.result_field, skips)
    return MessageBody(data, parser, config.result_field, skips)


def _json(encoded: bytes) -> Response[Any]:
    return Response(encoded, media_type="application/json")
