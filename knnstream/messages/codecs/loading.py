"""Makes the codec of a schema, importing the extra that it needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from knnstream.errors import needs_extra
from knnstream.messages.codecs.schemas import BadSchema, Codec, Format, Schema


def check_installed(format: Format) -> None:
    if format in ("avro", "protobuf"):
        _codec_class(format)


def make_codec(schema: Schema, message_type: str | None, id_path: Sequence[str]) -> Codec:
    """Only Protobuf has use for the last two: see its codec. Raises BadSchema."""
    options = (message_type, id_path) if schema.format == "protobuf" else ()
    codec: Codec = _codec_class(schema.format)(schema, *options)
    return codec


def read_schema_file(path: Path, format: Format) -> Schema:
    """Read an .avsc file, or a .proto file with those that it imports. Raises BadSchema."""
    try:
        if format == "protobuf":
            with needs_extra("protobuf", "Reading Protobuf"):
                from knnstream.messages.codecs.proto_files import read_proto_file
            return read_proto_file(path)
        return Schema(format, path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadSchema(str(error.strerror)) from None
    except UnicodeDecodeError:
        raise BadSchema("it is not text in UTF-8: name an .avsc or a .proto file") from None


def _codec_class(format: Format) -> Any:
    if format == "avro":
        with needs_extra("avro", "Reading Avro"):
            from knnstream.messages.codecs.avro import AvroCodec
        return AvroCodec
    with needs_extra("protobuf", "Reading Protobuf"):
        from knnstream.messages.codecs.protobuf import ProtobufCodec
    return ProtobufCodec
