"""The records that the daemon produces: results and dead letters."""

from typing import Any

import msgspec
from msgspec.structs import replace

from knnstream.messages.codecs.framing import VALUE_SCHEMA_HEADER
from knnstream.messages.message import BadMessage
from knnstream_daemon.kafka.row_records import row_of

# Both leave room within the 1 MiB that a topic accepts by default.
MAX_DEAD_LETTER_BYTES = 1_000_000
MAX_KEY_AND_HEADER_BYTES = MAX_DEAD_LETTER_BYTES // 2
_MAX_ERROR_CHARS = 1000
_HEADER_FRAMING_BYTES = 8

HEADER_PREFIX = "knnstream."
TRUNCATED = (f"{HEADER_PREFIX}truncated", b"true")

Headers = list[tuple[str, bytes]]


class Outgoing(msgspec.Struct, frozen=True, gc=False):
    """A record to produce. `source` is the consumed record that it answers, if any.

    Only a result has a `result_id`, whichever topic it goes to.
    """

    topic: str
    value: bytes | None
    key: bytes | None
    headers: Headers
    source: Any = None
    result_id: str | None = None


def envelope_size(record: Any) -> int:
    """The bytes of a record's key and headers, which its result has to carry too."""
    return _envelope_size(record.key, record.headers) if record.headers else len(record.key or b"")


def reply(topic: str, record: Any, value: bytes | None, result_id: str | None = None) -> Outgoing:
    """A record with the key and headers of another. The client cannot send a null header.

    A result is JSON, so it leaves out the header that names the schema of the record's value.
    """
    headers = record.headers and [
        (name, content or b"")
        for name, content in record.headers
        if result_id is None or name != VALUE_SCHEMA_HEADER
    ]
    return Outgoing(topic, value, record.key, headers, record, result_id)


def dead_letter(topic: str, record: Any, problem: BadMessage) -> Outgoing:
    """The record as it came, with headers that say why it was refused and where it was."""
    notes = {
        "reason": problem.reason,
        "error": str(problem)[:_MAX_ERROR_CHARS],
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
    }
    if (row := row_of(record)) is not None:
        notes["row"] = row
    # The client refuses a record that has neither a key nor a value.
    letter = reply(topic, record, record.value or b"" if record.key is None else record.value)
    headers = _foreign(letter.headers)
    headers += [(HEADER_PREFIX + name, str(note).encode()) for name, note in notes.items()]
    return truncate(replace(letter, headers=headers), MAX_DEAD_LETTER_BYTES)


def copied_size(letter: Outgoing) -> int:
    """The bytes of a dead letter that came from its source record."""
    return len(letter.value or b"") + _envelope_size(letter.key, _foreign(letter.headers))


def truncate(letter: Outgoing, max_bytes: int) -> Outgoing:
    """Cut what a dead letter has copied to `max_bytes`. Key and headers may take half of that."""
    value, key, foreign = letter.value, letter.key, _foreign(letter.headers)
    size = _envelope_size(key, foreign)
    if size > max_bytes // 2:
        value, key, foreign, size = value or b"", None, [], 0
    elif size + len(value or b"") <= max_bytes:
        return letter
    notes = [h for h in letter.headers if h[0].startswith(HEADER_PREFIX) and h != TRUNCATED]
    return replace(
        letter,
        value=value and value[: max_bytes - size],
        key=key,
        headers=[*foreign, *notes, TRUNCATED],
    )


def _foreign(headers: Headers) -> Headers:
    """The headers that knnstream did not write."""
    return [header for header in headers if not header[0].startswith(HEADER_PREFIX)]


def _envelope_size(key: bytes | None, headers: Headers) -> int:
    return len(key or b"") + sum(
        len(name.encode()) + len(content or b"") + _HEADER_FRAMING_BYTES
        for name, content in headers
    )
