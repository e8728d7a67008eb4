"""Announces discovered categories and rising topics on the events topic, through the outbox.

1. Whoever finds something adds its key to the outbox, before its messages' offsets are committed.
2. One daemon claims the key, and makes the events from the state as it is then.
3. Once Kafka has acknowledged them, it removes the key. If it dies first, its claim runs out and
   another daemon sends them.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from knnstream.errors import KnnstreamError, TryLater
from knnstream.rising import is_topic_id
from knnstream.rising.topics import Topics
from knnstream.state.replica import Replica
from knnstream.text import Analyzer
from knnstream_daemon.kafka.producing.producer import Producer
from knnstream_daemon.kafka.producing.records import Outgoing
from knnstream_daemon.monitoring.metrics import RisingMetrics
from knnstream_daemon.operations.rising import SharedWatch
from knnstream_daemon.stores import Store

SAMPLES = 5
_CATEGORY_FIELDS = ("label", "name", "size", "keywords", "samples")
_TOPIC_FIELDS = ("id", "name", "repeats", "size", "rate", "usual_rate", "labels", "started_at")

EventBody = dict[str, Any]


class Announcer:
    def __init__(
        self,
        store: Store,
        replica: Replica,
        watch: SharedWatch,
        events_topic: str,
        producer: Producer,
        metrics: RisingMetrics,
    ) -> None:
        self._store = store
        self._replica = replica
        self._watch = watch
        self._events_topic = events_topic
        self._producer = producer
        self._metrics = metrics
        self._sent: set[str] = set()  # Keys that were produced, and are still in the outbox.
        self._acknowledged: dict[str, list[EventBody]] = {}  # Those of them that Kafka has.

    def announce(self, labels: Collection[str]) -> None:
        """Send the events of the categories that a batch has discovered, ahead of its results."""
        if labels:
            self._send(self._store.outbox.claim(take=labels))

    def poll(self) -> None:
        """Call it before each commit: a topic must be stored before its messages are committed."""
        watch, outbox = self._watch, self._store.outbox
        with suppress(TryLater):  # A full store must not keep the loop from the next forget.
            self._remove_acknowledged()
            if self._unannounced_topics() and not watch.is_failing and watch.share():
                outbox.add(self._unannounced_topics())
            self._send(outbox.claim())
        watch.poll()
        self._metrics.show(watch.topics, watch.sampler.share if watch.enabled else 0)

    def start_over(self) -> None:
        """Call it when the producer has given up its records."""
        self._sent = set(self._acknowledged)

    def close(self) -> None:
        """Call it once the producer has finished."""
        with suppress(KnnstreamError):  # Another daemon then repeats the events.
            self._remove_acknowledged()
        self._watch.close()

    def _unannounced_topics(self) -> list[str]:
        topics = self._watch.topics.by_id.values()
        return [x.id for x in topics if x.announced != x.status and x.id not in self._sent]

    def _send(self, keys: list[str]) -> None:
        if not (keys := [key for key in keys if key not in self._sent]):
            return
        self._replica.catch_up()
        has_topics = any(map(is_topic_id, keys))
        model = self._replica.model
        topics = Topics(self._store.rising.read_topics()[1] if has_topics else None)
        topics.erase(model.was_forgotten, Analyzer(model.settings))  # The store may be behind.
        events = {
            key: self._topic_events(topics, key) if is_topic_id(key) else self._category_events(key)
            for key in keys
        }

        def on_delivered(_: float) -> None:
            self._acknowledged |= events
            for key in filter(is_topic_id, events):
                for event in events[key]:
                    self._metrics.events[event["event"]].inc()

        records = [
            Outgoing(self._events_topic, msgspec.json.encode(event), key.encode(), [])
            for key in keys
            for event in events[key]
        ]
        self._producer.send(records, on_delivered)
        self._sent.update(keys)

    def _remove_acknowledged(self) -> None:
        """A topic notes its event first, so that no daemon finds it unannounced afterwards."""

        def note(topics: Topics) -> None:
            for key, events in self._acknowledged.items():
                if events and (topic := topics.by_id.get(key)) and topic.announced != "ended":
                    topic.announced = events[-1]["event"].removeprefix("topic_")

        if self._acknowledged:
            if any(map(is_topic_id, self._acknowledged)):
                self._store.rising.change_topics(note)
            self._store.outbox.remove(self._acknowledged)
            self._sent -= self._acknowledged.keys()
            self._acknowledged.clear()

    def _category_events(self, label: str) -> list[EventBody]:
        """None for a category that has been named or rejected meanwhile."""
        model = self._replica.model
        if not model.catalog.discovered(label):
            return []
        category = model.category(label)
        fields = {name: getattr(category, name) for name in _CATEGORY_FIELDS}
        return [{"event": "category_discovered", **fields}]

    def _topic_events(self, topics: Topics, id: str) -> list[EventBody]:
        """Those of its start and its end that have not been announced yet."""
        if (topic := topics.by_id.get(id)) is None or topic.announced == topic.status:
            return []
        view = topic.view(topics.clock)
        fields = {name: getattr(view, name) for name in _TOPIC_FIELDS}
        fields["samples"] = [each.text or each.title for each in view.messages[-SAMPLES:]]
        fields["ids"] = [each.id for each in view.messages]
        events = [{"event": "topic_rising", **fields}] if topic.announced is None else []
        if topic.status == "ended":
            events.append({"event": "topic_ended", **fields, "ended_at": topic.ended_at})
        return events
