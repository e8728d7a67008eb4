"""Protobuf, read by a schema that is known only at run time."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.message_factory import GetMessageClass

from knnstream.errors import InputError
from knnstream.messages.codecs.proto_files import Files, describe
from knnstream.messages.codecs.schemas import BadSchema, Schema
from knnstream.messages.message import BadMessage

_NAME = "schema.knnstream.proto"

# Where a message's type is in its file: the number of a top-level message, then of nested ones.
Indexes = tuple[int, ...]


class ProtobufCodec:
    """A framed record says which of the file's messages it is. Others are of `message_type`.

    A field that is not set is absent, and proto3 does not set a zero. So that an id can be 0, a
    number at `id_path` is there all the same.
    """

    def __init__(self, schema: Schema, message_type: str | None, id_path: Sequence[str]) -> None:
        files: Files = {}
        describe(_NAME, schema, files)
        self._pool, self._id_path = DescriptorPool(), id_path
        self._classes: dict[Indexes, type[Message]] = {}
        try:
            for file in files.values():
                self._pool.Add(file)
        except TypeError as error:
            raise BadSchema(f"it is not a Protobuf schema: {error}") from None
        self._add_classes(files[_NAME].message_type, files[_NAME].package, ())
        self._default = self._indexes_of(message_type)

    def decode(self, data: bytes, framed: bool) -> Any:
        try:
            indexes, data = _read_indexes(data) if framed else (self._default, data)
            message = self._classes[indexes].FromString(data)
        except LookupError:
            raise BadMessage("not_protobuf", "the record names no message of its schema") from None
        except DecodeError as error:
            raise BadMessage("not_protobuf", f"the record does not fit: {error}") from None
        record = _plain(message)
        if data and not record and not framed:  # Other bytes may parse as unknown fields.
            name = message.DESCRIPTOR.full_name
            raise BadMessage("not_protobuf", f"the record has no field of {name}")
        _add_zero(record, message, self._id_path)
        return record

    def encode(self, record: dict[str, Any], framed: bool) -> bytes:
        message = self._classes[self._default]()
        try:
            plain = _conform(msgspec.json.decode(msgspec.json.encode(record)), message.DESCRIPTOR)
            json_format.ParseDict(plain, message, True, self._pool)
            data = message.SerializeToString()
        except (json_format.ParseError, EncodeError) as error:
            raise InputError(f"it does not fit the schema: {error}") from None
        return _write_indexes(self._default) + data if framed else data

    def _add_classes(self, types: Any, scope: str, above: Indexes) -> None:
        """Some serialisers count the hidden messages that stand for maps, and some do not."""
        written = [(n, each) for n, each in enumerate(types) if not each.options.map_entry]
        uncounted = [(n, each) for n, (counted, each) in enumerate(written) if n != counted]
        for number, each in written + uncounted:
            name, indexes = f"{scope}.{each.name}".lstrip("."), (*above, number)
            if indexes not in self._classes:
                self._classes[indexes] = GetMessageClass(self._pool.FindMessageTypeByName(name))
                self._add_classes(each.nested_type, name, indexes)

    def _indexes_of(self, wanted: str | None) -> Indexes:
        names = {indexes: each.DESCRIPTOR.full_name for indexes, each in self._classes.items()}
        for indexes, name in names.items():
            if wanted is None or f".{name}".endswith(f".{wanted}"):
                return indexes
        others = ", ".join(dict.fromkeys(names.values()))
        raise BadSchema(f"it has no message {wanted}, only {others}" if others else "it is empty")


def _plain(message: Any) -> Any:
    name = message.DESCRIPTOR.full_name
    if name == "confluent.type.Decimal":
        unscaled = int.from_bytes(message.value, signed=True)
        with suppress(ArithmeticError, ValueError):
            return str(Decimal(f"{unscaled}e{-message.scale}"))
    elif name.startswith("google.protobuf.") and name != "google.protobuf.Any":
        with suppress(json_format.Error, ValueError):  # such as a time past the year 9999
            return json_format.MessageToDict(message)
    record = {}
    for field, value in message.ListFields():
        if not field.is_repeated:
            record[field.name] = _plain_value(value, field)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            of_values = field.message_type.fields_by_name["value"]
            record[field.name] = {str(key): _plain_value(value[key], of_values) for key in value}
        else:
            record[field.name] = [_plain_value(item, field) for item in value]
    return record


def _plain_value(value: Any, field: Any) -> Any:
    if field.message_type:
        return _plain(value)
    if field.enum_type and (known := field.enum_type.values_by_number.get(value)):
        return known.name
    return value


def _add_zero(record: Any, message: Any, path: Sequence[str]) -> None:
    field = message.DESCRIPTOR.fields_by_name.get(path[0])
    if field is None or field.is_repeated or not isinstance(record, dict):
        return
    if field.message_type and path[1:]:
        _add_zero(record.get(field.name), getattr(message, field.name), path[1:])
    elif not field.has_presence and not field.enum_type and type(field.default_value) is int:
        record.setdefault(field.name, 0)


def _conform(record: Any, descriptor: Any) -> Any:
    """Give the values of a file's row the JSON types that the fields have."""
    if not isinstance(record, dict) or descriptor.full_name.startswith("google.protobuf."):
        return record
    conformed = {}
    for name, value in record.items():
        if (field := descriptor.fields_by_name.get(name)) is None or value is None:
            continue
        if field.message_type and field.message_type.GetOptions().map_entry:
            conformed[name] = value
        elif field.is_repeated:
            items = value if isinstance(value, list) else [value]
            conformed[name] = [_conform_value(item, field) for item in items]
        elif value != "" or field.type == field.TYPE_STRING:
            conformed[name] = _conform_value(value, field)
    return conformed


def _conform_value(value: Any, field: Any) -> Any:
    if field.message_type:
        return _conform(value, field.message_type)
    if field.type == field.TYPE_BOOL and isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), value)
    return str(value) if field.type == field.TYPE_STRING and type(value) in (int, float) else value


def _read_indexes(data: bytes) -> tuple[Indexes, bytes]:
    """They are a count and that many numbers, as zigzag varints. A count of 0 means the first."""
    count, at = _read_varint(data, 0)
    indexes = []
    for _ in range(count):
        index, at = _read_varint(data, at)
        indexes.append(index)
    return tuple(indexes) or (0,), data[at:]


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[start : start + 5]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value >> 1, start + count + 1
    raise IndexError(start)


def _write_indexes(indexes: Indexes) -> bytes:
    written = bytearray()
    for number in (0,) if indexes == (0,) else (len(indexes), *indexes):
        rest = number << 1
        while rest >= 0x80:
            written.append(rest & 0x7F | 0x80)
            rest >>= 7
        written.append(rest)
    return bytes(written)
