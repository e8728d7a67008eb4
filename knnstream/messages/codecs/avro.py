"""Avro's binary encoding. Each record is read by the schema that it was written with."""

import json
from collections.abc import Callable
from functools import cached_property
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

Node = dict[str, Any]  # an object in a schema's JSON


class AvroCodec:
    """A union gives its value. Times, decimals and UUIDs give strings."""

    def __init__(self, schema: Schema) -> None:
        self._source = schema
        # Defaults play no part in reading, and registries accept some that fastavro would not.
        self._schema = _parse(schema, {}, lambda node: _without(node, "default"))
        self._with_times_as_numbers = _parse(schema, {}, _without_time_types)

    @cached_property
    def _for_writing(self) -> tuple[Any, dict[str, Any]]:
        named: dict[str, Any] = {}
        return _parse(self._source, named, _without_null_default), named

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
        buffer, (schema, named) = BytesIO(), self._for_writing
        try:
            fastavro.schemaless_writer(buffer, schema, conform({"value": record}, schema, named))
        except _MISFIT as error:
            raise InputError(f"it does not fit the schema: {error}") from None
        return buffer.getvalue()


def _read(data: bytes, schema: Any) -> Any:
    buffer = BytesIO(data)
    value: Any = fastavro.schemaless_reader(buffer, schema)
    if left := len(data) - buffer.tell():
        raise LookupError(f"{left:,} bytes are left over")
    return value["value"]


def _parse(schema: Schema, named: dict[str, Any], adjust: Callable[[Node], Node]) -> Any:
    """Add the schema's types to `named`, after those of its references.

    fastavro keeps the references of a record but not of a union. So the schema becomes the only
    field of a record, which is written with the same bytes.
    """
    for reference in schema.references.values():
        _parse(reference, named, adjust)
    try:
        field = {"name": "value", "type": json.loads(schema.text, object_hook=adjust)}
        return fastavro.parse_schema({"type": "record", "name": "_", "fields": [field]}, named)
    except UnknownType as error:
        raise BadSchema(f"the type {error.name} is not defined") from None
    except (SchemaParseException, AttributeError, RecursionError, *_MISFIT) as error:
        raise BadSchema(f"it is not an Avro schema: {error}") from None


def _without(node: Node, *keys: str) -> Node:
    return {key: value for key, value in node.items() if key not in keys}


def _without_time_types(node: Node) -> Node:
    return _without(node, "default", "" if node.get("logicalType") == "decimal" else "logicalType")


def _without_null_default(node: Node) -> Node:
    return node if node.get("default") is not None else _without(node, "default")
