"""The first screen: how the model is doing, and what to do next."""

from operator import attrgetter

from litestar import Response, get
from litestar.di import NamedDependency

from knnstream.model.model import Model
from knnstream.review.accuracy import accuracy
from knnstream.review.quality import Quality
from knnstream.review.survey import Survey
from knnstream_daemon.web.console.pages.topics import current_topics
from knnstream_daemon.web.console.rendering import WEAK
from knnstream_daemon.web.console.visit import Visit, latest_survey

_SMALL = 10  # examples
_TOPICS, _WEAKEST = 6, 4


@get("/")
async def overview(visit: NamedDependency[Visit]) -> Response[str]:
    services = visit.services
    survey = await latest_survey(services)
    facts = await services.model.read(lambda model: _facts(model, survey))
    topics = (await current_topics(services))[:_TOPICS]
    waiting = len(services.review)
    return visit.page("overview.html", survey=survey, topics=topics, waiting=waiting, **facts)


def _facts(model: Model, survey: Survey | None) -> dict[str, object]:
    categories = sorted(model.categories(), key=attrgetter("size"))
    return {
        "counts": model.counts(),
        "accuracy": accuracy(model),
        "discovered": [each for each in reversed(categories) if each.kind == "discovered"],
        "small": [each for each in categories if each.kind == "taught" and 0 < each.size < _SMALL],
        "suspects": len(survey.open_suspects(model)) if survey else 0,
        "weakest": _weakest(model, survey) if survey else [],
    }


def _weakest(model: Model, survey: Survey) -> list[tuple[str, Quality]]:
    """Small categories are left out: their figures are mostly chance."""
    weak = [
        (quality.recall, label)
        for label, quality in survey.quality.items()
        if label in model.taxonomy.members and quality.examples >= _SMALL
        if quality.recall is not None and quality.recall < WEAK
    ]
    return [(label, survey.quality[label]) for _, label in sorted(weak)[:_WEAKEST]]
