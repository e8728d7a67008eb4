"""The one format of saved models, stored snapshots and backups.

After the magic bytes and a format number come named sections, each with its length and CRC-32:
`attachment` (the store's own data), `data` (the `ModelRecord`, as MessagePack), one section for
each saved part of the engine, and an empty `end`.
"""

import struct
import zlib
from itertools import islice
from typing import Protocol

import msgspec

from knnstream.errors import SnapshotError
from knnstream.model.model import Model
from knnstream.model.saved import SavedModel, has_usable_engine
from knnstream.state.migrations import FORMAT, RecordDecoder, check_format

_MAGIC = b"knnstream\0"
_VERSION = struct.Struct("<H")
_HEADER = struct.Struct("<16sQ")
_CHECKSUM = struct.Struct("<I")
_PIECE = 1 << 22


class Reader(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> object: ...


def is_snapshot(file: Reader) -> bool:
    """Whether a snapshot starts here. It reads the first few bytes."""
    return file.read(len(_MAGIC)) == _MAGIC


def write_snapshot(saved: SavedModel, file: Writer, attachment: bytes = b"") -> None:
    file.write(_MAGIC + _VERSION.pack(FORMAT))
    for name, content in [("attachment", attachment), *saved.sections(), ("end", b"")]:
        header = _HEADER.pack(name.encode(), len(content))
        file.write(header + _CHECKSUM.pack(zlib.crc32(header)))
        checksum = 0
        for start in range(0, len(content), _PIECE):
            piece = bytes(content[start : start + _PIECE])
            checksum = zlib.crc32(piece, checksum)
            file.write(piece)
        file.write(_CHECKSUM.pack(checksum))


def read_snapshot(file: Reader, records: RecordDecoder | None = None) -> tuple[Model, bytes]:
    """Return the model and the attachment. `records` is the reader of the journal that follows."""
    if not is_snapshot(file):
        raise SnapshotError("this is not a knnstream snapshot")
    (format,) = _VERSION.unpack(_read(file, _VERSION.size))
    check_format(format)
    sections = iter(lambda: _read_section(file), ("end", bytearray()))
    durable = dict(islice(sections, 2))
    try:
        attachment = bytes(durable["attachment"])
        record = (records or RecordDecoder()).model(durable.pop("data"), format)
        usable = has_usable_engine(record)
    except (KeyError, msgspec.DecodeError) as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from None
    return Model.from_saved(SavedModel(record, dict(sections) if usable else {})), attachment


def _read_section(file: Reader) -> tuple[str, bytearray]:
    name, size = _HEADER.unpack(_read_checked(file, _HEADER.size))
    return name.rstrip(b"\0").decode(errors="replace"), _read_checked(file, size)


def _read_checked(file: Reader, size: int) -> bytearray:
    content = _read(file, size)
    if _read(file, _CHECKSUM.size) != _CHECKSUM.pack(zlib.crc32(content)):
        raise SnapshotError("the snapshot is damaged: a checksum does not match")
    return content


def _read(file: Reader, size: int) -> bytearray:
    content = bytearray()
    while len(content) < size:
        piece = file.read(min(size - len(content), _PIECE))
        if not piece:
            raise SnapshotError("the snapshot is cut off")
        content += piece
    return content
