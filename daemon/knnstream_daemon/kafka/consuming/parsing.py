"""Turns consumed records into messages."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from knnstream.events import Document, Forget, Learn
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.parser import Parser, TeachingMode
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.producing.records import MAX_KEY_AND_HEADER_BYTES, envelope_size

_ENVELOPE_TOO_LARGE = f"the key and headers are larger than {MAX_KEY_AND_HEADER_BYTES} bytes"


class RecordParser:
    """Reads the records of the input and feedback topics, each with its topic's right to teach."""

    def __init__(self, config: Config, replica: Replica) -> None:
        self._topics = config.kafka.topics
        self._messages = config.messages
        self._replica = replica

    def parse(self, records: Sequence[Any], partition_key: str) -> list[Message | BadMessage]:
        """For each record of one partition, its message or the reason why it has none."""
        if not records:
            return []
        teaching = self._teaching(records[0].topic)
        separator = self._replica.model.settings.separator
        parse = Parser(self._messages.fields, separator, teaching, self._messages.copy).parse
        parsed: list[Message | BadMessage] = []
        for record in records:
            try:
                if envelope_size(record) > MAX_KEY_AND_HEADER_BYTES:
                    raise BadMessage("too_large", _ENVELOPE_TOO_LARGE)
                message = parse(record.value, partition_key, record.offset)
            except BadMessage as problem:
                parsed.append(problem)
                continue
            if isinstance(message.teaching, Learn | Forget):
                message.teaching = dated(message.teaching, record.timestamp)
            if teaching == "feedback" and isinstance(learn := message.teaching, Learn):
                # Tagged only to measure accuracy: its result is not sent.
                message.document = Document(learn.id, learn.text, learn.title)
            parsed.append(message)
        return parsed

    def _teaching(self, topic: str) -> TeachingMode:
        if topic == self._topics.feedback:
            return "feedback"
        return "on" if self._messages.teach and not self._topics.feedback else "off"


def dated(event: Learn | Forget, timestamp: int) -> Learn | Forget:
    """A forget was dated when it was parsed. A later date, from a wrong clock, would bar its id."""
    if timestamp <= 0 or 0 < event.sent_at < timestamp:
        return event
    return replace(event, sent_at=timestamp)
