"""Decodes the values and keys of a stream's records, whatever their format.

For a refused record it says what that looks like, and which key of the config would have it read.
"""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from knnstream.errors import needs_extra
from knnstream.messages.codecs import (
    SCHEMA_FORMATS,
    BadSchema,
    Codec,
    RecordFormat,
    Schema,
    SchemaId,
    SchemaSource,
    unframe,
)
from knnstream.messages.message import BadMessage, Reason
from knnstream.messages.parser import decode_record, decode_utf8

# A schema that was not found may be restored. Until then its records cost no request each.
ASK_AGAIN_SECONDS = 10
MAX_CACHED_SCHEMAS = 1000

_BINARY_KEY = re.compile(rb"[\x00-\x08]")
_JSON_KEY = re.compile(rb'\{\s*"|".*"\Z', re.DOTALL)

_BINARY_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f]")
_WRAPPER = {"schema", "payload"}


class Decoder:
    """Avro and Protobuf need a `registry`, or the one `schema` that all records are written with.

    The methods raise BadMessage, and TryLater when the registry does not answer.

    >>> Decoder("text").value("退款什么时候到账".encode())
    {'text': '退款什么时候到账'}
    """

    def __init__(
        self,
        format: RecordFormat,
        registry: SchemaSource | None = None,
        schema: Schema | None = None,
        message_type: str | None = None,
        id_path: Sequence[str] = ("id",),
    ) -> None:
        if format in SCHEMA_FORMATS:
            _codec_class(format)  # A missing extra stops the start.
        self.format = format
        self._registry = registry
        self._id_path = id_path
        self.own_codec = make_codec(schema, message_type, id_path) if schema else None
        self._codecs: dict[tuple[SchemaId, str], tuple[RecordFormat, Codec | None]] = {}
        self._unusable: dict[tuple[SchemaId, str], tuple[float, str]] = {}  # until when, and why

    def value(self, data: bytes, topic: str = "", header: bytes | None = None) -> dict[str, Any]:
        """`header` is the one that may name the value's schema."""
        try:
            record = self._decode(data, f"{topic}-value", header)
        except BadMessage as problem:
            raise with_advice(problem, _format_advice(data, self.format)) from None
        if not isinstance(record, dict):
            raise BadMessage("not_object", "the schema is that of a single value, not of a record")
        return record

    def key(self, data: bytes, topic: str, header: bytes | None = None) -> Any:
        """A string, or the fields of a key that is a struct. It need not be in `format`."""
        if self._registry and (framed := unframe(data, header)):
            if codec := self._codec(framed[0], f"{topic}-key")[1]:
                return codec.decode(framed[1], framed=True)
            data = framed[1]
        if _BINARY_KEY.search(data):
            raise BadMessage(
                "bad_field",
                "it is binary: set messages.registry.url, or messages.key_format to integer",
            )
        text = decode_utf8(data)
        return unwrap(decode_record(f'{{"":{text}}}')[""]) if _JSON_KEY.match(data) else text

    def _decode(self, data: bytes, subject: str, header: bytes | None) -> Any:
        if self.format == "text":
            if data.startswith(b"\0"):
                raise BadMessage("not_utf8", "the record is not text")
            return {"text": decode_utf8(data).removeprefix("\ufeff")}
        framed = unframe(data, header)
        if self.format == "json":  # A JSON Schema only validates, so it need not be fetched.
            is_framed = framed and framed[1].startswith(b"{")
            return decode_record(decode_utf8(framed[1] if framed and is_framed else data))
        if self.own_codec:
            return _decode_either_way(self.own_codec, data, framed and framed[1])
        if not framed:
            raise BadMessage(
                self._reason,
                "the record does not begin with a schema's id "
                "(for records that were written with no registry, set messages.schema_file)",
            )
        format, codec = self._codec(framed[0], subject)
        if format != self.format or not codec:
            advice = f": set messages.format to {format}" if codec else ""
            raise BadMessage(self._reason, f"schema {framed[0]} is for {format.title()}{advice}")
        return codec.decode(framed[1], framed=True)

    @property
    def _reason(self) -> Reason:
        return "not_avro" if self.format == "avro" else "not_protobuf"

    def _codec(self, id: SchemaId, subject: str) -> tuple[RecordFormat, Codec | None]:
        """The format of a registry's schema, and its codec unless that is JSON."""
        if found := self._codecs.get((id, subject)):
            return found
        if len(self._codecs) + len(self._unusable) >= MAX_CACHED_SCHEMAS:
            self._codecs, self._unusable = {}, {}
        until, why = self._unusable.get((id, subject), (0.0, ""))
        if time.monotonic() >= until:
            assert self._registry
            try:
                schema = self._registry.schema(id, subject)
                codec = None if schema.format == "json" else make_codec(schema, None, self._id_path)
            except BadSchema as error:
                why = f"schema {id}: {error}"
                self._unusable[id, subject] = time.monotonic() + ASK_AGAIN_SECONDS, why
            else:
                return self._codecs.setdefault((id, subject), (schema.format, codec))
        raise BadMessage("unknown_schema", why)


