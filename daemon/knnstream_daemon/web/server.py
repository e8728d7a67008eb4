"""Brings the server up and down. Until it listens, any failure ends the process with one line."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from typing import Any

import uvicorn
from litestar import Litestar, Response
from litestar.di import Provide

from knnstream.atomic import scratch_folder
from knnstream.errors import SettingsError
from knnstream.events import Document, Learn
from knnstream.messages.parser import Parser
from knnstream.model.model import warm_up
from knnstream.pipeline import Pipeline
from knnstream.review.search import search
from knnstream.sample import SAMPLE_STREAM
from knnstream_daemon.config.schema import Config, MetricsConfig, ServeConfig
from knnstream_daemon.kafka.topics import Cluster
from knnstream_daemon.monitoring.health import Health, serving
from knnstream_daemon.monitoring.metrics import Metrics, WebMetrics
from knnstream_daemon.operations.opening import open_or_create
from knnstream_daemon.service.startup import refuse_lost_state
from knnstream_daemon.stores import open_store
from knnstream_daemon.web import api, console
from knnstream_daemon.web.api.shapes import openapi_config
from knnstream_daemon.web.gate import Gate, Guard
from knnstream_daemon.web.limits import MAX_BODY_BYTES
from knnstream_daemon.web.problems import is_for_programs, refusal_of
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.services.topics import names_kafka
from knnstream_daemon.web.sessions import AnyRequest, Sessions

FINISH_SECONDS = 10  # How long the requests under way may take, once it is told to stop.
KEEP_ALIVE_SECONDS = 75  # Longer than a proxy's 60, so that the proxy closes first.

_LEFT_ONE_IN = 3


class Server:
    """Serves one state."""

    def __init__(self, services: Services, listener: socket.socket) -> None:
        config = services.config.serve
        self.services = services
        self.sessions = Sessions(config, services.model.store.people)
        self.token = self.sessions.token
        self.url = _url(config.host, listener.getsockname()[1])
        self.app = create_app(services, self.sessions)
        self._listener = listener
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                _guarded(self.app, services, self.sessions),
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
        folder = stack.enter_context(scratch_folder())  # for uploads and exports
        listener = stack.enter_context(_bind(config.serve))
        if (port := config.serve.metrics_port) is not None:
            where = MetricsConfig(config.metrics.host, port)
            stack.enter_context(serving(where, metrics.registry, health))
        store = stack.enter_context(open_store(config.state))
        if store.serves_daemons and names_kafka(config) and not (start_empty or store.exists()):
            # An empty state in place of a lost one would keep the daemons from noticing.
            with closing(Cluster(config.kafka)) as cluster:
                refuse_lost_state(store, cluster, config.kafka)
        warm_up()
        replica = open_or_create(store, config, write=True, reseed=True)
        services = Services(config, store, replica, metrics, folder)
        stack.callback(services.finish)
        search(replica.model, "a", limit=0)  # The first search is slow: it builds a look-up table.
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


def create_app(services: Services, sessions: Sessions) -> Litestar:
    """A handler gets `services` and `sessions` by naming them as parameters."""
    return Litestar(
        [*api.ROUTES, console.router()],
        dependencies={
            "services": Provide(lambda: services, sync_to_thread=False),
            "sessions": Provide(lambda: sessions, sync_to_thread=False),
        },
        exception_handlers={Exception: _answer_failure},
        request_max_body_size=MAX_BODY_BYTES,
        openapi_config=openapi_config(version("knnstream")),
        logging_config=None,
        debug=False,
    )


def _guarded(app: Litestar, services: Services, sessions: Sessions) -> Gate:
    metrics = WebMetrics(services.metrics.registry)
    metrics.can_teach.set_function(lambda: services.model.problem is None)
    metrics.jobs.set_function(lambda: services.jobs.running)
    metrics.review_queue.set_function(lambda: len(services.review))
    return Gate(app, Guard(sessions, services.config.serve), metrics, _answer_failure)


def _answer_failure(request: AnyRequest, error: Exception) -> Response[Any]:
    refusal = refusal_of(error)
    is_browser = "text/html" in request.headers.get("accept", "")
    if is_browser and not is_for_programs(request.scope["path"]):
        return console.problem_page(request, refusal)
    return refusal.as_json()


def teach_part_of_sample(config: Config) -> list[Document]:
    """Stream the sample, but for a third of its labelled messages. Return what awaits a label."""
    messages = [Parser().parse(line) for line in SAMPLE_STREAM.read_bytes().splitlines()]
    corrected = {m.teaching.id for m in messages if m.teaching and not m.document}
    left = [m.teaching.id for m in messages if isinstance(m.teaching, Learn)][::_LEFT_ONE_IN]
    streamed = [m for m in messages if not (m.teaching and m.teaching.id in {*left} - corrected)]
    with open_store(config.state) as store:
        replica = open_or_create(store, config, write=True)
        Pipeline(replica).process(streamed)
    model = replica.model
    return [m.document for m in messages if m.document and m.document.id not in model.examples]
