"""Look through a rising topic's messages, and make them a category."""

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.errors import InputError, TryLater
from knnstream.pipeline import Pipeline
from knnstream.results import RisingTopic
from knnstream_daemon.operations.rising import adopt_messages, find_topic, list_topics
from knnstream_daemon.web.console.lists import LabelNames
from knnstream_daemon.web.console.rendering import url
from knnstream_daemon.web.console.visit import Visit
from knnstream_daemon.web.services import Services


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
        raise InputError(f"there is no rising topic {id!r}")
    return found


HANDLERS = [topic, adopt_topic]
