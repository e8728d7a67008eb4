"""Says what a refused record looks like, and which key of the config would have it read."""

import re
from collections.abc import Mapping
from typing import Any

from knnstream.messages.codecs.schemas import Format, unframe
from knnstream.messages.message import BadMessage

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_WRAPPER = {"schema", "payload"}


def with_advice(problem: BadMessage, advice: str | None) -> BadMessage:
    return BadMessage(problem.reason, f"{problem}; {advice}") if advice else problem


def format_advice(value: bytes, expected: Format) -> str | None:
    """For a value that is not in the `expected` format.

    >>> format_advice("退款什么时候到账".encode(), "json")
    'it looks like plain text: set messages.format to text'
    """
    has_schema = expected in ("avro", "protobuf")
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
    if _CONTROL.search(text):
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


def _advice(found: Format, expected: Format, name: str) -> str | None:
    return None if found == expected else f"it looks like {name}: set messages.format to {found}"
