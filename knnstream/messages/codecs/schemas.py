"""A schema, where one comes from, and what a codec does with it."""

from typing import Any, Literal, Protocol
from uuid import UUID

from msgspec import Struct

from knnstream.errors import InputError

Format = Literal["json", "text", "avro", "protobuf"]
SchemaId = int | UUID


class BadSchema(InputError):
    """A schema does not exist, or cannot be used."""


class Schema(Struct, frozen=True):
    """`references` holds the schemas that it imports, by the names that it knows them under."""

    format: Format
    text: str
    references: dict[str, "Schema"] = {}


class Registry(Protocol):
    def schema(self, id: SchemaId, subject: str) -> Schema:
        """Raises BadSchema if there is no such schema, and TryLater if that cannot be told."""


class Codec(Protocol):
    """Reads and writes the records of one schema. `framed` ones follow a registry's schema id."""

    def decode(self, data: bytes, framed: bool) -> Any:
        """Return what JSON can hold, and bytes. Raises BadMessage."""

    def encode(self, record: dict[str, Any], framed: bool) -> bytes:
        """Fields that the schema lacks are left out. Raises InputError."""
