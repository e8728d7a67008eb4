"""Who is asking: the tokens, and the cookie that a browser gets in exchange for one."""

import asyncio
import hashlib
import hmac
import re
import secrets
import time
from contextlib import suppress
from typing import Any, NamedTuple

from litestar import Request
from litestar.datastructures import Cookie

from knnstream.errors import StateError, TryLater
from knnstream.events import Origin
from knnstream_daemon.config.schema import ServeConfig
from knnstream_daemon.stores.people import SESSION_SECONDS, People, Role, hashed

CODE_SECONDS = 120
_PATIENCE_SECONDS = 1.0  # Tagging must go on while the store hangs.

AnyRequest = Request[Any, Any, Any]


class Person(NamedTuple):
    """The tokens of the config have no name. Only a browser has a `session` and a `site`."""

    name: str
    role: Role
    session: str = ""
    site: str = ""

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


def person_of(request: AnyRequest) -> Person:
    """Before a login it is nobody, with the least role."""
    person: Person = request.scope["state"].get("person") or Person("", "tagger")
    return person


def origin_of(request: AnyRequest) -> Origin:
    """Of the changes that a call of the API makes. A page has its `visit.origin`."""
    return Origin(by=person_of(request).name, via="api")


class Sessions:
    """`token` is the config's, or else one made for this run, unless an admin has their own."""

    def __init__(self, config: ServeConfig, people: People) -> None:
        self.people = people
        has_admin = any(user.role == "admin" for user in people.users())
        self.token = config.token or (None if has_admin else secrets.token_hex(24))
        # Without one, a secret that nobody is told takes its place.
        token, tag_token = (
            self.token or secrets.token_hex(),
            config.tag_token or secrets.token_hex(),
        )
        self._roles: dict[str, Role] = {hashed(token): "admin", hashed(tag_token): "tagger"}
        # Its sessions store this hash. It is slow, since a person may have chosen the token.
        self._own = hashlib.pbkdf2_hmac("sha256", token.encode(), b"knnstream", 50_000).hex()
        self._code: tuple[str, float] | None = None
        self._reading: asyncio.Future[None] | None = None
        self._reading_since = 0.0

    @property
    def cookie_name(self) -> str:
        """Ports share their cookies, so each state needs a name of its own."""
        return f"knnstream-{self.people.team.id}"

    async def of_token(self, token: str) -> Person | None:
        if role := self._roles.get(hashed(token)):
            return Person("", role)
        await self._refresh()
        return self._holder(hashed(token))

    async def of_browser(self, request: AnyRequest) -> Person | None:
        if not any(name.startswith("knnstream-") for name in request.cookies):
            return None
        await self._refresh()
        key = hashed(request.cookies.get(self.cookie_name, ""))
        session = self.people.team.sessions.get(key)
        if (
            session
            and session.expires > time.time()
            and (person := self._holder(session.token_hash))
        ):
            return person._replace(session=key, site=session.site)
        return None

    def new_code(self) -> str:
        """Stands for the token in one login, so that a link need not hold the token itself."""
        code = secrets.token_urlsafe(24)
        self._code = hashed(code), time.monotonic() + CODE_SECONDS
        return code

    async def log_in(self, secret: str, request: AnyRequest) -> Cookie | None:
        """The cookie to set, if this is the code, or a token that may use the console."""
        secret = secret.strip()
        person = Person("", "admin") if self._spend_code(secret) else await self.of_token(secret)
        if person is None or person.role == "tagger":
            return None
        holder, site = hashed(secret) if person.name else self._own, request.headers.get("origin")
        value = await asyncio.to_thread(self.people.open_session, holder, site or "")
        return self._cookie(value, SESSION_SECONDS, request)

    async def log_out(self, request: AnyRequest) -> Cookie:
        await asyncio.to_thread(self.people.end_session, person_of(request).session)
        return self._cookie("", 0, request)

    def _holder(self, token_hash: str) -> Person | None:
        if user := self.people.team.users.get(token_hash):
            return Person(user.name, user.role)
        return Person("", "admin") if token_hash == self._own else None

    async def _refresh(self) -> None:
        """Wait for a read that began after this call, so that a removal counts at once."""
        asked = time.monotonic()
        while True:
            if self._reading is None or self._reading.done():
                self._reading_since = time.monotonic()
                self._reading = asyncio.ensure_future(asyncio.to_thread(self._read))
            reading, since = self._reading, self._reading_since
            await asyncio.wait([reading], timeout=since + _PATIENCE_SECONDS - time.monotonic())
            if since >= asked or not reading.done():
                return

    def _read(self) -> None:
        with suppress(TryLater, StateError):
            self.people.read()

    def _spend_code(self, secret: str) -> bool:
        code, expires = self._code or ("", 0.0)
        if not hmac.compare_digest(hashed(secret), code):
            return False
        self._code = None
        return time.monotonic() < expires

    def _cookie(self, value: str, seconds: int, request: AnyRequest) -> Cookie:
        # Behind a proxy, only the browser knows whether it speaks TLS, and under which path.
        secure = request.headers.get("origin", "").startswith("https:")
        return Cookie(
            self.cookie_name, "", value, seconds, secure=secure, httponly=True, samesite="lax"
        )


def safe_path(back: str) -> str:
    """Where to go after a login: this address if it is on our own site, or else the first page.

    >>> safe_path("/examples?query=a"), safe_path("//example.com"), safe_path("/\\\\example.com")
    ('/examples?query=a', '/', '/')
    """
    return back if re.fullmatch(r"/(?!/)[!-\[\]-~]*", back) else "/"


def way_to_root(path: str) -> str:
    """Addresses are relative, so that a proxy can serve them all under a path of its own.

    >>> way_to_root("/review"), way_to_root("/review/label")
    ('./', '../')
    """
    return "../" * (path.count("/") - 1) or "./"
