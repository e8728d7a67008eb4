"""Brings the server up and down. Until it listens, any failure ends the process with one line."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from knnstream.errors import SettingsError
from knnstream.events import Document
from knnstream.model.model import warm_up
from knnstream.review.search import search
from knnstream_daemon.config.schema import Config, MetricsConfig
from knnstream_daemon.config.serve import ServeConfig
from knnstream_daemon.kafka.clients import connect_admin
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.monitoring.server import serving
from knnstream_daemon.operations.opening import open_or_create
from knnstream_daemon.service.startup import refuse_lost_state
from knnstream_daemon.stores import open_store
from knnstream_daemon.web.app import create_app
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.services.topics import names_kafka
from knnstream_daemon.web.sessions import Sessions

FINISH_SECONDS = 10  # How long the requests under way may take, once it is told to stop.
KEEP_ALIVE_SECONDS = 75  # Longer than a proxy's 60, so that the proxy closes first.


class Server:
    """Serves one state. `token` is the config's, or else one made for this run."""

    def __init__(self, services: Services, listener: socket.socket) -> None:
        config = services.config.serve
        self.services = services
        self.token = config.token or secrets.token_hex(24)
        self.sessions = Sessions(self.token, config.tag_token)
        self.url = _url(config.host, listener.getsockname()[1])
        self._listener = listener
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                create_app(services, self.sessions),
                http="h11",  # It has a limit on the size of headers.
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,  # An address may hold a text that was searched for.
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=FINISH_SECONDS,
            )
        )

    def run(self, on_ready: Callable[[], None], to_review: Sequence[Document] = ()) -> None:
        """Serve until `stop`."""
        asyncio.run(self._serve(on_ready, to_review))

    def stop(self) -> None:
        """Safe in a signal handler, and on any thread."""
        self._uvicorn.should_exit = True

    async def _serve(self, on_ready: Callable[[], None], to_review: Sequence[Document]) -> None:
        async with self.services.running():
            await self.services.review.add(to_review)
            self._listener.listen(self._uvicorn.config.backlog)
            self.services.metrics.health.set_problem("starting", False)
            on_ready()
            await self._uvicorn.serve([self._listener])


@contextmanager
def open_server(config: Config, start_empty: bool = False) -> Iterator[Server]:
    """Take the port, and load the state or create it. Leaving writes a last snapshot."""
    health = Health(config.daemon.stall_seconds)
    metrics = Metrics(health, config.metrics.max_labels)
    with ExitStack() as stack:
        listener = stack.enter_context(_bind(config.serve))
        if (port := config.serve.metrics_port) is not None:
            where = MetricsConfig(config.metrics.host, port)
            stack.enter_context(serving(where, metrics.registry, health))
        store = stack.enter_context(open_store(config.state))
        if store.serves_daemons and names_kafka(config) and not (start_empty or store.exists()):
            # An empty state in place of a lost one would keep the daemons from noticing.
            with closing(connect_admin(config.kafka)) as admin:
                refuse_lost_state(store, admin, config.kafka)
        warm_up()
        replica = open_or_create(store, config, write=True, reseed=True)
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="knnstream-")))
        services = Services(config, store, replica, metrics, folder)
        stack.callback(services.upkeep.finish)
        search(replica.model, "a", limit=0)  # The first builds a table.
        yield Server(services, listener)


def _bind(config: ServeConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    # Only when the protocol is named does asyncio turn off the delay of small packets.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((config.host, config.port))
    except OSError as error:
        listener.close()
        raise SettingsError(
            f"cannot serve on {config.host}:{config.port}: {error.strerror}; "
            "change serve.host or serve.port"
        ) from None
    return listener


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
