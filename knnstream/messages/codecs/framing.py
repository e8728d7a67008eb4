"""Confluent's wire format, by which a record names its schema in a registry.

The value begins with a zero byte and four bytes of id. Newer producers may instead put a one and
the schema's GUID in a header.
"""

from uuid import UUID

from knnstream.messages.codecs.schemas import SchemaId

KEY_SCHEMA_HEADER = "__key_schema_id"
VALUE_SCHEMA_HEADER = "__value_schema_id"

_ID_END, _GUID_END = 5, 17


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
