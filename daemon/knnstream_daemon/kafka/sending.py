"""For `send`: writes messages as records that the same config reads back, and produces them."""

from collections import deque
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError

from knnstream.errors import InputError
from knnstream.events import Document, Forget, Origin, Relabel, labels_by_question
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.messages import changes
from knnstream.messages.changes import UNAVAILABLE, RowChange
from knnstream.messages.codecs import SCHEMA_FORMATS, BadSchema, Codec, frame
from knnstream.messages.codecs.decoder import make_codec
from knnstream.messages.fields import EVERY_ITEM, FieldNames, condition_of, index_of, listed, steps
from knnstream.messages.files import Row
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.parser import decode_record
from knnstream.messages.values import is_plain
from knnstream.side_fields import own_title
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.clients import KafkaUnavailable, explain
from knnstream_daemon.kafka.parsing import RecordParser, make_decoder
from knnstream_daemon.kafka.producing.records import RowRecord
from knnstream_daemon.kafka.schema_registry import SchemaRegistry

_PARTITION = "(draft)"
# The producer's own buffer has no bound.
MAX_UNACKNOWLEDGED_BYTES = 4_000_000


class RecordEncoder:
    """Writes the configured format and envelope, and plain JSON for the feedback topic.

    With a registry it uses the last schema of the topic's subject, and registers none.
    """

    def __init__(self, config: Config, topic: str) -> None:
        self._config = messages = config.messages
        self._topic = topic
        is_feedback = topic == config.kafka.topics.feedback
        self._format = "json" if is_feedback else messages.format
        self._envelope = None if is_feedback else messages.stream
        self._schema_id: int | None = None
        self._codec = self._find_codec(topic) if self._format in SCHEMA_FORMATS else None
        model = config.model_settings()
        self._parser = RecordParser(config, lambda: model)

    def encode(self, message: Message, others: dict[str, Any]) -> tuple[str, bytes, bytes | None]:
        """The id, the key and the value, which also has the `others` fields. Raises InputError."""
        subject = message.document or message.teaching
        assert subject
        key, value = self._key(subject.id), self._value(message, others)
        if len(value or b"") > MAX_MESSAGE_BYTES:
            raise InputError(f"the row is larger than {MAX_MESSAGE_BYTES} bytes")
        if self._codec or self._envelope or self._format == "text":
            self._check(message, key, value)
        return subject.id, key, value

    def _find_codec(self, topic: str) -> Codec | None:
        config, subject = self._config, f"{topic}-value"
        if config.schema_file:
            return make_decoder(config).own_codec
        try:
            self._schema_id, schema = SchemaRegistry(config.registry, config.format).latest(subject)
            if schema.format != config.format:
                raise BadSchema(f"its schema is for {schema.format}, not {config.format}")
            return make_codec(schema, config.message_type, steps(config.fields.id))
        except BadSchema as error:
            raise InputError(f"cannot write by the schema of subject {subject}: {error}") from None

    def _key(self, id: str) -> bytes:
        if self._config.key_format == "auto":
            return id.encode()
        try:
            return int(id).to_bytes(8, signed=True)
        except (ValueError, OverflowError):
            raise InputError("the id is not a number, and messages.key_format is integer") from None

    def _value(self, message: Message, others: dict[str, Any]) -> bytes | None:
        document, event = message.document, message.teaching
        is_bare = self._format != "json" and not self._envelope
        if isinstance(event, Forget) and is_bare and self._config.id_from_key:
            return None
        if self._format == "text":
            if document is None or event is not None:
                raise InputError(
                    "plain text cannot teach: pass --no-labels, or --topic with a feedback topic"
                )
            return "\n".join(filter(None, (own_title(document.title), document.text))).encode()
        if self._envelope:
            record = self._change(message, others)
        else:
            record = with_message(others, message, self._config.fields)
        if self._codec is None:
            return msgspec.json.encode(record)
        record = decode_record(msgspec.json.encode(record).decode())  # A date becomes its text.
        data = self._codec.encode(record, framed=self._schema_id is not None)
        return data if self._schema_id is None else frame(self._schema_id, data)

    def _change(self, message: Message, others: dict[str, Any]) -> dict[str, Any]:
        """A text is an insert, a forget a delete, and a label by id an update without its text."""
        event, fields = message.teaching, self._config.fields
        if isinstance(event, Forget):
            row = with_message(others, Message(Document(event.id, "")), fields)
            change = RowChange("delete", row)
        elif isinstance(event, Relabel):
            row = with_message(others, Message(Document(event.id, UNAVAILABLE), event), fields)
            row |= dict.fromkeys((*listed(fields.title), *listed(fields.text)), UNAVAILABLE)
            change = RowChange("update", row)
        else:
            change = RowChange("insert", with_message(others, message, fields))
        if self._envelope == "flattened":
            return change.row | {changes.DELETED: str(change.kind == "delete").lower()}
        change.key_columns = (fields.id,)
        write = changes.write_canal if self._envelope == "canal" else changes.write_debezium
        return write(change, self._config.table)

    def _check(self, message: Message, key: bytes, value: bytes | None) -> None:
        """A schema that has no field for the label, say, would drop it without a word."""
        record = RowRecord(self._topic, 0, 0, 0, key, [], value, row=0)
        parsed = self._parser.parse([record], _PARTITION, "on")
        read = parsed[0][1] if parsed else Message(None)
        each = (m.teaching for _, m in parsed if isinstance(m, Message))  # One for each question.
        labels = {name: own for event in each for name, own in labels_by_question(event).items()}
        if isinstance(read, BadMessage):
            raise InputError(f"written as {self._format}, it would be refused: {read}")
        sent, received = _contents(message), _contents(read) | {"labels": labels}
        if read.document and read.document.id.startswith(_PARTITION):  # The topic has no ids.
            received["id"] = sent["id"]
        if lost := [name for name in sent if sent[name] != received[name]]:
            raise InputError(
                f"the schema would not keep its {' or '.join(lost)}: check messages.fields"
            )


