"""The one format of saved models, stored snapshots and backups.

After the magic bytes and a format number come named sections, each with its length and CRC-32:
`attachment` (the store's own data), `data` (the durable data, as MessagePack), `slots` and one
section an array (the derived index), and an empty `end`.
"""

import struct
import zlib
from typing import Protocol

import msgspec

from knnstream.errors import SnapshotError
from knnstream.frozen import Data, Frozen
from knnstream.model import Model
from knnstream.taught.engine import Slots

FORMAT = 1
_MAGIC = b"knnstream\0"
_VERSION = struct.Struct("<H")
_HEADER = struct.Struct("<16sQ")
_CHECKSUM = struct.Struct("<I")
_PIECE = 1 << 22


class Reader(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> object: ...


def write_snapshot(frozen: Frozen, file: Writer, attachment: bytes = b"") -> None:
    file.write(_MAGIC + _VERSION.pack(FORMAT))
    for name, content in [("attachment", attachment), *frozen.sections(), ("end", b"")]:
        header = _HEADER.pack(name.encode(), len(content))
        file.write(header + _CHECKSUM.pack(zlib.crc32(header)))
        checksum = 0
        for start in range(0, len(content), _PIECE):
            piece = bytes(content[start : start + _PIECE])
            checksum = zlib.crc32(piece, checksum)
            file.write(piece)
        file.write(_CHECKSUM.pack(checksum))


def read_snapshot(file: Reader) -> tuple[Model, bytes]:
    if file.read(len(_MAGIC)) != _MAGIC:
        raise SnapshotError("this is not a knnstream snapshot")
    (version,) = _VERSION.unpack(_read(file, _VERSION.size))
    if version != FORMAT:
        raise SnapshotError(
            f"the snapshot has format {version} and this knnstream reads format {FORMAT}: upgrade"
        )
    sections = dict(iter(lambda: _read_section(file), ("end", bytearray())))
    try:
        attachment = bytes(sections.pop("attachment"))
        data = msgspec.msgpack.decode(sections.pop("data"), type=Data)
        slots = msgspec.msgpack.decode(sections.pop("slots"), type=Slots)
    except (KeyError, msgspec.DecodeError) as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from None
    return Model.thaw(Frozen(data, slots, sections)), attachment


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
