"""Stands before the routes: who may ask for what, from where, and how much."""

import asyncio
import functools
import ipaddress
import re
import time
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any
from urllib.parse import quote

from litestar import Request, Response
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Message, Receive, Scope, Send
from litestar.utils import normalize_path

from knnstream_daemon.config.schema import ServeConfig
from knnstream_daemon.monitoring.metrics import WebMetrics
from knnstream_daemon.web import limits
from knnstream_daemon.web.problems import Refusal, is_for_programs
from knnstream_daemon.web.sessions import AnyRequest, Person, Sessions, way_to_root

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]

_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+?)\.?)(?::\d+)?")
SAFE_METHODS = ("GET", "HEAD")
PROBES = ("/healthz", "/readyz")

# What each role but an admin may ask for. Any other route, and so any new one, is refused to them.
_ALLOWED = {
    "tagger": "POST /v1/tag",
    "labeller": (
        "GET /(|review|try|categories|category|topic|examples|example|suspects|history|job)"
        "|GET /(login|openapi.json)"
        "|POST /(login|logout|try|try/teach|examples/relabel|suspects/keep|undo)"
        "|(GET|POST) /groups|POST /groups/label|POST /v1/review/groups(/label)?"
        "|POST /review/(label|skip|unskip|undo)"
        "|GET /v1/(status|categories|categories/show|categories/quality|jobs/[^/]+)"
        "|GET /v1/(examples|examples/show|examples/suspects|history|history/people)"
        "|POST /v1/(tag|messages|examples/relabel|examples/keep|history/undo)"
        "|POST /v1/review/(take|label|skip|unskip|undo)"
    ),
}


def with_our_headers(send: Send, path: str) -> Send:
    """Add the security headers, and make a redirect relative."""
    root = way_to_root(path).encode()

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            own = message["headers"]
            message["headers"] = headers = [*_SECURITY_HEADERS]
            for name, value in own:
                is_path = name == b"location" and value.startswith(b"/")
                headers.append((name, root + value[1:] if is_path else value))
            if all(name != b"cache-control" for name, _ in headers):
                headers.append((b"cache-control", b"no-store"))
        await send(message)

    return sending


class Guard:
    """It puts the `person` who asks in a request's state."""

    def __init__(self, sessions: Sessions, config: ServeConfig) -> None:
        self._sessions = sessions
        self._config = config

    async def check(self, request: AnyRequest) -> None:
        """Raise a Refusal, unless the request may go on."""
        headers, method, path = request.headers, request.method, request.scope["path"]
        if not is_our_host(headers.get("host", ""), self._config):
            raise Refusal(421, "wrong_host", "this host name is not in serve.allowed_hosts")
        if is_from_elsewhere(method, headers):
            raise _other_site()
        scheme, _, token = headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer"
        if is_for_programs(path) or (has_token and not _is_open(path)):
            person = await self._sessions.of_token(token.strip()) if has_token else None
            if person is None:
                raise _no_token()
        elif (path.startswith("/static/") and _is_open(path)) or not (
            person := await self._of_browser(request)
        ):
            return
        if not (person.is_admin or re.fullmatch(_ALLOWED[person.role], f"{method} {path}")):
            raise Refusal(403, "forbidden", f"a {person.role}'s token does not allow this")
        request.scope["state"]["person"] = person

    async def _of_browser(self, request: AnyRequest) -> Person | None:
        scope, headers = request.scope, request.headers
        if person := await self._sessions.of_browser(request):
            if request.method not in SAFE_METHODS and not names_its_origin(headers):
                raise Refusal(403, "other_site", "a change must come with an Origin header")
            if is_from_elsewhere(request.method, headers, person.site):
                raise _other_site()
        elif not _is_open(scope["path"]):
            if "text/html" not in headers.get("accept", "") and not names_its_origin(headers):
                raise _no_token()
            back = (scope["raw_path"] + b"?" + scope["query_string"]).rstrip(b"?")
            is_repeatable = request.method in SAFE_METHODS and back != b"/"
            login = f"/login?back={quote(back, safe='')}" if is_repeatable else "/login"
            raise Refusal(303, "no_token", "log in first", {"location": login})
        return person


def _is_open(path: str) -> bool:
    """The login page, with its styles and script."""
    return path == "/login" or (path.startswith("/static/") and ".." not in path)


def _other_site() -> Refusal:
    return Refusal(403, "other_site", "another site may not use this one")


def _no_token() -> Refusal:
    message = "send your token as `Authorization: Bearer TOKEN`"
    return Refusal(401, "no_token", message, {"www-authenticate": "Bearer"})


@functools.lru_cache(maxsize=16)
def is_our_host(header: str, config: ServeConfig) -> bool:
    """False for a name that another site may have pointed at us, which is DNS rebinding.

    A server that faces a network cannot know its names, unless they are listed.

    >>> [is_our_host(name, ServeConfig()) for name in ("localhost:8400", "[::1]", "example.com")]
    [True, True, False]
    """
    if not (config.allowed_hosts or is_loopback(config.host)):
        return True
    if not (name := _name_of(header)):
        return False
    listed = map(_name_of, (config.host, *config.allowed_hosts))
    return is_loopback(name) or _address(name) is not None or name in listed


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.rpartition(".")[2] == "localhost"


def is_from_elsewhere(method: str, headers: Mapping[str, str], own: str | None = None) -> bool:
    """Whether a page of another origin asked for more than following a link.

    Another port of this machine is another origin, though the browser sends it the same cookies.
    A proxy may leave the port out of `Host`. Then a session goes by the `own` origin of its login.
    """
    if (site := headers.get("sec-fetch-site")) is not None:
        is_link = method in SAFE_METHODS and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not is_link
    # Browsers send that header only over TLS and to loopback.
    origin, host = headers.get("origin"), headers.get("host", "")
    if origin is None or (place := origin.partition("://")[2]) == host:
        return False
    return place.rpartition(":")[0] != host or own not in (None, origin)


def names_its_origin(headers: Mapping[str, str]) -> bool:
    """Every browser does so when it asks for a change."""
    return "origin" in headers or "sec-fetch-site" in headers


def _name_of(host: str) -> str:
    found = _HOST.fullmatch(host.lower())
    return (found["address"] or found["name"]) if found else ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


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