def _contents(message: Message) -> dict[str, Any]:
    document, event = message.document, message.teaching
    subject = document or event
    return {
        "id": subject and subject.id,
        "text": document and "\n".join(filter(None, (document.title, document.text))),
        "labels": labels_by_question(event),
        "forget": isinstance(event, Forget),
    }


class EncodedRow(NamedTuple):
    where: str
    id: str
    key: bytes
    value: bytes | None
    may_follow: bool  # It labels or forgets an id that another client may have produced.


def send_all(
    producer: KafkaProducer,
    topic: str,
    rows: Iterable[EncodedRow],
    partitions: Mapping[str, int],
) -> int:
    """Send in order and return how many. The key places an id that is not in `partitions`."""
    waiting: deque[tuple[str, int, Any]] = deque()
    acknowledged = waiting_bytes = 0

    def failure(place: str, error: KafkaError) -> KafkaUnavailable:
        return KafkaUnavailable(
            f"{place} did not reach {topic} ({explain(error)}); the first {acknowledged:,} "
            "messages did, and later ones may have"
        )

    def wait_for_oldest() -> None:
        nonlocal acknowledged, waiting_bytes
        place, size, delivery = waiting.popleft()
        try:
            delivery.get()
        except KafkaError as error:
            raise failure(place, error) from None
        acknowledged += 1
        waiting_bytes -= size

    for place, id, key, value, _ in rows:
        while waiting and (waiting_bytes > MAX_UNACKNOWLEDGED_BYTES or waiting[0][2].is_done):
            wait_for_oldest()
        size = len(value or key)
        try:
            delivery = producer.send(topic, value, key=key, partition=partitions.get(id))
        except KafkaError as error:
            raise failure(place, error) from None
        waiting.append((place, size, delivery))
        waiting_bytes += size
    while waiting:
        wait_for_oldest()
    return acknowledged


def with_message(value: dict[str, Any], message: Message, names: FieldNames) -> dict[str, Any]:
    """Return a copy of `value` with the message's fields, under the paths in `names`.

    Of several paths for a text, the first gets all of it.
    """
    document, teaching = message.document, message.teaching
    subject = document or teaching
    labels = list(getattr(teaching, "labels", ()))
    is_single = len(labels) == 1 and is_plain(labels[0])
    origin = getattr(teaching, "origin", Origin())
    fields = {
        names.id: subject.id if subject else None,
        listed(names.title)[0]: own_title(document.title) or None if document else None,
        listed(names.text)[0]: document.text if document else None,
        names.label: labels[0] if is_single else None,
        names.labels: labels if labels and not is_single else None,
        names.forget: True if isinstance(teaching, Forget) else None,
        names.labelled_by: origin.by or None,
        names.label_source: origin.source if origin.source != "person" else None,
    }
    for question, own in getattr(teaching, "answers", ()):
        fields[question] = own[0] if len(own) == 1 and is_plain(own[0]) else list(own)
    # A column that only shares a field's name must go too, or the parser would read it.
    for path in (*((name,) for name in names.paths), *map(_above_arrays, names.paths)):
        value = with_value(value, path, None)
    for name, content in fields.items():
        if content is not None:
            value = _with_content(value, steps(name), content)
    return value


def _above_arrays(path: str) -> list[str]:
    return list(takewhile(lambda step: not step.startswith("["), steps(path))) or [path]


def _with_content(node: Any, path: list[str], content: Any) -> Any:
    """Like `with_value`, but it also makes the arrays that the path goes through."""
    if not path:
        return content
    step, rest = path[0], path[1:]
    if not step.startswith("["):
        record = node if isinstance(node, dict) else {}
        return {**record, step: _with_content(record.get(step), rest, content)}
    if condition := condition_of(step):
        items = _with_content(None, rest if rest and rest[0][0] == "[" else ["[*]", *rest], content)
        return [_with_content(item, steps(condition[0]), condition[1]) for item in items]
    if step in EVERY_ITEM and isinstance(content, list):
        return [_with_content(None, rest, each) for each in content]
    index, items = index_of(step) or 0, list(node) if isinstance(node, list) else []
    items += [{} if rest else ""] * (max(index + 1, -index) - len(items))
    items[index] = _with_content(items[index], rest, content)
    return items


def with_value(record: dict[str, Any], path: Iterable[str], content: Any) -> dict[str, Any]:
    """Return a copy that has `content` at this path. None removes what is there."""
    first, *rest = path
    inner = record.get(first)
    if content is None and (first not in record or (rest and not isinstance(inner, dict))):
        return record
    if rest:
        content = with_value(inner if isinstance(inner, dict) else {}, rest, content) or None
    changed = {key: value for key, value in record.items() if key != first}
    return changed if content is None else {**changed, first: content}


def unread_fields(row: Row) -> dict[str, Any]:
    record = row.record
    for path in row.used:
        record = with_value(record, path, None)
    return record
