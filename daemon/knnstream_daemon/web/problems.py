"""The server's own failures, and the status and the one line of each failure."""

import logging
from collections.abc import Mapping

import msgspec
from litestar import Response
from litestar.exceptions import HTTPException

from knnstream.errors import InputError, KnnstreamError, MissingExtra, TryLater
from knnstream.messages.message import BadMessage
from knnstream_daemon.web.limits import MAX_BODY_BYTES, MAX_UPLOAD_BYTES


class Forbidden(InputError):
    """The person's role does not allow it."""


class NotFound(InputError):
    """What was asked for does not exist, or no longer does."""


class TooLarge(InputError):
    """A request is past a stated limit on its size."""


class Busy(TryLater):
    """A queue is at its stated limit."""


class CannotTeach(TryLater):
    """The store is unavailable. Tagging goes on."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot teach now, though tagging goes on: {cause}")


class RefusedMessage(InputError):
    """The message at `index` of a request cannot be used."""

    def __init__(self, index: int, problem: BadMessage, consequence: str = "") -> None:
        super().__init__(f"{problem}{consequence}")
        self.index = index
        self.reason = problem.reason


log = logging.getLogger("knnstream")

_LATER = {"retry-after": "1"}
_MESSAGE_STATUS = {"too_large": 413, "unknown_id": 422, "not_teachable": 422}
_KINDS = (  # The first that fits.
    (Forbidden, 403, "forbidden"),
    (NotFound, 404, "not_found"),
    (TooLarge, 413, "too_large"),
    (InputError, 422, "refused"),
    (MissingExtra, 422, "missing_extra"),
    (Busy, 429, "busy"),
    (CannotTeach, 503, "cannot_teach"),
    (KnnstreamError, 503, "unavailable"),
)


class Problem(msgspec.Struct, omit_defaults=True):
    """`reason` is a stable code. `index` is the place of the message at fault, from 0."""

    error: str
    reason: str
    index: int | None = None


class Refusal(Exception):
    """A failure as it is answered."""

    def __init__(
        self,
        status: int,
        reason: str,
        message: str,
        headers: Mapping[str, str] | None = None,
        index: int | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.detail = message
        self.problem = Problem(str(message), reason, index)
        self.headers = {**(headers or {}), **(_LATER if status in (429, 503) else {})}

    def as_json(self) -> Response[bytes]:
        body = msgspec.json.encode(self.problem)
        return Response(
            body, status_code=self.status, headers=self.headers, media_type="application/json"
        )


def is_for_programs(path: str) -> bool:
    """Such a path takes a token and never a cookie, and its failures are JSON."""
    return path.startswith("/v1/") or path in ("/v1", "/metrics", "/openapi.json")


def refusal_of(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RefusedMessage):
        status = _MESSAGE_STATUS.get(error.reason, 400)
        return Refusal(status, error.reason, error.detail, index=error.index)
    for kind, status, reason in _KINDS:
        if isinstance(error, kind):
            return Refusal(status, reason, error.detail)
    if isinstance(error, OSError):
        return Refusal(503, "unavailable", f"the server's temporary folder: {error.strerror}")
    if isinstance(error, HTTPException) and error.status_code < 500:
        return _from_litestar(error)
    log.error("a request or a job was stopped by a bug in knnstream", exc_info=error)
    return Refusal(500, "bug", "a bug in knnstream: see the server's log")


def _from_litestar(error: HTTPException) -> Refusal:
    status = error.status_code
    if status == 413:
        sizes = f"{MAX_BODY_BYTES >> 20} MiB, and a file {MAX_UPLOAD_BYTES >> 20} MiB"
        return Refusal(status, "too_large", f"a request may have up to {sizes}")
    message = error.detail
    if isinstance(error.extra, list):
        message = "; ".join(f"{each.get('key', '')}: {each['message']}" for each in error.extra)
    reason = "not_found" if status == 404 else "bad_request"
    return Refusal(status, reason, message, error.headers)
