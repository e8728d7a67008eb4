"""Reads a record that is one message, in any format."""

import re
from collections.abc import Sequence
from typing import Any

from knnstream.messages.codecs.decoder import Decoder
from knnstream.messages.codecs.framing import KEY_SCHEMA_HEADER, VALUE_SCHEMA_HEADER
from knnstream.messages.codecs.lookalikes import shape_advice, unwrap, with_advice
from knnstream.messages.decoding import decode_record, decode_utf8
from knnstream.messages.fields import FieldNames
from knnstream.messages.ids import id_in_key
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.parser import Parser, TeachingMode, checked_value, no_value
from knnstream_daemon.config.schema import MessagesConfig

# A message or the reason why there is none, after the record or the row that it came from.
Parsed = tuple[Any, Message | BadMessage]

_JSON_OBJECT = re.compile(rb'\{\s*".*\}\s*', re.DOTALL)


class MessageReader:
    """The feedback topic takes JSON messages too, whatever the format of the input is."""

    def __init__(
        self, config: MessagesConfig, decoder: Decoder, teaching: TeachingMode, separator: str
    ) -> None:
        self._config = config
        self._decoder = decoder
        self._is_feedback = teaching == "feedback"
        is_text = config.format == "text" and not self._is_feedback
        self._fields = FieldNames() if is_text else config.fields
        self._parser = Parser(self._fields, separator, teaching, config.copy)
        self._is_plain_json = config.format == "json" and not config.id_from_key

    def read(self, record: Any, partition_key: str) -> Sequence[Parsed]:
        """Raises BadMessage if the record as a whole is of no use."""
        if self._is_plain_json:
            try:
                return ((record, self._parser.parse(record.value, partition_key, record.offset)),)
            except BadMessage:
                pass  # The longer way reads more, or says better what is wrong.
        value = self._value(record, checked_value(record.value)) if record.value else None
        if value is None and record.value != b"" and (id := self._id_from_key(record)):
            forget = {self._fields.forget: True}  # a tombstone
            return ((record, self._parser.parse_fields(forget, partition_key, record.offset, id)),)
        if value is None:
            raise no_value()
        return ((record, self._message(record, value, partition_key)),)

    def _message(self, record: Any, value: dict[str, Any], partition_key: str) -> Message:
        id = self._id_from_key(record)
        try:
            return self._parser.parse_fields(value, partition_key, record.offset, id)
        except BadMessage as problem:
            raise with_advice(problem, shape_advice(value, None)) from None

    def _value(self, record: Any, data: bytes) -> dict[str, Any] | None:
        """None for a tombstone that has passed through Kafka Connect's JSON converter."""
        if data == b"null" and self._config.format == "json":
            return None
        if self._is_feedback and (self._config.format == "text" or _JSON_OBJECT.fullmatch(data)):
            return decode_record(decode_utf8(data))
        value = self._decoder.value(data, record.topic, _header(record, VALUE_SCHEMA_HEADER))
        return None if unwrap(value) is None else value

    def _id_from_key(self, record: Any) -> str:
        if not self._config.id_from_key:
            return ""
        return id_in_key(self._key(record), self._config.fields.id, or_all_fields=True)

    def _key(self, record: Any) -> Any:
        if not record.key:
            return None
        try:
            if self._config.key_format == "auto":
                return self._decoder.key(
                    record.key, record.topic, _header(record, KEY_SCHEMA_HEADER)
                )
            if len(record.key) not in (2, 4, 8):
                raise BadMessage("bad_field", "it is not an integer of 2, 4 or 8 bytes")
        except BadMessage as problem:
            raise BadMessage(problem.reason, f"the key: {problem}") from None
        return int.from_bytes(record.key, signed=True)


def _header(record: Any, wanted: str) -> bytes | None:
    return dict(record.headers).get(wanted) if record.headers else None
