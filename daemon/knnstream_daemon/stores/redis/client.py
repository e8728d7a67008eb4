"""Connects to Redis, checks how it keeps data, and turns its failures into ours.

No error gives away a password.
"""

import inspect
import logging
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args
from urllib.parse import unquote, urlsplit

import msgspec
import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError, ResponseError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, SentinelConnectionPool

from knnstream.errors import SettingsError, StateError, TryLater
from knnstream.model.pauses import pause
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.config.security import Login

SENTINEL_SCHEMES = ("redis+sentinel://", "rediss+sentinel://")
DEFAULT_PORT = 26379
# A hung sentinel must leave time to ask the next.
MAX_WAIT_SECONDS = 2.0
WATCH_SECONDS = 1.0

_BAD_SENTINEL_URL = (
    "state.url is not a valid Sentinel URL, such as redis+sentinel://host1:26379,host2/mymaster/0; "
    "percent-encode a password, or set state.password"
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
_BAD_URL = "state.url is not a valid Redis URL; percent-encode a password, or set state.password"

log = logging.getLogger("knnstream")

_NEARLY_FULL = 0.75  # Of maxmemory.


class SentinelUrl(NamedTuple):
    sentinels: list[tuple[str, int]]
    primary: str  # The name under which the sentinels monitor it.
    options: dict[str, Any]  # For the connection to the primary.
    address: str  # The URL without its credentials and options.

    @classmethod
    def parse(cls, url: str) -> "SentinelUrl":
        """Read `redis+sentinel://[user:password@]host[:port],.../name[/database][?options]`."""
        scheme, _, rest = url.partition("://")
        authority, _, rest = rest.partition("/")
        path, _, query = rest.partition("?")
        login, at, hosts = authority.rpartition("@")
        name, _, database = path.rstrip("/").partition("/")
        database = database or "0"
        try:
            parts = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
            sentinels = [(part.hostname or "", part.port or DEFAULT_PORT) for part in parts]
            options = parse_url(f"redis://{login}{at}primary/{database}?{query}")  # type: ignore[no-untyped-call]
        except ValueError:
            raise SettingsError(_BAD_SENTINEL_URL) from None
        # An unescaped / ? or # in a password would make part of it the host or the name.
        is_cut = "@" in rest or options.pop("host", None) != "primary"
        if is_cut or not name or not database.isdigit() or not all(h for h, _ in sentinels):
            raise SettingsError(_BAD_SENTINEL_URL)
        options["ssl"] = scheme.lower().startswith("rediss")
        return cls(sentinels, unquote(name), options, f"{scheme}://{hosts}/{name}/{database}")


class Sentinels:
    """Stands in for redis-py's `Sentinel`, whose errors hide the cause.

    That one raises the same error for a wrong password, a misspelt name and a failover, with a
    thousand characters of connection options for each sentinel. Nor is it safe for threads.
    The primary's TLS and socket `options` hold for the sentinels too.
    """

    def __init__(self, url: SentinelUrl, login: Login, options: dict[str, Any]) -> None:
        options = options | url.options
        shared = {k: v for k, v in options.items() if k.startswith(("ssl", "socket_", "retry"))}
        for key in ("socket_timeout", "socket_connect_timeout"):
            shared[key] = min(shared[key] or MAX_WAIT_SECONDS, MAX_WAIT_SECONDS)
        shared |= {"username": login.username, "password": login.read_password(), "protocol": 2}
        self._url = url
        self._clients: Sequence[Any] = [redis.Redis(*each, **shared) for each in url.sentinels]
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
        url = (
            SentinelUrl.parse(config.url)
            if config.url.lower().startswith(SENTINEL_SCHEMES)
            else None
        )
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
        self._prefix = config.prefix
        self._registered = cache(self.redis.register_script)

    def run(self, script: str, key_names: Iterable[str], *arguments: Any) -> Any:
        """Run a Lua script on these keys of the state."""
        keys = [self.key(name) for name in key_names]
        with self.failures():
            return self._registered(script)(keys, arguments)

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


class RedisPersistence:
    def __init__(self, client: RedisClient, accept_loss: bool) -> None:
        self._client = client
        self._accept_loss = accept_loss
        self._denied: set[str] = set()

    def check(self) -> None:
        """Raise StateError if Redis is set up to throw data away."""
        # The volatile policies only evict keys that expire, and a state's keys do not.
        if (policy := self._info("memory").get("maxmemory_policy", "")).startswith("allkeys"):
            raise StateError(
                f"Redis at {self._client.address} may evict the state "
                f"(maxmemory-policy is {policy}): set it to noeviction"
            )
        if self._info("persistence").get("aof_enabled") == 0 and not self._accept_loss:
            raise StateError(
                f"Redis at {self._client.address} has `appendonly no`, so its restart would lose "
                "imports and curation: set `appendonly yes` in its config, "
                "or accept that with state.accept_loss: true"
            )

    def is_nearly_full(self) -> bool:
        memory = self._info("memory")
        return bool(0 < _NEARLY_FULL * memory.get("maxmemory", 0) <= memory.get("used_memory", 0))

    def rewrite_files(self) -> bool:
        """Have Redis write its files afresh. False if a rewrite of older data is running."""
        info = self._info("persistence")
        if info.get("aof_rewrite_in_progress") or info.get("rdb_bgsave_in_progress"):
            return False
        consequence = "erased text stays in its files until it rewrites them"
        # Each command would create its file where Redis keeps none.
        if info.get("aof_enabled", not self._accept_loss):
            self._ask(consequence, "BGREWRITEAOF")
        if info.get("rdb_saves") or info.get("rdb_last_bgsave_time_sec", -1) >= 0:
            self._ask(consequence, "BGSAVE", "SCHEDULE")
        return True

    def _info(self, section: str) -> dict[str, Any]:
        return self._ask("its persistence and eviction are not checked", "INFO", section) or {}

    def _ask(self, consequence: str, command: str, *arguments: str) -> Any:
        """Run a command that an ACL may deny, or the server's config may have renamed."""
        with self._client.failures():
            try:
                return self._client.redis.execute_command(command, *arguments)  # type: ignore[no-untyped-call]
            except ResponseError as error:
                if not isinstance(error, NoPermissionError) and "unknown command" not in str(error):
                    raise
        if command not in self._denied:
            self._denied.add(command)
            log.warning("Redis at %s denies %s, so %s", self._client.address, command, consequence)
        return None
