"""Gives all of a process's Kafka clients one bearer token, and renews it in time."""

import functools
import logging
import re
import threading
import time
from collections.abc import Callable, Mapping

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from knnstream.errors import SettingsError
from knnstream_daemon.config.kafka_security import KafkaSecurity
from knnstream_daemon.kafka.sasl.sources import (
    EndpointTokens,
    FileTokens,
    MskTokens,
    Token,
    TokenUnavailable,
)

log = logging.getLogger("knnstream")

# A client authenticates again after 85% of its session, and must then get a newer token.
RENEW_AFTER_SHARE = 0.5
RETRY_SECONDS = 1.0
_BEARER = re.compile("[!-~]+")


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


def token_provider(security: KafkaSecurity) -> TokenProvider:
    """Equal settings share a provider."""
    return _shared_provider(msgspec.json.encode(security))


@functools.cache
def _shared_provider(settings: bytes) -> TokenProvider:
    security = msgspec.json.decode(settings, type=KafkaSecurity)
    oauth = security.oauth
    if security.aws_region:
        return TokenProvider(MskTokens(security.aws_region), {})
    source = FileTokens(oauth.token_file) if oauth.token_file else EndpointTokens(oauth)
    return TokenProvider(source, oauth.extensions)
