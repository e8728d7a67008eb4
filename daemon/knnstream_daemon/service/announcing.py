"""Announces each rising topic, and its end, once for the whole group.

A replica claims the event in the store, produces it, and notes there that Kafka has it. The claim
of a replica that dies runs out, and another one takes over.
"""

import secrets
import time

import msgspec

from knnstream.results import RisingTopic
from knnstream.rising.topics import Status, Topic, Topics
from knnstream_daemon.kafka.producing.producer import Producer
from knnstream_daemon.kafka.producing.records import Outgoing
from knnstream_daemon.monitoring.metrics import RisingMetrics
from knnstream_daemon.operations.watching import SharedWatch

CLAIM_SECONDS = 15.0
SAMPLES = 5


class Announcer:
    def __init__(
        self, watch: SharedWatch, events_topic: str, producer: Producer, metrics: RisingMetrics
    ) -> None:
        self._watch = watch
        self._events_topic = events_topic
        self._producer = producer
        self._metrics = metrics
        self._name = secrets.token_hex(8)
        self._sending: set[str] = set()
        self._acknowledged: dict[str, Status] = {}  # and not yet noted in the store

    def poll(self) -> None:
        """Call it before each commit: a topic must be stored before its messages are passed."""
        watch = self._watch
        has_work = self._acknowledged or any(map(self._needs_claim, watch.topics.by_id.values()))
        if has_work and not watch.is_failing and watch.share(self._claim):
            self._note_stored()
            for topic in watch.topics.by_id.values():
                if self._is_ours(topic) and topic.id not in self._sending:
                    self._send(topic, watch.topics.clock)
        watch.poll()  # A claim has stored the news with it, so mostly there is nothing left to do.
        self._metrics.show(watch.topics, watch.sampler.share if watch.enabled else 0)

    def start_over(self) -> None:
        """Call it when the producer has given up its records."""
        self._sending.clear()

    def close(self) -> None:
        """Call it once the producer has finished."""
        if self._acknowledged:
            self._watch.share(self._note_acknowledged)
        self._watch.close()

    def _is_ours(self, topic: Topic) -> bool:
        return topic.announced != topic.status and topic.announcer == self._name

    def _needs_claim(self, topic: Topic) -> bool:
        age = time.time() - topic.announcer_at
        if self._is_ours(topic):
            return topic.id not in self._sending or age > CLAIM_SECONDS / 3
        return topic.announced != topic.status and age > CLAIM_SECONDS

    def _claim(self, topics: Topics) -> None:
        self._note_acknowledged(topics)
        for topic in filter(self._needs_claim, topics.by_id.values()):
            topic.announcer, topic.announcer_at = self._name, time.time()

    def _note_acknowledged(self, topics: Topics) -> None:
        for id, status in self._acknowledged.items():
            if (topic := topics.by_id.get(id)) and topic.announced != "ended":
                topic.announced, topic.announcer, topic.announcer_at = status, "", 0.0

    def _note_stored(self) -> None:
        self._sending -= self._acknowledged.keys()
        self._acknowledged.clear()

    def _send(self, topic: Topic, clock: int) -> None:
        view = topic.view(clock)
        events = ["topic_rising"] if topic.announced is None else []
        events += ["topic_ended"] if view.status == "ended" else []

        def on_delivered(_: float) -> None:
            self._acknowledged[view.id] = view.status
            for event in events:
                self._metrics.events[event].inc()

        self._producer.send([self._record(event, view) for event in events], on_delivered)
        self._sending.add(view.id)

    def _record(self, event: str, topic: RisingTopic) -> Outgoing:
        latest = topic.messages[-SAMPLES:]
        fields = {
            "event": event,
            "id": topic.id,
            "name": topic.name,
            "repeats": topic.repeats,
            "size": topic.size,
            "rate": topic.rate,
            "usual_rate": topic.usual_rate,
            "labels": topic.labels,
            "samples": [message.text or message.title for message in latest],
            "ids": [message.id for message in topic.messages],
            "started_at": topic.started_at,
        }
        if event == "topic_ended":
            fields["ended_at"] = topic.ended_at
        return Outgoing(self._events_topic, msgspec.json.encode(fields), topic.id.encode(), [])
