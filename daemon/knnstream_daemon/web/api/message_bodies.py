"""Reads a body of one message or an array of them, and writes the answer in the same shape."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from knnstream.events import Forget
from knnstream.messages.fields import encode_output
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.parser import TOO_DEEP, Parser
from knnstream.results import Result
from knnstream_daemon.web.limits import MAX_MESSAGES
from knnstream_daemon.web.problems import Problem, Refusal
from knnstream_daemon.web.services.errors import RefusedMessage, TooLarge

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
