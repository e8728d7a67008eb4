"""Announces each discovered category on the events topic."""

from collections.abc import Sequence

from knnstream.results import Category
from knnstream_daemon.kafka.producing.producer import Producer
from knnstream_daemon.kafka.producing.records import discovery_event


class EventPublisher:
    """Keeps each event until Kafka has acknowledged it, so that an outage loses none."""

    def __init__(self, topic: str, producer: Producer) -> None:
        self._topic = topic
        self._producer = producer
        self._unsent: list[Category] = []
        self._unacknowledged: list[Category] = []

    def publish(self, discovered: Sequence[Category]) -> None:
        by_label = {category.label: category for category in (*self._unsent, *discovered)}
        if sent := list(by_label.values()):
            self._unacknowledged += sent
            self._unsent = []

            def on_delivered(_: float) -> None:
                del self._unacknowledged[: len(sent)]

            self._producer.send([discovery_event(self._topic, each) for each in sent], on_delivered)

    def start_over(self) -> None:
        """Call it when the producer has given up its records. Ours go with the next batch."""
        self._unsent, self._unacknowledged = self._unsent + self._unacknowledged, []
