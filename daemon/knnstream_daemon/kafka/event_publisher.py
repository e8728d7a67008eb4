"""Announces each discovered category on the events topic."""

from collections.abc import Sequence

from knnstream.results import Category
from knnstream_daemon.kafka.producer import Producer
from knnstream_daemon.kafka.records import discovery_event


class EventPublisher:
    """Keeps a birth until Kafka has it: reading its message again would not repeat it."""

    def __init__(self, topic: str, producer: Producer) -> None:
        self._topic = topic
        self._producer = producer
        self._unsent: list[Category] = []
        self._unacknowledged: list[Category] = []

    def publish(self, births: Sequence[Category]) -> None:
        self._unsent += births
        if sent := self._unsent:
            self._unacknowledged += sent
            self._unsent = []

            def delivered(_: float) -> None:
                del self._unacknowledged[: len(sent)]

            self._producer.send(
                [discovery_event(self._topic, category) for category in sent], delivered
            )

    def start_over(self) -> None:
        """The producer has given up its records: send ours again with the next batch."""
        self._unsent, self._unacknowledged = self._unacknowledged, []
