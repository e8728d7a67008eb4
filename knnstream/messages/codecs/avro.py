"""Avro's binary encoding. Each record is read by the schema that it was written with."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro.schema import SchemaParseException, UnknownType

from knnstream.errors import InputError
from knnstream.messages.codecs import BadSchema, Schema
from knnstream.messages.message import BadMessage
from knnstream.messages.parser import TOO_DEEP
from knnstream.messages.values import Number, as_written

# What fastavro raises for bytes that do not fit a schema, or for a value that does not.
_MISFIT = (ArithmeticError, EOFError, LookupError, MemoryError, TypeError, ValueError)

Node = dict[str, Any]  # an object in a schema's JSON

_EMPTY: dict[str, Any] = {
    "boolean": False,
    "bytes": b"",
    "double": 0.0,
    "float": 0.0,
    "int": 0,
    "long": 0,
    "map": {},
    "null": None,
    "string": "",
}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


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


def conform(value: Any, schema: Any, named: Mapping[str, Any]) -> Any:
    """Make a file's row, in which a number may be a string, into a value of the schema.

    A missing value becomes its field's default, null, or its type's empty one. Raises ValueError.

    >>> fields = [{"name": "id", "type": ["null", "long"]}, {"name": "shop", "type": "string"}]
    >>> conform({"id": "7", "other": 1}, {"type": "record", "fields": fields}, {})
    {'id': 7, 'shop': ''}
    """
    if isinstance(schema, list):
        return _of_union(value, schema, named)
    if isinstance(schema, str):
        schema = named.get(schema, {"type": schema})
    kind = schema["type"]
    if kind == "record" and isinstance(value, dict | None):
        return _of_record(value or {}, schema["fields"], named)
    if kind == "array":
        items = [] if value is None else value if isinstance(value, list) else [value]
        return [conform(item, schema["items"], named) for item in items]
    if kind == "map" and isinstance(value, dict):
        return {key: conform(item, schema["values"], named) for key, item in value.items()}
    if value is None:
        return schema["symbols"][0] if kind == "enum" else _empty(schema)
    with suppress(ArithmeticError, KeyError, ValueError):
        if isinstance(value, str | Number):
            return _of_text(as_written(value) if isinstance(value, Number) else value, schema)
    raise ValueError(f"{str(value)[:40]!r} is not of type {schema.get('name', kind)}")


def _of_record(value: dict[str, Any], fields: list[Any], named: Mapping[str, Any]) -> Any:
    record = {}
    for field in fields:
        name = field["name"]
        # Leaving it out gives the default. Null comes first, or a default label would be taught.
        is_nullable = isinstance(field["type"], list) and "null" in field["type"]
        if value.get(name) is not None or is_nullable or "default" not in field:
            try:
                record[name] = conform(value.get(name), field["type"], named)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
    return record


def _of_union(value: Any, branches: list[Any], named: Mapping[str, Any]) -> Any:
    if "null" in branches and (value is None or (value == "" and "string" not in branches)):
        return None
    if isinstance(value, str) and "string" in branches:
        return value
    failure = ValueError("only null is allowed")
    for branch in branches:
        try:
            if branch != "null":
                return conform(value, branch, named)
        except ValueError as error:
            failure = error
    raise failure


def _empty(schema: dict[str, Any]) -> Any:
    if schema.get("logicalType") == "decimal":
        return Decimal(0)
    if schema.get("logicalType") == "uuid":
        return "0" * 32
    return bytes(schema["size"]) if schema["type"] == "fixed" else _EMPTY[schema["type"]]


def _of_text(text: str, schema: dict[str, Any]) -> Any:
    kind, logical = schema["type"], schema.get("logicalType", "")
    if logical == "decimal":
        return Decimal(text)
    if kind in ("int", "long"):
        if text.lstrip("-").isdigit() or not ("timestamp" in logical or logical == "date"):
            return int(text)
        return (date if logical == "date" else datetime).fromisoformat(text)
    if kind in ("float", "double"):
        return float(text)
    if kind == "boolean":
        return _TRUTHS[text.lower()]
    if kind == "string" or (kind == "enum" and text in schema["symbols"]):
        return text
    raise ValueError(text)
