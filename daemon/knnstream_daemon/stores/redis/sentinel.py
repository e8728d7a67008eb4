"""Finds a Redis primary through Sentinel, and follows it when it changes."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import redis
from redis import exceptions
from redis.connection import parse_url
from redis.sentinel import MasterNotFoundError, SentinelConnectionPool

from knnstream.errors import SettingsError, StateError
from knnstream_daemon.config.credentials import Login

SCHEMES = ("redis+sentinel://", "rediss+sentinel://")
DEFAULT_PORT = 26379
# A hung sentinel must leave time to ask the next.
MAX_WAIT_SECONDS = 2.0
WATCH_SECONDS = 1.0

_BAD_URL = (
    "state.url is not a valid Sentinel URL, such as redis+sentinel://host1:26379,host2/mymaster/0; "
    "percent-encode a password, or set state.password"
)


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
            raise SettingsError(_BAD_URL) from None
        # An unescaped / ? or # in a password would make part of it the host or the name.
        is_cut = "@" in rest or options.pop("host", None) != "primary"
        if is_cut or not name or not database.isdigit() or not all(h for h, _ in sentinels):
            raise SettingsError(_BAD_URL)
        options["ssl"] = scheme.lower().startswith("rediss")
        return cls(sentinels, unquote(name), options, f"{scheme}://{hosts}/{name}/{database}")


class Sentinels:
    """Stands in for redis-py's `Sentinel`, which reports a wrong password as a missing primary.

    `options` are those of the primary, whose TLS and socket options hold for the sentinels too.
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
        causes, is_passing, clients = [], False, self._clients
        for client in clients:
            try:
                state = client.sentinel_masters().get(name)
            except (exceptions.AuthenticationError, exceptions.NoPermissionError):
                causes.append("refused the username and password of state.sentinel, or needs them")
            except exceptions.ResponseError:
                causes.append("is no Sentinel, or does not allow SENTINEL MASTERS")
            except exceptions.RedisError as error:
                causes.append(f"is unavailable: {error}")
                is_passing = True
            else:
                if state and not state["is_sdown"] and not state["is_odown"]:
                    self._clients = [client, *(each for each in clients if each is not client)]
                    return state["ip"], state["port"]
                causes.append("sees the primary down" if state else f"monitors no {name!r}")
                is_passing = is_passing or bool(state)
        told = "; ".join(
            "{host}:{port} ".format_map(client.get_connection_kwargs()) + cause
            for client, cause in zip(clients, causes, strict=True)
        )
        if is_passing:
            raise MasterNotFoundError(told)
        raise StateError(f"no primary for {self._url.address}: {told}")

    def close(self) -> None:
        self._closed.set()
        for client in self._clients:
            client.close()

    def _watch(self) -> None:
        """A replaced primary takes writes, and loses them, until Sentinel reaches and demotes it.

        So no error says that it is time to move. Asking drops the connections to an old address.
        """
        while not self._closed.wait(WATCH_SECONDS):
            with suppress(Exception):  # The next command reports it; this thread must live on.
                self.pool.get_master_address()
