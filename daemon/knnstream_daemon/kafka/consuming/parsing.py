"""Turns consumed records into messages. Every command that reads a topic does it here."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from knnstream.events import Document, Forget, Learn, Origin, Teaching
from knnstream.messages.message import BadMessage, Message, erases_text
from knnstream.messages.origins import now
from knnstream.messages.parser import TeachingMode
from knnstream.pipeline.marks import place_of
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.consuming.change_records import ChangeReader
from knnstream_daemon.kafka.consuming.message_records import Parsed
from knnstream_daemon.kafka.formats import make_decoder
from knnstream_daemon.kafka.producing.records import MAX_KEY_AND_HEADER_BYTES, envelope_size

_ENVELOPE_TOO_LARGE = f"the key and headers are larger than {MAX_KEY_AND_HEADER_BYTES} bytes"


class RecordParser:
    """Reads the records of the input and feedback topics, each with its topic's right to teach.

    `separator` gives the model's, which may change.
    """

    def __init__(self, config: Config, separator: Callable[[], str]) -> None:
        self._topics = config.kafka.topics
        self._messages = config.messages
        self._separator = separator
        self._decoder = make_decoder(config.messages)
        self._readers: dict[tuple[str, TeachingMode, str], ChangeReader] = {}

    def parse(
        self, records: Sequence[Any], partition_key: str, teaching: TeachingMode | None = None
    ) -> list[Parsed]:
        """The messages of one partition's records, in order. Raises TryLater.

        A change record gives any number of them, and any other record one.
        """
        if not records:
            return []
        teaching = teaching or self._teaching(records[0].topic)
        read = self._reader(records[0].topic, teaching).read
        parsed: list[Parsed] = []
        for record in records:
            try:
                if envelope_size(record) > MAX_KEY_AND_HEADER_BYTES:
                    raise BadMessage("too_large", _ENVELOPE_TOO_LARGE)
                parsed += read(record, partition_key)
            except BadMessage as problem:
                parsed.append((record, problem))
        for record, message in parsed:
            if isinstance(message, Message) and (event := message.teaching) is not None:
                message.teaching = _dated(event, record.timestamp, partition_key, place_of(message))
                if teaching == "feedback" and isinstance(event, Learn):
                    # Tagged only to measure accuracy: its result is not sent.
                    message.document = Document(event.id, event.text, event.title)
        return parsed

    def _teaching(self, topic: str) -> TeachingMode:
        if topic == self._topics.feedback:
            return "feedback"
        return "on" if self._messages.teach and not self._topics.feedback else "off"

    def _reader(self, topic: str, teaching: TeachingMode) -> ChangeReader:
        key = topic, teaching, self._separator()
        if key not in self._readers:
            self._readers[key] = ChangeReader(self._messages, self._decoder, *key[1:])
        return self._readers[key]


def _dated(event: Teaching, timestamp: int, partition: str, position: int) -> Teaching:
    """A time in the future, from a wrong clock, would let the event overrule all until then."""
    at = min(timestamp, now()) if timestamp > 0 else now()
    if isinstance(event, Forget):
        return replace(event, sent_at=at) if erases_text(event) else event
    by, source = event.origin.by, event.origin.source
    origin = Origin(at, True, zlib.crc32(partition.encode()), position, by=by, source=source)
    if isinstance(event, Learn):
        return replace(event, origin=origin, sent_at=max(timestamp, 0))
    return replace(event, origin=origin)
