"""Protobuf, by a schema known only at run time: a .proto file, or a registry's descriptor."""

import base64
import binascii
import importlib.util
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc_tools
import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.message_factory import GetMessageClass

from knnstream.errors import InputError
from knnstream.messages.codecs import BadSchema, Schema
from knnstream.messages.message import BadMessage

_NAME = "schema.knnstream.proto"

# Where a message's type is in its file: the number of a top-level message, then of nested ones.
Indexes = tuple[int, ...]

Files = dict[str, FileDescriptorProto]  # by name, each after those that it imports

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']\s*;""")
_GOOGLE = re.compile(r"google/(api|protobuf|rpc|type)/\w+\.proto")
_SOURCE = "knnstream-schema.proto"
_ERROR = re.compile(rf"^{_SOURCE}:(\d+:\d+: (?!warning).*)", re.MULTILINE)
# Registries take these as known, as they do Google's, and list no reference to them.
_CONFLUENT = {
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
}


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


def read_proto_file(path: Path, importers: tuple[Path, ...] = ()) -> Schema:
    """An import is looked for beside the file, and then in each folder above it."""
    path, references = path.resolve(), {}
    text = path.read_text(encoding="utf-8-sig")
    for name in _imports(text):
        if found := next((f / name for f in path.parents if (f / name).is_file()), None):
            if found.resolve() in (path, *importers):
                raise BadSchema(f"{name} imports itself")
            references[name] = read_proto_file(found, (*importers, path))
    return Schema("protobuf", text, references)


def describe(name: str, schema: Schema, files: Files) -> None:
    """Add the schema to `files` under this name, after all that it imports. Raises BadSchema."""
    file = _deserialise(schema.text)
    for imported in file.dependency if file else _imports(schema.text):
        if imported not in files:
            describe(imported, schema.references.get(imported) or _well_known(imported), files)
    files[name] = file or _compile(schema.text, files)
    files[name].name = name


def _imports(text: str) -> list[str]:
    return _IMPORT.findall(_COMMENT.sub("", text))


def _deserialise(text: str) -> FileDescriptorProto | None:
    """None for the text of a .proto file."""
    try:
        return FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (binascii.Error, DecodeError, ValueError):
        return None


def _well_known(name: str) -> Schema:
    if name in _CONFLUENT:
        return Schema("protobuf", _CONFLUENT[name])
    if _GOOGLE.fullmatch(name):
        module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
        if importlib.util.find_spec(module):
            described = importlib.import_module(module).DESCRIPTOR.serialized_pb
            return Schema("protobuf", base64.b64encode(described).decode())
    raise BadSchema(f"it imports {name}, which was not found")


def _compile(text: str, imported: Files) -> FileDescriptorProto:
    """In a process of its own, because protoc prints its errors rather than raising them."""
    with TemporaryDirectory() as folder:
        source, known, result = (Path(folder, name) for name in (_SOURCE, "known", "result"))
        source.write_text(text, encoding="utf-8")
        known.write_bytes(FileDescriptorSet(file=imported.values()).SerializeToString())
        options = ["-I.", f"--descriptor_set_in={known}", f"--descriptor_set_out={result}"]
        run = subprocess.run(
            [sys.executable, "-m", f"{grpc_tools.__name__}.protoc", *options, _SOURCE],
            cwd=folder,
            capture_output=True,
            check=False,
        )
        if run.returncode:
            error = _ERROR.search(run.stderr.decode(errors="replace"))
            raise BadSchema("it is not a Protobuf schema" + (f": line {error[1]}" if error else ""))
        return FileDescriptorSet.FromString(result.read_bytes()).file[0]
