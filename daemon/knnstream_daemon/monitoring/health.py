"""The liveness and readiness probes, and the server of /healthz, /readyz and /metrics."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import MetricsHandler

from knnstream.errors import SettingsError
from knnstream_daemon.config.schema import MetricsConfig


class Health:
    def __init__(self, stall_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._stall_seconds = stall_seconds
        self._clock = clock
        self._advanced_at: float | None = None
        self._problems = frozenset({"starting"})

    def advance(self) -> None:
        self._advanced_at = self._clock()

    def set_problem(self, name: str, present: bool) -> None:
        # Replaced, not changed, because the probes read it on another thread.
        self._problems = self._problems | {name} if present else self._problems - {name}

    def seconds_since_advance(self) -> float:
        """Zero until the loop starts: loading a large state is no reason to be restarted."""
        return 0.0 if self._advanced_at is None else self._clock() - self._advanced_at

    def why_not_alive(self) -> list[str]:
        return ["stalled"] if self.seconds_since_advance() > self._stall_seconds else []

    def why_not_ready(self) -> list[str]:
        return self.why_not_alive() + sorted(self._problems)


@contextmanager
def serving(config: MetricsConfig, registry: CollectorRegistry, health: Health) -> Iterator[int]:
    """Serve on a thread. Yields the port, which the system picks if the config says 0."""
    try:
        server = _Server(config, registry, health)
    except OSError as error:
        raise SettingsError(
            f"cannot serve metrics on {config.host}:{config.port}: {error.strerror}; "
            "change metrics.host or metrics.port"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, config: MetricsConfig, registry: CollectorRegistry, health: Health) -> None:
        self.address_family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        self.registry = registry
        self.probes = {"/healthz": health.why_not_alive, "/readyz": health.why_not_ready}
        super().__init__((config.host, config.port), _Handler)


class _Handler(MetricsHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # a prober that hangs up is not worth a traceback
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self.registry = self.server.registry
            super().do_GET()
        elif path not in self.server.probes:
            self._answer(HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n")
        elif problems := self.server.probes[path]():
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{', '.join(problems)}\n".encode())
        else:
            self._answer(HTTPStatus.OK, b"ok\n")

    def _answer(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
