"""Connects to Redis, and turns its failures into ours. No error gives away a password."""

import logging
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.connection import URL_QUERY_ARGUMENT_PARSERS, ConnectionPool, parse_url
from redis.exceptions import NoPermissionError, ResponseError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, SentinelConnectionPool

from knnstream.errors import SettingsError, StateError, TryLater
from knnstream.model.pauses import pause
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.config.security import Login

REDIS_PORT, SENTINEL_PORT = 6379, 26379
# A hung sentinel must leave time to ask the next.
MAX_WAIT_SECONDS = 2.0
WATCH_SECONDS = 1.0

# An unescaped / ? or # in a password does not fit, as it would become part of a host or a name.
_URL = re.compile(
    r"(?P<scheme>rediss?)(?P<sentinel>\+sentinel)?://(?P<login>[^/?#]*@)?(?P<hosts>[^/?#@]+)"
    r"(?(sentinel)/(?P<name>[^/?#@]+))(/(?P<database>\d*))?/?(?P<query>\?[^@]*)?",
    re.IGNORECASE,
)
_TRANSIENT = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.MasterDownError,
)
# Before Redis 7, the code of a command that fails in a script stands inside a general error.
_TRANSIENT_CODE = re.compile(r"\b(BUSY|MISCONF|NOREPLICAS|READONLY|MASTERDOWN)\b")
_FULL = (
    "is full: raise its maxmemory, "
    "or make room with `knnstream categories delete` or `knnstream state prune`"
)
_RESERVED = ("decode_responses", "retry")
_BAD_URL = (
    "state.url is not a valid Redis URL, such as redis://host:6379/0 or "
    "redis+sentinel://host1,host2/mymaster/0; percent-encode a password, or set state.password"
)

log = logging.getLogger("knnstream")


class RedisUrl(NamedTuple):
    servers: list[tuple[str, int]]  # Redis itself, or its sentinels.
    primary: str  # The name under which they monitor it. Empty without sentinels.
    options: dict[str, Any]  # For the connection to Redis.
    address: str  # The URL without its credentials and options.

    @classmethod
    def parse(cls, url: str) -> "RedisUrl":
        if not (found := _URL.fullmatch(url)):
            raise SettingsError(_BAD_URL)
        scheme, sentinel, login, hosts, name, _, database, query = found.groups("")
        port, database = SENTINEL_PORT if sentinel else REDIS_PORT, database or "0"
        try:
            parts = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
            servers = [(part.hostname or "", part.port or port) for part in parts]
            options = parse_url(f"{scheme}://{login}/{database}{query}")  # type: ignore[no-untyped-call]
        except ValueError:
            raise SettingsError(_BAD_URL) from None
        if not all(host for host, _ in servers) or (len(servers) > 1 and not sentinel):
            raise SettingsError(_BAD_URL)
        path = f"/{name}" if sentinel else "" if parts[0].port else f":{port}"
        address = f"{scheme}{sentinel}://{hosts}{path}/{database}"
        return cls(servers, unquote(name), options, address)


