"""Refuses what Litestar would pass over or fail on, before a handler is called."""

from knnstream.messages.decoding import decode_record
from knnstream.messages.message import BadMessage
from knnstream_daemon.web.problems import Refusal
from knnstream_daemon.web.sessions import AnyRequest


async def check_request(request: AnyRequest) -> None:
    if request.scope["query_string"]:
        _check_query(request)
    if "data" in request.route_handler.parsed_fn_signature.parameters:
        try:
            decode_record((await request.body()).decode(errors="replace"))
        except BadMessage as problem:
            raise Refusal(400, problem.reason, str(problem)) from None


def _check_query(request: AnyRequest) -> None:
    """A misspelt `dry_run` must not go unnoticed."""
    route = (request.app.openapi_schema.paths or {})[request.scope["path_template"]]
    parameters = getattr(route, request.method.lower()).parameters or ()
    known = [each.name for each in parameters if each.param_in == "query"]
    for name in request.query_params.keys() - set(known):
        takes = ", ".join(known) or "none"
        raise Refusal(400, "bad_request", f"there is no parameter {name!r}: it takes {takes}")
