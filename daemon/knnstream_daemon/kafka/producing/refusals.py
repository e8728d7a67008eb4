"""What to send in place of a record that its topic will never accept.

Sending the same record again would hold up its input partition for ever. The broker's answer
decides, not the topic's config, which the daemon may have no right to read and which can change.
"""

import msgspec
from kafka.errors import (
    InvalidRecordError,
    KafkaError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
)
from msgspec.structs import replace

from knnstream.messages.message import BadMessage
from knnstream_daemon.config.schema import Topics
from knnstream_daemon.kafka.producing.records import (
    TRUNCATED,
    Outgoing,
    copied_size,
    dead_letter,
    truncate,
)

_TOO_LARGE = MessageSizeTooLargeError | RecordListTooLargeError


def is_refusal(error: Exception) -> bool:
    """Whether the broker objected to a record, as opposed to being unwell."""
    is_beside_invalid_record = type(error) is KafkaError and "part of a batch" in str(error)
    return is_beside_invalid_record or isinstance(error, _TOO_LARGE | InvalidRecordError)


class RefusalPolicy:
    """Learns which topics need keys, and finds replacements. It sends nothing itself."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._needing_keys: set[str] = set()

    def try_keys(self, topic: str, error: Exception) -> bool:
        """Give the topic's records keys from now on, if that is new and may help."""
        if isinstance(error, _TOO_LARGE) or topic in self._needing_keys:
            return False
        self._needing_keys.add(topic)
        return True

    def keyed(self, record: Outgoing) -> Outgoing:
        """Key a result by its id and a dead letter by its source, if its topic demands a key."""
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


def _substitute(record: Outgoing, error: Exception, topics: Topics) -> Outgoing | None:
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
