"""Puts the routes, the services and the gate together."""

from importlib.metadata import version
from typing import Any

from litestar import Litestar, Response
from litestar.di import Provide

from knnstream_daemon.monitoring.web_metrics import WebMetrics
from knnstream_daemon.web import api, console
from knnstream_daemon.web.api.document import openapi_config
from knnstream_daemon.web.gate import Gate
from knnstream_daemon.web.guard import Guard
from knnstream_daemon.web.limits import MAX_BODY_BYTES
from knnstream_daemon.web.problems import is_for_programs, refusal_of
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.sessions import AnyRequest, Sessions


def create_app(services: Services, sessions: Sessions) -> Gate:
    """A handler gets `services` and `sessions` by naming them as parameters."""
    app = Litestar(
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
