"""Connecting to Redis, and turning its failures into ours without giving away a password."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlsplit

import msgspec
import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from knnstream.errors import SettingsError, StateError, TryLater
from knnstream.model.pauses import pause
from knnstream_daemon.config.credentials import Login
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.redis.sentinel import SCHEMES, Sentinels, SentinelUrl

_PASSING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.MasterDownError,
)
# Before Redis 7, the code of a command that fails in a script stands inside a general error.
_PASSING_CODE = re.compile(r"\b(BUSY|MISCONF|NOREPLICAS|READONLY|MASTERDOWN)\b")
_FULL = (
    "is full: raise its maxmemory, "
    "or make room with `knnstream categories delete` or `knnstream state prune`"
)
_RESERVED = ("decode_responses", "retry")
_BAD_URL = "state.url is not a valid Redis URL; percent-encode a password, or set state.password"


class RedisClient:
    def __init__(self, config: StateConfig) -> None:
        url = SentinelUrl.parse(config.url) if config.url.lower().startswith(SCHEMES) else None
        if url is None and config.sentinel != Login():
            raise SettingsError("state.sentinel needs a redis+sentinel:// URL")
        self.address = url.address if url else _address(config.url)
        options = _options(config)
        self._sentinels = None
        try:
            if url:
                self._sentinels = Sentinels(url, config.sentinel, options)
                self.redis = redis.Redis.from_pool(self._sentinels.pool)
            else:
                self.redis = redis.Redis.from_url(config.url, **options)
            pool = self.redis.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # checks the options, without I/O
        except SettingsError:
            raise
        except ValueError:
            raise SettingsError(_BAD_URL) from None
        except (TypeError, exceptions.RedisError) as error:
            raise SettingsError(f"state.client_options: {error}") from None
        self._password = pool.connection_kwargs.get("password")

    def close(self) -> None:
        if self._sentinels:
            self._sentinels.close()
        self.redis.close()

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Raise TryLater for what may pass, and StateError for what someone must mend."""
        try:
            with pause():
                yield
        except exceptions.AuthenticationError:
            raise StateError(
                f"Redis at {self.address} refused the username and password, or needs them"
            ) from None
        except exceptions.RedisError as error:
            # After a failover, the address leads to the new primary and this connection does not.
            self.redis.connection_pool.disconnect(inuse_connections=False)
            if isinstance(error, exceptions.OutOfMemoryError) or "-OOM " in str(error):
                raise TryLater(f"Redis at {self.address} {_FULL}") from None
            cause = str(error).replace(self._password, "***") if self._password else str(error)
            if isinstance(error, _PASSING) or _PASSING_CODE.search(cause):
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
        if not config.url.lower().startswith("rediss"):
            raise SettingsError(f"state.{key} needs a rediss:// URL")
        if not Path(path).is_file():
            raise SettingsError(f"state.{key}: there is no file {path}")
        options[option] = path
    return options | {key: _typed(key, value) for key, value in config.client_options.items()}


def _typed(key: str, value: Any) -> Any:
    """The config holds text. Give an option the type that redis-py declares for it."""
    if key in _RESERVED:
        raise SettingsError(f"state.client_options.{key}: knnstream sets this option itself")
    parameter = inspect.signature(redis.Redis.__init__).parameters.get(key)
    declared = (parameter.annotation, *get_args(parameter.annotation)) if parameter else ()
    if key == "ssl_min_version":
        declared = (int,)
    kind = next((kind for kind in (bool, int, float) if kind in declared), None)
    try:
        return msgspec.convert(value, kind, strict=False) if kind and value is not None else value
    except msgspec.ValidationError as error:
        raise SettingsError(f"state.client_options.{key}: {error}") from None
