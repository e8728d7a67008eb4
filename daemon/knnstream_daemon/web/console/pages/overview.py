"""The first screen, on how the model is doing and what to do next, and its rising topics."""

import time
from collections.abc import Sequence
from operator import attrgetter

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.errors import InputError, TryLater
from knnstream.events import Document, Learn
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.results import RisingTopic, TopicMessage
from knnstream.review.accuracy import accuracy
from knnstream.review.survey import Quality, Survey
from knnstream.rising.adoption import adoption
from knnstream_daemon.operations.rising import adopt_topic, find_topic, list_topics
from knnstream_daemon.service.teacher import Ledger, shared_ledger
from knnstream_daemon.web.console.rendering import WEAK, example_digest, url
from knnstream_daemon.web.console.visit import LabelNames, Visit
from knnstream_daemon.web.services import Services

_SMALL = 10  # examples
_WEAKEST = 4


@get("/")
async def overview(visit: NamedDependency[Visit]) -> Response[str]:
    services = visit.services
    survey = await visit.survey()
    facts = await services.model.read(lambda model: _facts(model, survey))
    topics = await current_topics(services)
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
    """They are kept in the store, so there are none to show while it is down.

    Those that still rise come first, and of each kind the largest.
    """
    store = services.model.store
    try:
        found = await services.model.write(lambda pipeline: list_topics(store, pipeline.model))
    except TryLater:
        return []
    return sorted(found, key=lambda each: (each.status == "ended", -each.rate))


@get("/topic")
async def topic(visit: NamedDependency[Visit]) -> Response[str]:
    model = visit.services.model
    found = await model.write(lambda pipeline: _topic(visit, pipeline))
    names = await model.read(LabelNames.of)
    taught = await model.read(lambda it: _examples(it, found.messages))
    return visit.page("topic.html", topic=found, names=names, taught=taught)


@post("/topic/adopt")
async def teach_topic(visit: NamedDependency[Visit]) -> Redirect:
    ticked, seen = visit.fields.members(), visit.fields.all("seen")

    def adopt(pipeline: Pipeline) -> list[Learn]:
        # A label that a message has got since the page was made stands.
        later = {e.id for e in _examples(pipeline.model, ticked) if example_digest(e) not in seen}
        if ticked and len(later) == len(ticked):
            raise InputError("the messages have been taught meanwhile", "members_gone")
        found, only = _topic(visit, pipeline), [each for each in ticked if each.id not in later]
        events = adoption(
            pipeline.model, found, visit.fields["target"], only=only, origin=visit.origin
        )
        adopt_topic(visit.services.model.store, pipeline, found.id, events)
        return events

    events = await visit.services.model.write(adopt)
    notice = await visit.taught(len(events), events[0].labels)
    return visit.go(url("/category", label=events[0].labels[0]), notice, visit.origin.token)


def _examples(model: Model, messages: Sequence[Document | TopicMessage]) -> list[Learn]:
    return [model.examples[each.id] for each in messages if each.id in model.examples]


def _topic(visit: Visit, pipeline: Pipeline) -> RisingTopic:
    id = visit.fields["id"]
    if (found := find_topic(visit.services.model.store, pipeline.model, id)) is None:
        raise InputError(f"there is no rising topic {id!r}", "no_topic")
    return found
