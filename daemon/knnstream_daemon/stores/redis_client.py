"""Connecting to Redis, and turning its failures into ours without giving away a password."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from knnstream.errors import SettingsError, StateError, TryLater
from knnstream_daemon.config import StateConfig

_PASSING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.MasterDownError,
)
_PASSING_CODES = ("BUSY", "MISCONF", "NOREPLICAS")
_BAD_URL = "state.url is not a valid Redis URL; percent-encode a password, or set state.password"


class RedisClient:
    def __init__(self, config: StateConfig) -> None:
        self.address = _address(config.url)
        options = _options(config)
        try:
            self.redis = redis.Redis.from_url(config.url, **options)
            pool = self.redis.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # checks the options, without I/O
        except ValueError:
            raise SettingsError(_BAD_URL) from None
        except (TypeError, exceptions.RedisError) as error:
            raise SettingsError(f"state.client_options: {error}") from None
        self._password = pool.connection_kwargs.get("password")

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Raise TryLater for what may pass, and StateError for what someone must mend."""
        try:
            yield
        except exceptions.AuthenticationError:
            raise StateError(
                f"Redis at {self.address} refused the username and password, or needs them"
            ) from None
        except exceptions.RedisError as error:
            cause = str(error).replace(self._password, "***") if self._password else str(error)
            if isinstance(error, _PASSING) or cause.startswith(_PASSING_CODES):
                raise TryLater(f"Redis at {self.address} is unavailable: {cause}") from None
            raise StateError(f"Redis at {self.address} refused a command: {cause}") from None


def _address(url: str) -> str:
    """The URL without its credentials and options."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise SettingsError(_BAD_URL) from None
    # An unescaped / ? or # in a password would make part of it the host or the path.
    database = parts.path.strip("/") or "0"
    if not parts.hostname or not database.isdigit() or "@" in parts.query + parts.fragment:
        raise SettingsError(_BAD_URL)
    host = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{host}{'' if port else ':6379'}/{database}"


def _options(config: StateConfig) -> dict[str, Any]:
    options: dict[str, Any] = {
        "username": config.username,
        "password": config.read_password(),
        "protocol": 2,
        "socket_timeout": config.timeout_seconds,
        "socket_connect_timeout": config.timeout_seconds,
        # A dropped connection is tried once more. A timeout is not, so that waits stay bounded.
        "retry": Retry(NoBackoff(), 1, supported_errors=(exceptions.ConnectionError,)),
    }
    for key, option, path in [
        ("ca_file", "ssl_ca_certs", config.ca_file),
        ("cert_file", "ssl_certfile", config.cert_file),
        ("key_file", "ssl_keyfile", config.key_file),
    ]:
        if path is None:
            continue
        if not config.url.lower().startswith("rediss://"):
            raise SettingsError(f"state.{key} needs a rediss:// URL")
        if not Path(path).is_file():
            raise SettingsError(f"state.{key}: there is no file {path}")
        options[option] = path
    return options | config.client_options
