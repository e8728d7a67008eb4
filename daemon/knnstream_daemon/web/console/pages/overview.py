"""The first screen, on how the model is doing and what to do next, and its rising topics."""

import time
from collections.abc import Sequence
from contextlib import suppress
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
from knnstream_daemon.service.teacher import shared_ledger
from knnstream_daemon.stores import Store
from knnstream_daemon.web.console.rendering import WEAK, example_digest
from knnstream_daemon.web.console.visit import LabelNames, Visit

_SMALL = 10  # examples
_WEAKEST = 4


@get("/")
async def overview(visit: NamedDependency[Visit]) -> Response[str]:
    services = visit.services
    survey = await visit.survey()
    facts = await visit.model.read(lambda model: _facts(model, survey))
    facts |= {"survey": survey, "waiting": len(services.review), "topics": [], "teacher": None}
    with suppress(TryLater):  # The page does without them while the store is down.
        facts |= await services.model.write(
            lambda it: _stored_facts(services.model.store, it.model)
        )
    return visit.page("overview.html", **facts)


def _stored_facts(store: Store, model: Model) -> dict[str, object]:
    topics = sorted(
        list_topics(store, model), key=lambda each: (each.status == "ended", -each.rate)
    )
    ledger = shared_ledger(store).read()
    had_teacher_today = ledger.usage.on(time.time()) == ledger.usage
    return {"topics": topics, "teacher": ledger if had_teacher_today else None}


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
    return await visit.taught(len(events), events[0].labels)


def _examples(model: Model, messages: Sequence[Document | TopicMessage]) -> list[Learn]:
    return [model.examples[each.id] for each in messages if each.id in model.examples]


def _topic(visit: Visit, pipeline: Pipeline) -> RisingTopic:
    id = visit.fields["id"]
    if (found := find_topic(visit.services.model.store, pipeline.model, id)) is None:
        raise InputError(f"there is no rising topic {id!r}", "no_topic")
    return found
