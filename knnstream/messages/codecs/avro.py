"""Avro's binary encoding. Each record is read by the schema that it was written with."""

import json
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro.schema import SchemaParseException, UnknownType

from knnstream.errors import InputError
from knnstream.messages.codecs.avro_values import conform
from knnstream.messages.codecs.schemas import BadSchema, Schema
from knnstream.messages.decoding import TOO_DEEP
from knnstream.messages.message import BadMessage

# What fastavro raises for bytes that do not fit a schema, or for a value that does not.
_MISFIT = (ArithmeticError, EOFError, LookupError, MemoryError, TypeError, ValueError)


class AvroCodec:
    """A union gives its value. Times, decimals and UUIDs give strings."""

    def __init__(self, schema: Schema) -> None:
        self._named: dict[str, Any] = {}
        self._schema = _parse(schema, self._named, json.loads)
        self._with_times_as_numbers = _parse(schema, {}, _without_time_types)

    def decode(self, data: bytes, framed: bool) -> Any:
        try:
            try:
                value = _read(data, self._schema)
            except (OverflowError, ValueError):  # Databases write "never" as a year past 9999.
                value = _read(data, self._with_times_as_numbers)
            return msgspec.to_builtins(value, builtin_types=(bytes,))
        except RecursionError:
            raise BadMessage("too_deep", TOO_DEEP) from None
        except _MISFIT as error:
            cause = "it ends too soon" if isinstance(error, EOFError) else str(error)[:100]
            raise BadMessage("not_avro", f"the record does not fit its schema: {cause}") from None

    def encode(self, record: dict[str, Any], framed: bool) -> bytes:
        buffer = BytesIO()
        try:
            fastavro.schemaless_writer(
                buffer, self._schema, conform(record, self._schema, self._named)
            )
        except _MISFIT as error:
            raise InputError(f"it does not fit the schema: {error}") from None
        return buffer.getvalue()


def _read(data: bytes, schema: Any) -> Any:
    buffer = BytesIO(data)
    value = fastavro.schemaless_reader(buffer, schema)
    if left := len(data) - buffer.tell():
        raise LookupError(f"{left:,} bytes are left over")
    return value


def _parse(schema: Schema, named: dict[str, Any], load: Any) -> Any:
    """Add the schema's types to `named`, after those of its references."""
    for reference in schema.references.values():
        _parse(reference, named, load)
    try:
        return fastavro.parse_schema(load(schema.text), named)
    except UnknownType as error:
        raise BadSchema(f"the type {error.name} is not defined") from None
    except (SchemaParseException, AttributeError, RecursionError, *_MISFIT) as error:
        raise BadSchema(f"it is not an Avro schema: {error}") from None


def _without_time_types(text: str) -> Any:
    def strip(node: dict[str, Any]) -> dict[str, Any]:
        is_decimal = node.get("logicalType") == "decimal"
        return {key: value for key, value in node.items() if is_decimal or key != "logicalType"}

    return json.loads(text, object_hook=strip)
