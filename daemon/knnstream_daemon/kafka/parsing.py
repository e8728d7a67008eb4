"""Turns consumed records into messages. Every command that reads a topic does it here."""

import re
import zlib
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from knnstream.errors import SettingsError
from knnstream.events import Document, Forget, Learn, Origin, Teaching
from knnstream.messages import changes
from knnstream.messages.changes import UNAVAILABLE, Columns, RowChange, RowParser, is_filler
from knnstream.messages.codecs import KEY_SCHEMA_HEADER, VALUE_SCHEMA_HEADER, BadSchema
from knnstream.messages.codecs.decoder import (
    Decoder,
    envelope_of,
    read_schema_file,
    shape_advice,
    unwrap,
    with_advice,
)
from knnstream.messages.fields import FieldNames, steps
from knnstream.messages.message import BadMessage, Message, erases_text
from knnstream.messages.origins import now
from knnstream.messages.parser import (
    Parser,
    TeachingMode,
    checked_value,
    decode_record,
    decode_utf8,
    id_in_key,
    no_value,
)
from knnstream.pipeline.marks import place_of
from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import Config, MessagesConfig
from knnstream_daemon.kafka.producing.records import (
    MAX_KEY_AND_HEADER_BYTES,
    RowRecord,
    key_and_header_size,
    row_of,
    row_record,
)
from knnstream_daemon.kafka.schema_registry import SchemaRegistry

# A message or the reason why there is none, after the record or the row that it came from.
Parsed = tuple[Any, Message | BadMessage]

_KEY_TOO_LARGE = f"the key and headers are larger than {MAX_KEY_AND_HEADER_BYTES} bytes"
_JSON_OBJECT = re.compile(rb'\{\s*".*\}\s*', re.DOTALL)
_SEPARATOR = re.compile(r"[\W_]", re.ASCII)
_PLACEHOLDER = UNAVAILABLE.encode()


class RecordParser:
    """Reads the records of the input and feedback topics, each with its topic's right to teach.

    `model` gives the model's settings, which may change.
    """

    def __init__(self, config: Config, model: Callable[[], ModelSettings]) -> None:
        self._topics = config.kafka.topics
        self._messages = config.messages
        self._model, self._settings = model, ModelSettings()
        self._decoder = make_decoder(config.messages)
        self._parsers: dict[tuple[str, TeachingMode], _TopicParser] = {}

    def parse(
        self, records: Sequence[Any], partition_key: str, teaching: TeachingMode | None = None
    ) -> list[Parsed]:
        """The messages of one partition's records, in order. Raises TryLater.

        A change record gives any number of them, and any other record one.
        """
        if not records:
            return []
        teaching = teaching or self._teaching(records[0].topic)
        if self._model() is not self._settings:
            self._settings, self._parsers = self._model(), {}
        key = records[0].topic, teaching
        if key not in self._parsers:
            self._parsers[key] = _TopicParser(self._messages, self._decoder, *key, self._settings)
        parse = self._parsers[key].parse
        parsed: list[Parsed] = []
        for record in records:
            try:
                if key_and_header_size(record.key, record.headers) > MAX_KEY_AND_HEADER_BYTES:
                    raise BadMessage("too_large", _KEY_TOO_LARGE)
                parsed += parse(record, partition_key)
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