class Sentinels:
    """Stands in for redis-py's `Sentinel`, whose errors hide the cause.

    That one raises the same error for a wrong password, a misspelt name and a failover, with a
    thousand characters of connection options for each sentinel. Nor is it safe for threads.
    The primary's TLS and socket `options` hold for the sentinels too.
    """

    def __init__(self, url: RedisUrl, login: Login, options: dict[str, Any]) -> None:
        options["ssl"] = options.pop("connection_class", None) is not None
        shared = {k: v for k, v in options.items() if k.startswith(("ssl", "socket_", "retry"))}
        for key in ("socket_timeout", "socket_connect_timeout"):
            shared[key] = min(shared[key] or MAX_WAIT_SECONDS, MAX_WAIT_SECONDS)
        shared |= {"username": login.username, "password": login.read("password"), "protocol": 2}
        self._url = url
        self._clients: Sequence[Any] = [redis.Redis(*each, **shared) for each in url.servers]
        self.pool: Any = SentinelConnectionPool(url.primary, self, **options)  # type: ignore[no-untyped-call]
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="sentinel", daemon=True).start()

    def discover_master(self, name: str) -> tuple[str, int]:
        """The primary's address, from the first sentinel that holds it to be up."""
        causes, is_transient, clients = [], False, self._clients
        for client in clients:
            try:
                state = client.sentinel_masters().get(name)
            except (exceptions.AuthenticationError, exceptions.NoPermissionError):
                causes.append("refused the username and password of state.sentinel, or needs them")
            except exceptions.ResponseError:
                causes.append("is no Sentinel, or does not allow SENTINEL MASTERS")
            except exceptions.RedisError as error:
                causes.append(f"is unavailable: {error}")
                is_transient = True
            else:
                if state and not state["is_sdown"] and not state["is_odown"]:
                    self._clients = [client, *(each for each in clients if each is not client)]
                    return state["ip"], state["port"]
                causes.append("sees the primary down" if state else f"monitors no {name!r}")
                is_transient = is_transient or bool(state)
        told = "; ".join(
            "{host}:{port} ".format_map(client.get_connection_kwargs()) + cause
            for client, cause in zip(clients, causes, strict=True)
        )
        if is_transient:
            raise MasterNotFoundError(told)
        raise StateError(f"no primary for {self._url.address}: {told}")

    def close(self) -> None:
        self._closed.set()
        for client in self._clients:
            client.close()

    def _watch(self) -> None:
        """A replaced primary takes writes, and loses them, until Sentinel reaches and demotes it.

        No error reveals that, so the address is polled. A new one drops the old connections.
        """
        while not self._closed.wait(WATCH_SECONDS):
            with suppress(Exception):  # The next command reports it; this thread must live on.
                self.pool.get_master_address()


class RedisClient:
    def __init__(self, config: StateConfig) -> None:
        url = RedisUrl.parse(config.url)
        if config.sentinel != Login() and not url.primary:
            raise SettingsError("state.sentinel needs a redis+sentinel:// URL")
        self.address, options = url.address, _options(config) | url.options
        try:
            self._sentinels = Sentinels(url, config.sentinel, options) if url.primary else None
            place: Any = dict(zip(("host", "port"), url.servers[0], strict=True))
            pool = self._sentinels.pool if self._sentinels else ConnectionPool(**options | place)
            pool.connection_class(**pool.connection_kwargs)  # checks the options, without I/O
        except (TypeError, exceptions.RedisError) as error:
            raise SettingsError(f"state.client_options: {error}") from None
        self.redis = redis.Redis.from_pool(pool)
        self._denied: set[str] = set()
        self._password = pool.connection_kwargs.get("password")
        self._prefix = config.prefix
        self._registered = cache(self.redis.register_script)

    def run(self, script: str, key_names: Iterable[str], *arguments: Any) -> Any:
        """Run a Lua script on these keys of the state."""
        keys = [self.key(name) for name in key_names]
        with self.failures():
            return self._registered(script)(keys, arguments)

    def try_command(self, otherwise: str, command: str, *arguments: str) -> Any:
        """An ACL may deny it, or the server's config may have renamed it. That is logged once."""
        with self.failures():
            try:
                return self.redis.execute_command(command, *arguments)  # type: ignore[no-untyped-call]
            except ResponseError as error:
                if not isinstance(error, NoPermissionError) and "unknown command" not in str(error):
                    raise
        if command not in self._denied:
            self._denied.add(command)
            log.warning("Redis at %s denies %s, so %s", self.address, command, otherwise)
        return None

    def key(self, name: str) -> str:
        return f"{self._prefix}:{{state}}:{name}"

    def close(self) -> None:
        if self._sentinels:
            self._sentinels.close()
        self.redis.close()

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Raise TryLater for a transient failure, and StateError for one that needs a person."""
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
            if isinstance(error, _TRANSIENT) or _TRANSIENT_CODE.search(cause):
                raise TryLater(f"Redis at {self.address} is unavailable: {cause}") from None
            raise StateError(f"Redis at {self.address} refused a command: {cause}") from None


def _options(config: StateConfig) -> dict[str, Any]:
    options: dict[str, Any] = {
        "username": config.username,
        "password": config.read("password"),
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
    for key, value in config.client_options.items():
        if key in _RESERVED:
            raise SettingsError(f"state.client_options.{key}: knnstream sets this option itself")
        try:  # The config holds text, as a URL does.
            read: Any = URL_QUERY_ARGUMENT_PARSERS.get(key, str)
            options[key] = read(value) if isinstance(value, str) else value
        except ValueError as error:
            raise SettingsError(f"state.client_options.{key}: {error}") from None
    return options
