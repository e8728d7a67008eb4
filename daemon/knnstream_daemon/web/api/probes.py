"""The probes, which need no token, the metrics, and the state at a glance."""

from litestar import Response, get
from msgspec import Struct
from prometheus_client.exposition import choose_encoder

from knnstream.events import FIRST
from knnstream.model.model import Model
from knnstream.results import ModelCounts
from knnstream.review.accuracy import Accuracy, accuracy
from knnstream_daemon.web.api.shapes import PROBLEMS, Injected, Question
from knnstream_daemon.web.sessions import AnyRequest


class Status(Struct):
    """`problem` says why nothing can be taught, while that is so."""

    can_teach: bool
    problem: str | None
    model_version: int
    counts: ModelCounts
    accuracy: Accuracy
    to_review: int


@get("/healthz", include_in_schema=False)
async def healthz(services: Injected) -> Response[str]:
    return _probe(services.metrics.health.why_not_alive(), "ok")


@get("/readyz", include_in_schema=False)
async def readyz(services: Injected) -> Response[str]:
    """It passes without the store, or a load balancer would stop the tagging that still works."""
    words = "ok" if services.model.problem is None else "ok, but cannot teach: the store is down"
    return _probe(services.metrics.health.why_not_ready(), words)


@get("/metrics", include_in_schema=False)
async def metrics(services: Injected, request: AnyRequest) -> Response[bytes]:
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(services.metrics.registry), headers={"content-type": content_type})


@get("/v1/status", responses=PROBLEMS)
async def status(services: Injected, question: Question = FIRST) -> Status:
    """Whether the server can teach, what the model holds, and how often it is right."""

    def look(model: Model) -> Status:
        problem, waiting = services.model.problem, len(services.review)
        return Status(not problem, problem, model.version, model.counts(), accuracy(model), waiting)

    return await services.model.of(question).read(look)


def _probe(problems: list[str], otherwise: str) -> Response[str]:
    words = ", ".join(problems) or otherwise
    return Response(f"{words}\n", status_code=503 if problems else 200, media_type="text/plain")
