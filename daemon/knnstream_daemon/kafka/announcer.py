"""Announces each discovered category on the events topic."""

from collections.abc import Sequence

from knnstream.results import Category
from knnstream_daemon.kafka.records import birth
from knnstream_daemon.kafka.writer import Writer


class Announcer:
    """Keeps a birth until Kafka has it: reading its message again would not repeat it."""

    def __init__(self, topic: str, writer: Writer) -> None:
        self._topic = topic
        self._writer = writer
        self._unsent: list[Category] = []
        self._unacknowledged: list[Category] = []

    def announce(self, births: Sequence[Category]) -> None:
        self._unsent += births
        if sent := self._unsent:
            self._unacknowledged += sent
            self._unsent = []

            def delivered(_: float) -> None:
                del self._unacknowledged[: len(sent)]

            self._writer.send([birth(self._topic, category) for category in sent], delivered)

    def start_over(self) -> None:
        """The writer has given up its records: send ours again with the next batch."""
        self._unsent, self._unacknowledged = self._unacknowledged, []
