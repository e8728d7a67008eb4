"""Collects the records that answer one batch: results, routed results and dead letters."""

from typing import Any

from knnstream.messages.fields import encode_output
from knnstream.messages.message import BadMessage, Message, Reason
from knnstream.model.model import Model
from knnstream.results import Result, Source
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.producing.records import Outgoing, dead_letter, reply
from knnstream_daemon.service.routing import Router


class Answers:
    """`reasons` has an item for each message: why it is a dead letter, or None."""

    def __init__(self, config: Config, model: Model) -> None:
        self._topics = config.kafka.topics
        self._result_field = config.messages.result_field
        self._router = Router(self._topics, model)
        self.outgoing: list[Outgoing] = []
        self.results: list[Result] = []
        self.reasons: list[Reason | None] = []

    def add(self, record: Any, message: Message, result: Result | None) -> None:
        """Answer a message of this Kafka record. Only the input topic's results are sent."""
        if result is not None and record.topic == self._topics.input:
            result.source = Source(record.topic, record.partition, record.offset, message.row)
            try:
                value = encode_output(result, message, self._result_field)
            except BadMessage as problem:
                self.refuse(record, problem)
                return
            for topic in self._router.topics(result):
                self.outgoing.append(reply(topic, record, value, result.id))
            self.results.append(result)
        self.reasons.append(None)

    def refuse(self, record: Any, problem: BadMessage) -> None:
        self.outgoing.append(dead_letter(self._topics.dead_letter, record, problem))
        self.reasons.append(problem.reason)
