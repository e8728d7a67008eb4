"""The records that the daemon produces: results, dead letters and events."""

from typing import Any, NamedTuple

import msgspec

from knnstream.messages import BadMessage
from knnstream.results import Category

# Both leave room within the 1 MiB that a topic accepts by default.
MAX_KEY_AND_HEADER_BYTES = 500_000
MAX_DEAD_LETTER_BYTES = 1_000_000
_MAX_ERROR_CHARS = 1000
_HEADER_FRAMING_BYTES = 8

Headers = list[tuple[str, bytes]]


class Outgoing(NamedTuple):
    """The first arguments of `KafkaProducer.send`."""

    topic: str
    value: bytes | None
    key: bytes | None
    headers: Headers


def envelope_size(record: Any) -> int:
    """The bytes of a record's key and headers, which its result has to carry too."""
    size = len(record.key or b"")
    if record.headers:
        size += record.serialized_header_size + _HEADER_FRAMING_BYTES * len(record.headers)
    return size


def reply(topic: str, record: Any, value: bytes | None) -> Outgoing:
    """A record with the key and headers of another. The client cannot send a null header."""
    return Outgoing(topic, value, record.key, [(name, v or b"") for name, v in record.headers])


def dead_letter(topic: str, record: Any, problem: BadMessage) -> Outgoing:
    """The record as it came, with headers that say why and from where.

    One that Kafka might refuse is cut down, or it would block its partition for good.
    """
    notes = {
        "reason": problem.reason,
        "error": str(problem)[:_MAX_ERROR_CHARS],
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
    }
    _, value, key, headers = reply(topic, record, record.value)
    size = envelope_size(record)
    if size > MAX_KEY_AND_HEADER_BYTES:
        key, headers, size, notes["truncated"] = None, [], 0, "true"
    if value and size + len(value) > MAX_DEAD_LETTER_BYTES:
        value, notes["truncated"] = value[: MAX_DEAD_LETTER_BYTES - size], "true"
    if value is None and key is None:  # the client refuses a record with neither
        value = b""
    headers += [(f"knnstream.{name}", str(note).encode()) for name, note in notes.items()]
    return Outgoing(topic, value, key, headers)


def discovery_event(topic: str, category: Category) -> Outgoing:
    event = {
        "event": "category_discovered",
        "label": category.label,
        "size": category.size,
        "keywords": category.keywords,
        "samples": category.samples,
    }
    return Outgoing(topic, msgspec.json.encode(event), category.label.encode(), [])
