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

from knnstream.messages import BadMessage
from knnstream_daemon.config import Topics
from knnstream_daemon.kafka.records import TRUNCATED, Outgoing, copied_size, dead_letter, truncate

TOO_LARGE = MessageSizeTooLargeError | RecordListTooLargeError


class _ResultId(msgspec.Struct):
    id: str


def is_refusal(error: Exception) -> bool:
    """Whether the broker objected to a record, as opposed to being unwell."""
    return isinstance(error, TOO_LARGE | InvalidRecordError) or is_bystander(error)


def is_bystander(error: Exception) -> bool:
    """Whether a record failed only because another one in its batch was invalid."""
    return type(error) is KafkaError and "part of a batch" in str(error)


def with_key(record: Outgoing, topics: Topics) -> Outgoing:
    """Key a result by its id and a dead letter by its source, as a compacted topic demands."""
    if record.topic == topics.output:
        key = msgspec.json.decode(record.value or b"", type=_ResultId).id
    else:
        key = f"{record.source.topic}:{record.source.partition}:{record.source.offset}"
    return record._replace(key=key.encode())


def substitute(record: Outgoing, error: Exception, topics: Topics) -> Outgoing | None:
    """A dead letter for a result, or a smaller dead letter or event. None if nothing can help."""
    if record.topic == topics.output:
        why = "is too large for" if isinstance(error, TOO_LARGE) else "was refused by"
        detail = f"the result of {len(record.value or b''):,} bytes {why} {record.topic}: {error}"
        return dead_letter(topics.dead_letter, record.source, BadMessage("result_refused", detail))
    if not isinstance(error, TOO_LARGE):
        return None
    if record.topic == topics.dead_letter:
        size = copied_size(record)
        is_bare = not size or (TRUNCATED in record.headers and not record.value)
        return None if is_bare else truncate(record, size // 2)
    event = msgspec.json.decode(record.value or b"")
    if event.get("samples"):
        return record._replace(value=msgspec.json.encode(event | {"samples": []}))
    return None
