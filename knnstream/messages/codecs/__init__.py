"""The formats of a stream's records: JSON, plain text, Avro and Protobuf.

`decoder.py` makes a plain object of a record's value or key, for the parser to read. Avro and
Protobuf each have a `Codec`. They come with extras, so are imported only when a schema needs them.

In Confluent's wire format the value begins with a zero byte and four bytes of the schema's id.
Newer producers may instead put a one and the schema's GUID in a header.
"""

from typing import Any, Literal, Protocol
from uuid import UUID

from msgspec import Struct

from knnstream.errors import InputError

RecordFormat = Literal["json", "text", "avro", "protobuf"]
SCHEMA_FORMATS = ("avro", "protobuf")  # those with a `Codec`
SchemaId = int | UUID

KEY_SCHEMA_HEADER = "__key_schema_id"
VALUE_SCHEMA_HEADER = "__value_schema_id"

_ID_END, _GUID_END = 5, 17


class BadSchema(InputError):
    """A schema does not exist, or cannot be used."""


class Schema(Struct, frozen=True):
    """`references` holds the schemas that it imports, by the names that it knows them under."""

    format: RecordFormat
    text: str
    references: dict[str, "Schema"] = {}


class SchemaSource(Protocol):
    def schema(self, id: SchemaId, subject: str) -> Schema:
        """Raises BadSchema if there is no such schema, and TryLater if that cannot be told."""


class Codec(Protocol):
    """Reads and writes the records of one schema. `framed` ones follow a registry's schema id."""

    def decode(self, data: bytes, framed: bool) -> Any:
        """Return what JSON can hold, and bytes. Raises BadMessage."""

    def encode(self, record: dict[str, Any], framed: bool) -> bytes:
        """Fields that the schema lacks are left out. Raises InputError."""


def unframe(data: bytes, header: bytes | None = None) -> tuple[SchemaId, bytes] | None:
    r"""The schema's id and the bytes that follow it, or None if the record names no schema.

    >>> unframe(b"\0\0\0\0\x07rest"), unframe(b"{}")
    ((7, b'rest'), None)
    """
    if header and header[0] == 1 and len(header) >= _GUID_END:
        return UUID(bytes=header[1:_GUID_END]), header[_GUID_END:] + data
    if len(data) >= _ID_END and data[0] == 0:
        return int.from_bytes(data[1:_ID_END]), data[_ID_END:]
    return None


def frame(schema_id: int, data: bytes) -> bytes:
    return schema_id.to_bytes(_ID_END) + data
