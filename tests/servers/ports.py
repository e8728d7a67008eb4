"""Ports for the servers that tests start.

A port that the system picks may go to another process before its server has bound it, or while
that server is restarted. So each test process takes a block of its own, below the system's range.
"""

import atexit
import functools
import itertools
import socket

BLOCK_SIZE = 200
BLOCK_STARTS = range(20_000, 32_000, BLOCK_SIZE)


def free_port():
    for port in itertools.islice(_own_ports(), BLOCK_SIZE):
        with socket.socket() as probe:
            if _binds(probe, port):
                return port
    raise OSError("every port of this process's block is in use")


@functools.cache
def _own_ports():
    """A block belongs to the process that holds its first port for UDP, which no server uses."""
    claim = socket.socket(type=socket.SOCK_DGRAM)
    atexit.register(claim.close)
    for start in BLOCK_STARTS:
        if _binds(claim, start):
            return itertools.cycle(range(start, start + BLOCK_SIZE))
    raise OSError("every block of ports is taken")


def _binds(probe, port):
    try:
        probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True
