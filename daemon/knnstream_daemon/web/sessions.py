"""Who is asking: the tokens, and the cookie that a browser gets in exchange for one."""

import hashlib
import hmac
import re
import secrets
import time
from typing import Any, Literal

from litestar import Request
from litestar.datastructures import Cookie

from knnstream.model.recent import Recent

SESSION_SECONDS = 7 * 86_400
CODE_SECONDS = 120
_LOGOUTS = 10_000

Right = Literal["all", "tag"]
AnyRequest = Request[Any, Any, Any]


class Sessions:
    """A cookie is signed with a key made from the token, so it holds on every replica."""

    def __init__(self, token: str, tag_token: str | None) -> None:
        self._token = _digest(token)
        self._tag_token = _digest(tag_token or secrets.token_hex())
        # Slow, so that a stolen cookie is of little help in guessing the token.
        self._key = hashlib.pbkdf2_hmac("sha256", token.encode(), b"knnstream session", 50_000)
        # Ports share their cookies, so each server needs a name of its own.
        self.cookie_name = f"knnstream-{self._sign('name')[:8]}"
        self._ended = Recent(_LOGOUTS)
        self._code: tuple[bytes, float] | None = None

    def right_of(self, token: str) -> Right | None:
        given = _digest(token)
        is_full = hmac.compare_digest(given, self._token)
        is_for_tags = hmac.compare_digest(given, self._tag_token)
        return "all" if is_full else "tag" if is_for_tags else None

    def session_of(self, cookie: str) -> str | None:
        """The id of the session, if the cookie is one of ours and still holds."""
        claim, _, signature = cookie.rpartition(".")
        if not hmac.compare_digest(_digest(signature), _digest(self._sign(claim))):
            return None
        id, _, expires = claim.partition(".")
        is_current = expires.isdigit() and int(expires) > time.time()
        return id if is_current and id not in self._ended else None

    def new_code(self) -> str:
        """Stands for the token in one login, so that a link need not hold the token itself."""
        code = secrets.token_urlsafe(24)
        self._code = _digest(code), time.monotonic() + CODE_SECONDS
        return code

    def log_in(self, secret: str, request: AnyRequest) -> Cookie | None:
        """The cookie to set, if this is the token or the code."""
        if self.right_of(secret.strip()) != "all" and not self._spend_code(secret):
            return None
        claim = f"{secrets.token_hex(12)}.{int(time.time()) + SESSION_SECONDS}"
        return self._cookie(f"{claim}.{self._sign(claim)}", SESSION_SECONDS, request)

    def log_out(self, request: AnyRequest) -> Cookie:
        self._ended.add(who(request))
        return self._cookie("", 0, request)

    def _spend_code(self, secret: str) -> bool:
        code, expires = self._code or (b"", 0.0)
        if not hmac.compare_digest(_digest(secret), code):
            return False
        self._code = None
        return time.monotonic() < expires

    def _sign(self, claim: str) -> str:
        return hmac.new(self._key, claim.encode(errors="replace"), "sha256").hexdigest()

    def _cookie(self, value: str, seconds: int, request: AnyRequest) -> Cookie:
        # Behind a proxy, only the browser knows whether it speaks TLS.
        secure = request.headers.get("origin", "").startswith("https:")
        return Cookie(
            self.cookie_name, "/", value, seconds, secure=secure, httponly=True, samesite="lax"
        )


def who(request: AnyRequest) -> str:
    """Tells one logged-in browser from another. It is empty for any other caller."""
    return str(request.scope["state"].get("session", ""))


def safe_path(back: str) -> str:
    """Where to go after a login: this address if it is on our own site, or else the first page.

    >>> safe_path("/examples?query=a"), safe_path("//example.com"), safe_path("/\\\\example.com")
    ('/examples?query=a', '/', '/')
    """
    return back if re.fullmatch(r"/(?!/)[!-\[\]-~]*", back) else "/"


def _digest(secret: str) -> bytes:
    """Hashes have one length, so the time that a comparison takes reveals nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
