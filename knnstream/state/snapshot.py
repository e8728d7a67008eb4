"""The one format of saved models, stored snapshots and backups.

After the magic bytes and a format number come named sections: the attachment (the store's own
data), `data` (the `ModelRecord`, as MessagePack), one for each saved part of the engine, and an
empty `end`.

A section is a header with its name and size, and then its content. A large content is cut into
pieces, each of which is its length and a Zstandard frame. A CRC-32 follows each of these parts.
"""

import struct
import zlib
from itertools import islice
from typing import Any, Protocol

import msgspec
import numpy as np
import zstandard

from knnstream.errors import SnapshotError
from knnstream.model.model import Model
from knnstream.model.saved import Rest, SavedModel, has_usable_engine, no_rest
from knnstream.state.migrations import FORMAT, RecordDecoder, check_format

_HEADER = struct.Struct("<16sQ")
_NUMBER = struct.Struct("<I")
_COMPRESSED = 1 << 63  # This bit of the size.
_COMPRESSED_FROM = 1 << 16  # Low, because a section that shrinks below it takes more room.
_PIECE = 1 << 20
_LEVEL = 2  # The next takes twice as long, to save 3%.

_MAGIC = b"knnstream\0"
_VERSION = struct.Struct("<H")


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


def is_snapshot(file: Reader) -> bool:
    """Whether a snapshot starts here. It reads the first few bytes."""
    return file.read(len(_MAGIC)) == _MAGIC


def write_snapshot(
    saved: SavedModel, file: Writer, attachment: bytes = b"", rest: Rest = no_rest
) -> None:
    file.write(_MAGIC + _VERSION.pack(FORMAT))
    first = _attachment_name(FORMAT), attachment
    for name, content in [first, *saved.sections(rest), ("end", b"")]:
        write_section(file, name, content, rest)


def read_snapshot(file: Reader, records: RecordDecoder | None = None) -> tuple[Model, bytes]:
    """Return the model and the attachment. `records` is the reader of the journal that follows."""
    if not is_snapshot(file):
        raise SnapshotError("this is not a knnstream snapshot")
    (format,) = _VERSION.unpack(read_exactly(file, _VERSION.size))
    check_format(format)
    sections = iter(lambda: read_section(file), ("end", memoryview(b"")))
    durable = dict(islice(sections, 2))
    try:
        attachment = bytes(durable[_attachment_name(format)])
        record = (records or RecordDecoder()).model(durable.pop("data"), format)
        usable = has_usable_engine(record)
    except (KeyError, msgspec.DecodeError) as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from None
    return Model.from_saved(SavedModel(record, dict(sections) if usable else {})), attachment


def _attachment_name(format: int) -> str:
    """From format 3 on it repeats the format's number, which a checksum then covers."""
    return "attachment" if format < 3 else f"attachment{format}"
