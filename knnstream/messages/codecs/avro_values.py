"""Makes a file's row, in which a number may be a string, into a value of an Avro schema."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from knnstream.messages.numerals import Number, as_written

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


def conform(value: Any, schema: Any, named: Mapping[str, Any]) -> Any:
    """A missing value becomes its field's default, null, or else the empty value of its type.

    Raises ValueError.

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
