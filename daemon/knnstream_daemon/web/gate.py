"""Stands before the routes: checks a request, and keeps to the limits, before its body is read."""

import asyncio
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from litestar import Request, Response
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Message, Receive, Scope, Send
from litestar.utils import normalize_path

from knnstream_daemon.monitoring.metrics import WebMetrics
from knnstream_daemon.web import limits
from knnstream_daemon.web.guard import Guard, with_our_headers
from knnstream_daemon.web.problems import Refusal
from knnstream_daemon.web.sessions import AnyRequest

PROBES = ("/healthz", "/readyz")


def handlers_in(*modules: ModuleType) -> list[HTTPRouteHandler]:
    """The functions of these modules that have a decorator such as `@get`."""
    values = (value for module in modules for value in vars(module).values())
    return [value for value in values if isinstance(value, HTTPRouteHandler)]


class Gate:
    """An ASGI application around another. `answer` makes the response to a refusal."""

    def __init__(
        self,
        app: ASGIApp,
        guard: Guard,
        metrics: WebMetrics,
        answer: Callable[[AnyRequest, Exception], Response[Any]],
    ) -> None:
        self._app = app
        self._guard = guard
        self._metrics = metrics
        self._answer = answer
        self._requests = self._bytes = 0
        metrics.requests_under_way.set_function(lambda: self._requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in PROBES:
            await self._app(scope, receive, with_our_headers(send, "/"))
            return
        started, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            await self._pass(scope, receive, with_our_headers(noting_status, scope["path"]))
        finally:
            route = scope.get("path_template") or "(none)"
            self._metrics.count(route, status, time.perf_counter() - started)

    async def _pass(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope.setdefault("state", {})
        scope["path"] = normalize_path(scope["path"])  # The guard must see what the router will.
        request: AnyRequest = Request(scope)
        try:
            await self._guard.check(request)
            is_known = "person" in scope["state"]
            size = self._room_for(request, is_known)
        except Refusal as refusal:
            response = self._answer(request, refusal).to_asgi_response(None, request)
            await response(scope, receive, send)
            return
        # Callers without a token must not be able to use up the room.
        self._requests += is_known
        self._bytes += size
        try:
            await self._app(scope, _with_timeout(receive), send)
        finally:
            self._requests -= is_known
            self._bytes -= size

    def _room_for(self, request: AnyRequest, is_known: bool) -> int:
        """The bytes to set aside for its body. Each route has a limit of its own besides."""
        is_chunked = "transfer-encoding" in request.headers
        size = limits.MAX_BODY_BYTES if is_chunked else request.content_length or 0
        if not is_known:
            if size > limits.MAX_OPEN_BODY_BYTES:
                raise Refusal(413, "too_large", "the request is too large for a login")
            return 0
        size = min(size, limits.MAX_UPLOAD_BYTES)
        if self._requests >= limits.MAX_REQUESTS or self._bytes + size > limits.MAX_HELD_BYTES:
            raise Refusal(429, "busy", "too many requests are under way: try again shortly")
        return size


def _with_timeout(receive: Receive) -> Receive:
    """Wrap `receive`, to refuse a request whose body stalls or is cut off."""
    is_complete = False

    async def receiving() -> Any:
        nonlocal is_complete
        if is_complete:  # A download listens for its client to hang up.
            return await receive()
        try:
            async with asyncio.timeout(limits.BODY_SILENCE_SECONDS):
                message = await receive()
        except TimeoutError:
            raise Refusal(408, "bad_request", "the request's body stopped coming") from None
        if message["type"] != "http.request":
            raise Refusal(400, "bad_request", "the request's body was cut off")
        is_complete = not message.get("more_body")
        return message

    return receiving
