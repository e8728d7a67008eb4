"""Where a bearer token comes from: an OAuth endpoint, a file, or AWS's signer."""

import base64
import re
import ssl
import time
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlencode
from urllib.request import HTTPSHandler, Request, build_opener

import msgspec
from kafka.errors import KafkaConnectionError

from knnstream.errors import SettingsError, needs_extra
from knnstream_daemon.config.credentials import read_secret
from knnstream_daemon.config.kafka_security import OAuthConfig

# A token is fetched on the client's I/O thread, whose heartbeats wait meanwhile.
TIMEOUT_SECONDS = 4
MAX_REPLY_BYTES = 1024 * 1024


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
        client = (quote(x, safe="") for x in (config.client_id or "", config.read_client_secret()))
        basic = base64.b64encode(":".join(client).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        return request


class FileTokens:
    """The file is read for each authentication, since something else renews it."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __call__(self) -> Token:
        return Token(read_secret("token_file", self._path).strip(), 0)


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
