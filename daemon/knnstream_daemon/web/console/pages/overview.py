"""The first screen, on how the model is doing and what to do next, and its rising topics."""

import time
from operator import attrgetter

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.errors import InputError, TryLater
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.results import RisingTopic
from knnstream.review.accuracy import accuracy
from knnstream.review.survey import Quality, Survey
from knnstream_daemon.operations.rising import adopt_messages, find_topic, list_topics
from knnstream_daemon.service.teacher import Ledger, shared_ledger
from knnstream_daemon.web.console.rendering import WEAK, url
from knnstream_daemon.web.console.visit import LabelNames, Visit
from knnstream_daemon.web.services import Services

_SMALL = 10  # examples
_TOPICS, _WEAKEST = 6, 4


@get("/")
async def overview(visit: NamedDependency[Visit]) -> Response[str]:
    services = visit.services
    survey = await visit.survey()
    facts = await services.model.read(lambda model: _facts(model, survey))
    topics = (await current_topics(services))[:_TOPICS]
    waiting = len(services.review)
    facts["teacher"] = await _teachers_day(services)
    return visit.page("overview.html", survey=survey, topics=topics, waiting=waiting, **facts)


async def _teachers_day(services: Services) -> Ledger | None:
    """None if no process has had a teacher today, or while the store is down."""
    try:
        ledger = await services.model.write(lambda _: shared_ledger(services.model.store).read())
    except TryLater:
        return None
    return ledger if ledger.usage.on(time.time()) == ledger.usage else None


def _facts(model: Model, survey: Survey) -> dict[str, object]:
    categories = sorted(model.categories(), key=attrgetter("size"))
    return {
        "counts": model.counts(),
        "accuracy": accuracy(model),
        "discovered": [each for each in reversed(categories) if each.kind == "discovered"],
        "small": [each for each in categories if each.kind == "taught" and 0 < each.size < _SMALL],
        "suspects": len(survey.open_doubts(model)),
        "weakest": _weakest(model, survey),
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


async def current_topics(services: Services) -> list[RisingTopic]:
    """They are kept in the store, so there are none to show while it is down."""
    store = services.model.store
    try:
        return await services.model.write(lambda pipeline: list_topics(store, pipeline.model))
    except TryLater:
        return []


@get("/topic")
async def topic(visit: NamedDependency[Visit]) -> Response[str]:
    model = visit.services.model
    found = await model.write(lambda pipeline: _topic(visit, pipeline))
    names = await model.read(LabelNames.of)
    taught = await model.read(lambda it: sum(each.id in it.examples for each in found.messages))
    return visit.page("topic.html", topic=found, names=names, taught=taught)


@post("/topic/adopt")
async def adopt_topic(visit: NamedDependency[Visit]) -> Redirect:
    target, ticked = visit.fields["target"], set(visit.fields.all("member"))

    def adopt(pipeline: Pipeline) -> int:
        found = _topic(visit, pipeline)
        # Nobody has looked at the messages that came after the page was made.
        others = [each.id for each in found.messages if each.id not in ticked]
        return adopt_messages(visit.services.model.store, pipeline.replica, found, target, others)

    count = await visit.services.model.write(adopt)
    notice = visit.say("Taught {count:example|examples} as “{label}”.", count=count, label=target)
    return visit.go(url("/category", label=target), notice)


def _topic(visit: Visit, pipeline: Pipeline) -> RisingTopic:
    id = visit.fields["id"]
    if (found := find_topic(visit.services.model.store, pipeline.model, id)) is None:
        raise InputError(f"there is no rising topic {id!r}", "no_topic")
    return found
