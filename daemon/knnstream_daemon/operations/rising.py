"""Lists the rising topics of a state, and turns one into a category."""

import time
from collections.abc import Collection

from knnstream.errors import InputError
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.results import RisingTopic
from knnstream.rising.adoption import adoption
from knnstream.rising.topics import QUIET_SECONDS, Topics
from knnstream.state.replica import Replica
from knnstream.text import Analyzer
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_state
from knnstream_daemon.stores import Store


def list_topics(store: Store, model: Model) -> list[RisingTopic]:
    """Those that are rising, and then those that ended in the last week; the latest first."""
    topics = Topics(store.rising.read_topics()[1], patience=QUIET_SECONDS)
    topics.advance(0, time.time())
    topics.drop_expired(time.time())
    topics.erase(model.was_forgotten, Analyzer(model.settings))  # The store may be a minute behind.
    return topics.views(model.resolve)


def read_with_topics(config: StateConfig) -> tuple[Model, list[RisingTopic]]:
    """A copy of a state or backup as it is now, to look at. A backup holds no topics."""
    with open_state(config) as (store, replica):
        return replica.model, list_topics(store, replica.model) if replica.journal is store else []


def find_topic(store: Store, model: Model, id: str) -> RisingTopic | None:
    return next((topic for topic in list_topics(store, model) if topic.id == id), None)


def adopt_topic(
    store: Store, replica: Replica, id: str, target: str, leave_out: Collection[str] = ()
) -> int:
    """Teach a topic's messages as `target`, and return how many those were."""
    if (topic := find_topic(store, replica.model, id)) is None:
        raise InputError(f"there is no rising topic {id!r}", "no_topic")
    return adopt_messages(store, replica, topic, target, leave_out)


def adopt_messages(
    store: Store, replica: Replica, topic: RisingTopic, target: str, leave_out: Collection[str] = ()
) -> int:
    """Teach the messages that a topic had when it was looked at, and none that came since."""
    replica.catch_up()
    events = adoption(replica.model, topic, target, leave_out)
    Pipeline(replica).teach(events)
    store.rising.change_topics(lambda topics: topics.note_adoption(topic.id, events))
    return len(events)