def _decode_either_way(codec: Codec, data: bytes, after_id: bytes | None) -> Any:
    """Decode it whole, or else what follows a schema's id. Plain Avro can look like an id."""
    try:
        return codec.decode(data, framed=False)
    except BadMessage:
        with suppress(BadMessage):
            if after_id is not None:
                return codec.decode(after_id, framed=True)
        raise


def make_codec(schema: Schema, message_type: str | None, id_path: Sequence[str]) -> Codec:
    """`message_type` and `id_path` are only for `ProtobufCodec`. Raises BadSchema."""
    options = (message_type, id_path) if schema.format == "protobuf" else ()
    codec: Codec = _codec_class(schema.format)(schema, *options)
    return codec


def read_schema_file(path: Path, format: RecordFormat) -> Schema:
    """Read an .avsc file, or a .proto file with those that it imports. Raises BadSchema."""
    try:
        if format == "protobuf":
            with needs_extra("protobuf", "Reading Protobuf"):
                from knnstream.messages.codecs.protobuf import read_proto_file
            return read_proto_file(path)
        return Schema(format, path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadSchema(str(error.strerror)) from None
    except UnicodeDecodeError:
        raise BadSchema("it is not text in UTF-8: name an .avsc or a .proto file") from None


def _codec_class(format: RecordFormat) -> Any:
    if format == "avro":
        with needs_extra("avro", "Reading Avro"):
            from knnstream.messages.codecs.avro import AvroCodec
        return AvroCodec
    with needs_extra("protobuf", "Reading Protobuf"):
        from knnstream.messages.codecs.protobuf import ProtobufCodec
    return ProtobufCodec


def with_advice(problem: BadMessage, advice: str | None) -> BadMessage:
    return BadMessage(problem.reason, f"{problem}; {advice}") if advice else problem


def _format_advice(value: bytes, expected: RecordFormat) -> str | None:
    """For a value that is not in the `expected` format.

    >>> _format_advice("退款什么时候到账".encode(), "json")
    'it looks like plain text: set messages.format to text'
    """
    has_schema = expected in SCHEMA_FORMATS
    if value.startswith(b"Obj\x01"):
        return "it looks like a whole Avro file: produce each of its records by itself"
    if framed := unframe(value):
        if framed[1].startswith(b'{"'):
            return _advice("json", expected, "JSON from a schema registry's serialiser")
        return None if has_schema else (
            "it looks like Avro or Protobuf from a schema registry: "
            "set messages.format to avro or protobuf, and messages.registry.url"
        )  # fmt: skip
    text = value.decode(errors="replace").removeprefix("\ufeff")
    if _BINARY_TEXT.search(text):
        return None if has_schema else (
            "it looks binary: for Avro or Protobuf, set messages.format and messages.schema_file"
        )  # fmt: skip
    if text.lstrip().startswith(("{", '["', "[{")):
        return _advice("json", expected, "JSON")
    return None if "\ufffd" in text else _advice("text", expected, "plain text")


def envelope_of(record: Mapping[str, Any]) -> str | None:
    """The kind of change event that a decoded record looks like, if any."""
    keys = inner.keys() if isinstance(inner := unwrap(record), dict) else set()
    if "op" in keys and keys & {"before", "after", "source"}:
        return "debezium"
    return "canal" if "isDdl" in keys or keys >= {"data", "table", "type"} else None


def shape_advice(record: Mapping[str, Any], envelope: str | None) -> str | None:
    """For a decoded record that was refused under this `envelope`."""
    if kind := envelope_of(record):
        advice = f"it looks like a {kind.title()} change event: set messages.envelope to {kind}"
        return None if kind == envelope else advice
    if envelope:
        return "set messages.envelope to flattened for bare rows, or leave it empty for messages"
    if record.keys() == _WRAPPER:
        return "it has Kafka Connect's wrapper: begin each path of messages.fields with `payload.`"
    return None


def unwrap(value: Any) -> Any:
    """Take off the wrapper in which Kafka Connect's JSON converter sends the schema along."""
    return value["payload"] if isinstance(value, dict) and value.keys() == _WRAPPER else value


def _advice(found: RecordFormat, expected: RecordFormat, name: str) -> str | None:
    return None if found == expected else f"it looks like {name}: set messages.format to {found}"
