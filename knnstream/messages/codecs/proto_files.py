"""Turns the text of a .proto file, or the descriptor that a registry sends, into descriptors."""

import base64
import binascii
import importlib.util
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc_tools
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from knnstream.messages.codecs.schemas import BadSchema, Schema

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
