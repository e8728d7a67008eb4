"""Announces the categories that `knnstream serve` has discovered, since that produces nothing."""

from knnstream.state.replica import Replica
from knnstream_daemon.kafka.producing.producer import Producer
from knnstream_daemon.kafka.producing.records import discovery_event
from knnstream_daemon.stores.births import PendingBirths


class BirthRelay:
    def __init__(
        self, births: PendingBirths, replica: Replica, events_topic: str, producer: Producer
    ) -> None:
        self._births = births
        self._replica = replica
        self._events_topic = events_topic
        self._producer = producer
        self._delivered: list[str] = []  # and not yet removed from the store

    def poll(self) -> None:
        if self._delivered:
            self._births.remove(self._delivered)
            self._delivered = []
        if labels := self._births.claim():
            self._replica.catch_up()
            model = self._replica.model
            # One that has been named or rejected meanwhile is no news.
            found = [model.category(label) for label in labels if model.catalog.discovered(label)]
            events = [discovery_event(self._events_topic, each) for each in found]
            self._producer.send(events, lambda _: self._delivered.extend(labels))
