"""The routes of the API, a file a subject. docs/api.md describes them."""

from litestar import Router
from litestar.di import Provide

from knnstream_daemon.web.api import categories, examples, files, history, messages, probes, review
from knnstream_daemon.web.api.shapes import Change, ChangeOfQuestion, check_request
from knnstream_daemon.web.gate import handlers_in

_SUBJECTS = {ChangeOfQuestion: (examples, categories), Change: (messages, files, review, history)}

ROUTES = [
    *(
        Router(
            "/v1",
            route_handlers=handlers_in(*subjects),
            before_request=check_request,
            dependencies={"change": Provide(change, sync_to_thread=False)},
        )
        for change, subjects in _SUBJECTS.items()
    ),
    Router("/", route_handlers=handlers_in(probes)),
]
