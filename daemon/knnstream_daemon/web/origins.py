"""Tells our own pages' requests from those that another site makes a browser send."""

import functools
import ipaddress
import re
from collections.abc import Mapping

from knnstream_daemon.config.serve import ServeConfig

_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+?)\.?)(?::\d+)?")
SAFE_METHODS = ("GET", "HEAD")


@functools.lru_cache(maxsize=16)
def is_our_host(header: str, config: ServeConfig) -> bool:
    """False for a name that another site may have pointed at us, which is DNS rebinding.

    A server that faces a network cannot know its names, unless they are listed.

    >>> [is_our_host(name, ServeConfig()) for name in ("localhost:8400", "[::1]", "example.com")]
    [True, True, False]
    """
    if not (config.allowed_hosts or is_loopback(config.host)):
        return True
    if not (name := _name_of(header)):
        return False
    listed = map(_name_of, (config.host, *config.allowed_hosts))
    return is_loopback(name) or _address(name) is not None or name in listed


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.rpartition(".")[2] == "localhost"


def is_from_elsewhere(method: str, headers: Mapping[str, str]) -> bool:
    """Whether a page of another origin asked for more than following a link.

    Another port of this machine is another origin, though the browser sends it the same cookies.
    """
    if (site := headers.get("sec-fetch-site")) is not None:
        is_link = method in SAFE_METHODS and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not is_link
    # Browsers send that header only over TLS and to loopback.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def names_its_origin(headers: Mapping[str, str]) -> bool:
    """Every browser does so when it asks for a change."""
    return "origin" in headers or "sec-fetch-site" in headers


def _name_of(host: str) -> str:
    found = _HOST.fullmatch(host.lower())
    return (found["address"] or found["name"]) if found else ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
