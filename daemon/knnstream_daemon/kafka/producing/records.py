"""The records that the daemon produces: results and dead letters."""

from typing import Any, NamedTuple

import msgspec
from kafka.errors import (
    InvalidRecordError,
    KafkaError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
)
from msgspec.structs import replace

from knnstream.messages.codecs import VALUE_SCHEMA_HEADER
from knnstream.messages.message import BadMessage
from knnstream_daemon.config.schema import TopicsConfig

# Both leave room within the 1 MiB that a topic accepts by default.
MAX_DEAD_LETTER_BYTES = 1_000_000
MAX_KEY_AND_HEADER_BYTES = MAX_DEAD_LETTER_BYTES // 2
_MAX_ERROR_CHARS = 1000
_HEADER_FRAMING_BYTES = 8

HEADER_PREFIX = "knnstream."
TRUNCATED = (f"{HEADER_PREFIX}truncated", b"true")

Headers = list[tuple[str, bytes]]

_TOO_LARGE = MessageSizeTooLargeError | RecordListTooLargeError


class RowRecord(NamedTuple):
    """One row of a record that holds many, made to stand as a record of its own.

    `value` holds only this row. So a row's dead letter is small, and repeats no other row.
    """

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    headers: list[tuple[str, bytes]]
    value: bytes | None
    row: int  # its place in the record that was consumed, from 0


def row_record(record: Any, value: bytes | None, row: int) -> RowRecord:
    place = record.topic, record.partition, record.offset
    return RowRecord(*place, record.timestamp, record.key, record.headers, value, row)


def row_of(record: Any) -> int | None:
    return record.row if isinstance(record, RowRecord) else None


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
    return len(letter.value or b"") + key_and_header_size(letter.key, _foreign(letter.headers))


def truncate(letter: Outgoing, max_bytes: int) -> Outgoing:
    """Cut what a dead letter has copied to `max_bytes`. Key and headers may take half of that."""
    value, key, foreign = letter.value, letter.key, _foreign(letter.headers)
    size = key_and_header_size(key, foreign)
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


def key_and_header_size(key: bytes | None, headers: Headers) -> int:
    """The bytes of a record that its result or dead letter has to carry too."""
    size = len(key or b"")
    for name, content in headers:
        size += len(name.encode()) + len(content or b"") + _HEADER_FRAMING_BYTES
    return size


def is_refusal(error: Exception) -> bool:
    """Whether the broker objected to a record, as opposed to being unwell."""
    is_beside_invalid_record = type(error) is KafkaError and "part of a batch" in str(error)
    return is_beside_invalid_record or isinstance(error, _TOO_LARGE | InvalidRecordError)


class RefusalPolicy:
    """Decides what to send in place of a record that its topic will never accept.

    Sending it again would hold up its input partition for ever. The broker's answer decides, not
    the topic's config, which the daemon may have no right to read and which can change.
    """

    def __init__(self, topics: TopicsConfig, keyed: list[str]) -> None:
        self._topics = topics
        self._needing_keys = set(keyed)

    def try_keys(self, topic: str, error: Exception) -> bool:
        """Give the topic's records keys from now on, if that is new and may help."""
        if isinstance(error, _TOO_LARGE) or topic in self._needing_keys:
            return False
        self._needing_keys.add(topic)
        return True

    def keyed(self, record: Outgoing) -> Outgoing:
        """Key a result by its id and a dead letter by its source, if its topic needs a key."""
        if record.key is not None or record.topic not in self._needing_keys:
            return record
        source = record.source
        key = record.result_id or f"{source.topic}:{source.partition}:{source.offset}"
        return replace(record, key=key.encode())

    def replacement(self, record: Outgoing, error: Exception) -> Outgoing | None:
        """The record itself if it may yet be accepted, and None if nothing can take its place."""
        is_invalid = isinstance(error, InvalidRecordError) and record.topic in self._needing_keys
        if is_invalid or isinstance(error, _TOO_LARGE):
            return _substitute(record, error, self._topics)
        return record


def _substitute(record: Outgoing, error: Exception, topics: TopicsConfig) -> Outgoing | None:
    """A dead letter for a result, or a smaller dead letter or event. None if nothing can help."""
    if record.result_id is not None:
        why = "is too large for" if isinstance(error, _TOO_LARGE) else "was refused by"
        detail = f"the result of {len(record.value or b''):,} bytes {why} {record.topic}: {error}"
        return dead_letter(topics.dead_letter, record.source, BadMessage("result_refused", detail))
    if not isinstance(error, _TOO_LARGE):
        return None
    if record.topic == topics.dead_letter:
        size = copied_size(record)
        is_bare = not size or (TRUNCATED in record.headers and not record.value)
        return None if is_bare else truncate(record, size // 2)
    event = msgspec.json.decode(record.value or b"")
    if event.get("samples"):
        lists: dict[str, list[str]] = {key: [] for key in ("samples", "ids") if key in event}
        return replace(record, value=msgspec.json.encode(event | lists))
    return None