class _TopicParser:
    """The feedback topic takes JSON messages too, whatever the format of the input is."""

    def __init__(
        self,
        config: MessagesConfig,
        decoder: Decoder,
        topic: str,
        teaching: TeachingMode,
        model: ModelSettings,
    ) -> None:
        self._config = config
        self._decoder = decoder
        self._topic = topic
        self._envelope = config.stream
        self._is_feedback = teaching == "feedback"
        self._is_plain_json = config.format == "json" and not (config.id_from_key or config.stream)
        is_text = config.format == "text" and not self._is_feedback
        self._fields = FieldNames() if is_text else config.fields
        self._parser = Parser(self._fields, model, teaching, config.copy)
        self._rows = RowParser(
            config.fields, model, config.copy, config.id_from_key, teaches=teaching != "off"
        )
        self._has_own_table = self._has_other_table = False

    def parse(self, record: Any, partition_key: str) -> Sequence[Parsed]:
        """Raises BadMessage if the record as a whole is of no use."""
        data, offset = record.value, record.offset
        has_placeholder = data and data.find(_PLACEHOLDER) >= 0  # `in` is slower on bytes.
        if self._is_plain_json and not has_placeholder:
            try:
                return ((record, self._parser.parse(data, partition_key, offset)),)
            except BadMessage:
                pass  # The general path below accepts more, and explains a refusal better.
        if self._envelope:  # The limit on size is for each row.
            value = self._value(record, data) if data else None
            if not (self._is_feedback and value and not envelope_of(value)):
                return self._parse_change(record, value, partition_key)
        value = self._value(record, checked_value(data)) if data else None
        if self._has_key_of_row(record) or (has_placeholder and self._rows.lacks_text(value or {})):
            return self._parse_change(record, value, partition_key)

        key = self._key(record) if self._config.id_from_key else None
        id = id_in_key(key, self._config.fields.id)
        if value is None:
            if data == b"" or not id:
                raise no_value()
            value = {self._fields.forget: True}  # a tombstone
        try:
            return ((record, self._parser.parse_fields(value, partition_key, offset, id)),)
        except BadMessage as problem:
            raise with_advice(problem, shape_advice(value, None)) from None

    def _parse_change(
        self, record: Any, value: Columns | None, partition_key: str
    ) -> Sequence[Parsed]:
        """Without an envelope in the config, the record has turned out to be a flattened row."""
        if self._envelope == "canal":
            if value is None:
                raise no_value()
            return self._parse_canal(
                record, changes.split_canal(value, self._is_read), partition_key
            )
        try:
            key = self._key(record)
        except BadMessage as problem:  # A row that has its id does without it.
            key = problem
        if self._envelope == "debezium":
            change = changes.read_debezium(value, key, self._is_read)
        else:
            row = unwrap(value) if self._envelope else value
            change = changes.read_flattened(row, key, self._topic)
        if change is None:
            return ()
        if new_key := _header(record, changes.NEW_KEY_HEADER):
            change.new_key = self._decoder.key(new_key, self._topic)
        change.is_rekeyed = _header(record, changes.OLD_KEY_HEADER) is not None
        change.omits_nulls = self._config.format == "protobuf" or "_id" in change.row  # MongoDB
        parsed = self._parse_row(record, change, partition_key)
        if change.is_tombstone and self._envelope == "debezium":
            return [each for each in parsed if self._tombstone_counts(each[1])]
        return parsed

    def _parse_canal(self, record: Any, rows: list[Columns], partition_key: str) -> list[Parsed]:
        parsed: list[Parsed] = []
        # A dead letter's one row keeps the number that it had.
        for number, alone in enumerate(rows, row_of(record) or 0):
            value = record.value if len(rows) == 1 else msgspec.json.encode(alone)
            row = row_record(record, value, number)
            try:
                parsed += self._parse_row(row, changes.read_canal(alone), partition_key)
            except BadMessage as problem:
                parsed.append((row, problem))
        return parsed

    def _parse_row(self, record: Any, change: RowChange, partition_key: str) -> list[Parsed]:
        row = row_of(record)
        place = f"{partition_key}:{record.offset}" + ("" if row is None else f":{row}")
        parsed: list[Parsed] = []
        try:
            for message in self._rows.parse(change, place):
                message.partition, message.offset, message.row = partition_key, record.offset, row
                if isinstance(record, RowRecord) and message.document and record.key is None:
                    # Canal sets no key, and a row's results must stay in their order.
                    record = record._replace(key=message.document.id.encode())
                parsed.append((record, message))
        except BadMessage as problem:
            parsed.append((record, problem))
        return parsed

    def _has_key_of_row(self, record: Any) -> bool:
        """Whether it is Debezium's row. Its outbox messages have its headers, but plain keys."""
        headers = record.headers if self._config.id_from_key else ()
        is_from_debezium = any(name.startswith("__debezium.") for name, _ in headers)
        return is_from_debezium and isinstance(self._key(record), dict)

    def _is_read(self, table: str) -> bool:
        """Two tables may have the same ids, so the config or the topic's name has to choose one."""
        if not table:  # as from `send`
            return True
        wanted = self._config.table
        if _ends_with(table, wanted) if wanted else _is_named_after(self._topic, table):
            self._has_own_table = True
            return True
        self._has_other_table = True
        if wanted:
            return False
        raise BadMessage(
            "other_table",
            f"the topic is not named after the table {table}, so it may hold others "
            "with the same ids: name the one to read in messages.table",
        )

    def _tombstone_counts(self, message: Message | BadMessage) -> bool:
        """Whether a tombstone forgets its row, in case compaction has removed the delete before it.

        It names no table and may lack the id, so it counts only where neither is in doubt.
        """
        is_named = _ends_with(self._topic, self._config.table or "*")
        if self._has_other_table or not (self._has_own_table or is_named):
            return False
        if isinstance(message, BadMessage):
            return message.reason != "missing_id"
        return bool(message.teaching and not is_filler(message.teaching.id))

    def _value(self, record: Any, data: bytes) -> Columns | None:
        """None for a tombstone that has passed through Kafka Connect's JSON converter."""
        if data == b"null" and self._config.format == "json":
            return None
        if self._is_feedback and (self._config.format == "text" or _JSON_OBJECT.fullmatch(data)):
            return decode_record(decode_utf8(data))
        value = self._decoder.value(data, self._topic, _header(record, VALUE_SCHEMA_HEADER))
        return None if unwrap(value) is None else value

    def _key(self, record: Any) -> Any:
        if not (key := record.key):
            return None
        try:
            if self._config.key_format == "auto":
                return self._decoder.key(key, self._topic, _header(record, KEY_SCHEMA_HEADER))
            if len(key) not in (2, 4, 8):
                raise BadMessage("bad_field", "it is not an integer of 2, 4 or 8 bytes")
        except BadMessage as problem:
            raise BadMessage(problem.reason, f"the key: {problem}") from None
        return int.from_bytes(key, signed=True)


