"""The routes of the API, a file a subject. docs/api.md describes them."""

from litestar import Router
from litestar.di import Provide

from knnstream_daemon.web.api import categories, examples, files, history, messages, probes, review
from knnstream_daemon.web.api.shapes import Change, check_request
from knnstream_daemon.web.gate import handlers_in

_SUBJECTS = (messages, examples, categories, files, review, history)

ROUTES = [
    Router(
        "/v1",
        route_handlers=handlers_in(*_SUBJECTS),
        before_request=check_request,
        dependencies={"change": Provide(Change, sync_to_thread=False)},
    ),
    Router("/", route_handlers=handlers_in(probes)),
]
