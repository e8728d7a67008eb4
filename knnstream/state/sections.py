"""The sections of a snapshot: named runs of bytes, every byte of which is under a checksum.

A section is a header with its name and size, and then its content. A large content is cut into
pieces, each of which is its length and a Zstandard frame. A CRC-32 follows each of these parts.
"""

import struct
import zlib
from typing import Any, Protocol

import numpy as np
import zstandard

from knnstream.errors import SnapshotError
from knnstream.model.saved import Rest, no_rest

_HEADER = struct.Struct("<16sQ")
_NUMBER = struct.Struct("<I")
_COMPRESSED = 1 << 63  # This bit of the size.
_COMPRESSED_FROM = 1 << 16  # Low, because a section that shrinks below it takes more room.
_PIECE = 1 << 20
_LEVEL = 2  # The next takes twice as long, to save 3%.


class Reader(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> object: ...


def write_section(file: Writer, name: str, content: Any, rest: Rest = no_rest) -> None:
    """Other threads run while it compresses."""
    size = len(content)
    if size < _COMPRESSED_FROM:
        _write_checked(file, _HEADER.pack(name.encode(), size))
        _write_checked(file, bytes(content))
        return
    _write_checked(file, _HEADER.pack(name.encode(), size | _COMPRESSED))
    compressor = zstandard.ZstdCompressor(_LEVEL)
    for start in range(0, size, _PIECE):
        frame = compressor.compress(memoryview(content)[start : start + _PIECE])
        _write_checked(file, _NUMBER.pack(len(frame)))
        _write_checked(file, frame)
        rest()


def read_section(file: Reader) -> tuple[str, memoryview]:
    """The name, and content that may be written to."""
    name, size = _HEADER.unpack(_read_checked(file, _HEADER.size))
    if size & _COMPRESSED:
        content = _read_compressed(file, size ^ _COMPRESSED)
    else:
        content = memoryview(_read_checked(file, size))
    return name.rstrip(b"\0").decode(errors="replace"), content


def read_exactly(file: Reader, size: int) -> bytearray:
    content = bytearray()
    while len(content) < size:
        piece = file.read(min(size - len(content), _PIECE))
        if not piece:
            raise SnapshotError("the snapshot is cut off")
        content += piece
    return content


def _read_compressed(file: Reader, size: int) -> memoryview:
    content = np.empty(size, np.uint8).data  # NumPy asks for huge pages, which fill faster.
    decompressor, filled = zstandard.ZstdDecompressor(), 0
    while filled < size:
        (length,) = _NUMBER.unpack(_read_checked(file, _NUMBER.size))
        frame = _read_checked(file, length)
        try:
            filled += decompressor.stream_reader(frame).readinto(content[filled:])
        except zstandard.ZstdError as error:
            raise SnapshotError(f"the snapshot is damaged: {error}") from None
    return content


def _write_checked(file: Writer, content: bytes) -> None:
    file.write(content)
    file.write(_NUMBER.pack(zlib.crc32(content)))


def _read_checked(file: Reader, size: int) -> bytearray:
    content = read_exactly(file, size)
    if read_exactly(file, _NUMBER.size) != _NUMBER.pack(zlib.crc32(content)):
        raise SnapshotError("the snapshot is damaged: a checksum does not match")
    return content