def make_decoder(config: MessagesConfig) -> Decoder:
    """Reads the schema file, if there is one. The registry is not asked until a record needs it."""
    registry = SchemaRegistry(config.registry, config.format) if config.registry.url else None
    path = config.schema_file
    try:
        schema = read_schema_file(Path(path), config.format) if path else None
        id_path = steps(config.fields.id)
        return Decoder(config.format, registry, schema, config.message_type, id_path)
    except BadSchema as error:
        raise SettingsError(f"messages.schema_file {path}: {error}") from None


def _dated(event: Teaching, timestamp: int, partition: str, position: int) -> Teaching:
    """A time in the future, from a wrong clock, would let the event overrule all until then."""
    at = min(timestamp, now()) if timestamp > 0 else now()
    if isinstance(event, Forget):
        return replace(event, sent_at=at) if erases_text(event) else event
    by, source, hashed = event.origin.by, event.origin.source, zlib.crc32(partition.encode())
    origin = Origin(at, True, hashed, position, by=by, source=source, via="kafka")
    if isinstance(event, Learn):
        return replace(event, origin=origin, sent_at=max(timestamp, 0))
    return replace(event, origin=origin)


def _header(record: Any, wanted: str) -> bytes | None:
    return dict(record.headers).get(wanted) if record.headers else None


@lru_cache(maxsize=1024)
def _is_named_after(topic: str, table: str) -> bool:
    """Debezium names a table's own topic prefix.schema.table, and Canal schema_table."""
    parts = table.lower().split(".")
    schema_and_name = _SEPARATOR.sub("?", ".".join(parts[-2:]))
    return topic.lower() == parts[-1] or _ends_with(topic, schema_and_name)


@lru_cache(maxsize=1024)
def _ends_with(name: str, pattern: str) -> bool:
    """Whether the pattern matches the last of a name's dotted parts, or several of them."""
    return fnmatchcase(f".{name.lower()}", f"*.{pattern.lower()}")
