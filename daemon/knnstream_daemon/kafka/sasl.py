"""kafka-python's options for each SASL mechanism, and the bearer tokens that some need.

A token comes from an OAuth endpoint, a file or AWS's signer. All of a process's clients share it.
"""

import base64
import functools
import logging
import os
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlencode
from urllib.request import HTTPSHandler, Request, build_opener

import msgspec
from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from knnstream.errors import SettingsError, needs_extra
from knnstream_daemon.config.security import KafkaSecurity, KerberosConfig, OAuthConfig

# A token is fetched on the client's I/O thread, whose heartbeats wait meanwhile.
TIMEOUT_SECONDS = 4
MAX_REPLY_BYTES = 1024 * 1024

log = logging.getLogger("knnstream")

# A client authenticates again after 85% of its session, and must then get a newer token.
RENEW_AFTER_SHARE = 0.5
RETRY_SECONDS = 1.0
_BEARER = re.compile("[!-~]+")


class TokenUnavailable(KafkaConnectionError):  # type: ignore[misc]
    """There is no token now. To the client it is a failed connection, which it tries again."""

    def __str__(self) -> str:
        return f"no token: {self.args[0]}"


class Token(NamedTuple):
    value: str
    seconds: float  # For how long it may be used from now on.


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60  # An endpoint need not say.


class _Refusal(msgspec.Struct):
    error: str = ""


class EndpointTokens:
    """The client credentials grant of OAuth 2.0 (RFC 6749, section 4.4)."""

    def __init__(self, config: OAuthConfig) -> None:
        self._config, self._url = config, config.token_url or ""
        try:
            context = ssl.create_default_context(cafile=config.ca_file)
        except OSError as error:
            raise SettingsError(f"kafka.security.oauth.ca_file: {error.strerror}") from None
        self._opener = build_opener(HTTPSHandler(context=context))

    def __call__(self) -> Token:
        try:
            with self._opener.open(self._request(), timeout=TIMEOUT_SECONDS) as response:
                reply = response.read(MAX_REPLY_BYTES)
            grant = msgspec.json.decode(reply, type=_Grant, strict=False)
            return Token(grant.access_token, grant.expires_in)
        except HTTPError as error:
            cause = f"answered {error.code} {_error_code(error)}".strip()
        except msgspec.DecodeError:
            cause = "gave no access_token"
        except (OSError, HTTPException) as error:
            # Other errors may quote the reply, or the URL's query.
            reason = error.reason if isinstance(error, URLError) else error
            cause = f"failed: {reason if isinstance(reason, OSError) else type(reason).__name__}"
        raise TokenUnavailable(f"{self._url.partition('?')[0]} {cause}")

    def _request(self) -> Request:
        config = self._config
        wishes = {"scope": config.scope, "audience": config.audience}
        form = {"grant_type": "client_credentials", **{k: v for k, v in wishes.items() if v}}
        request = Request(self._url, urlencode(form).encode(), {"Accept": "application/json"})
        client = (quote(x or "", safe="") for x in (config.client_id, config.read("client_secret")))
        basic = base64.b64encode(":".join(client).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        return request


class MskTokens:
    """Signs a token with the credentials that AWS's SDK finds. Signing needs no network."""

    def __init__(self, region: str) -> None:
        with needs_extra("msk", "AWS_MSK_IAM"):
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        self._sign, self._region = MSKAuthTokenProvider.generate_auth_token, region

    def __call__(self) -> Token:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            value, expires_ms = self._sign(self._region)
        except AttributeError:  # The signer does not check that the SDK found any.
            raise TokenUnavailable("there are no AWS credentials") from None
        except (BotoCoreError, ClientError, ValueError) as error:
            # Its message may quote what a credential process printed.
            raise TokenUnavailable(f"AWS's credentials failed: {type(error).__name__}") from None
        return Token(value, expires_ms / 1000 - time.time())


def _error_code(error: HTTPError) -> str:
    """Such as `invalid_client`. The rest of a refusal might repeat the secret."""
    try:
        code = msgspec.json.decode(error.read(MAX_REPLY_BYTES), type=_Refusal).error
    except (msgspec.DecodeError, OSError, HTTPException):
        return ""
    return code if re.fullmatch("[a-z]+(_[a-z]+){1,3}", code) else ""


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """While its source fails, it goes on with the last token for as long as that is valid."""

    def __init__(
        self,
        source: Callable[[], Token],
        extensions: Mapping[str, str],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source, self._extensions, self._clock = source, extensions, clock
        self._lock = threading.Lock()
        self._token = self._problem = ""
        self._renew_at = self._expires_at = clock()

    def token(self) -> str:
        """Raises TokenUnavailable."""
        with self._lock:
            if self._clock() >= self._renew_at:
                self._renew()
            if self._problem and self._clock() >= self._expires_at:
                raise TokenUnavailable(self._problem)
            return self._token

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    def _renew(self) -> None:
        asked_at = self._clock()
        try:
            token = self._source()
            if not _BEARER.fullmatch(token.value):
                raise TokenUnavailable("it is empty, or has spaces or other characters in it")
        except (TokenUnavailable, SettingsError) as error:
            if self._token and error.args[0] != self._problem:
                log.warning("cannot renew the token for Kafka", extra={"cause": error.args[0]})
            self._problem, self._renew_at = error.args[0], self._clock() + RETRY_SECONDS
            return
        self._token, self._problem = token.value, ""
        self._renew_at = asked_at + RENEW_AFTER_SHARE * token.seconds
        self._expires_at = asked_at + token.seconds


@functools.cache
def _shared_provider(settings: bytes) -> TokenProvider:
    """Equal settings share a provider."""
    security = msgspec.json.decode(settings, type=KafkaSecurity)
    oauth = security.oauth
    if security.aws_region:
        return TokenProvider(MskTokens(security.aws_region), {})
    if oauth.token_file:  # It is read for each authentication, since something else renews it.
        return TokenProvider(lambda: Token(str(oauth.read("token")).strip(), 0), oauth.extensions)
    return TokenProvider(EndpointTokens(oauth), oauth.extensions)


def sasl_options(security: KafkaSecurity) -> dict[str, Any]:
    match security.sasl_mechanism:
        # AWS's own way to IAM from Python is OAUTHBEARER, with a signed request as the token.
        case "OAUTHBEARER" | "AWS_MSK_IAM":
            provider = _shared_provider(msgspec.json.encode(security))
            return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": provider}
        case "GSSAPI":
            _prepare_kerberos(security.kerberos)
            service = security.kerberos.service_name
            return {"sasl_mechanism": "GSSAPI", "sasl_kerberos_service_name": service}
    return {
        "sasl_mechanism": security.sasl_mechanism,
        "sasl_plain_username": security.username,
        "sasl_plain_password": security.read("password"),
    }


def _prepare_kerberos(config: KerberosConfig) -> None:
    with needs_extra("kerberos", "GSSAPI"):
        import gssapi  # noqa: F401
    if config.keytab is None:
        return
    if not Path(config.keytab).is_file():
        raise SettingsError(f"kafka.security.kerberos.keytab: there is no file {config.keytab}")
    # The client takes the process's default credentials. With these, MIT Kerberos gets and renews
    # them from the keytab, and neither reads nor overwrites the user's own tickets.
    os.environ["KRB5_CLIENT_KTNAME"] = config.keytab
    os.environ["KRB5CCNAME"] = "MEMORY:knnstream"
