"""A snapshot is stored in chunks, so that no single command keeps the store busy for long."""

import io
from collections.abc import Callable, Iterator
from typing import Any

CHUNK_BYTES = 1 << 20


class ChunkWriter:
    """A file to write to. Hands each full chunk and its number to `put`."""

    def __init__(self, put: Callable[[int, bytes], None]) -> None:
        self.count = 0
        self.size = 0
        self._put = put
        self._chunk = bytearray()

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        written = len(rest)
        while len(rest) >= (room := CHUNK_BYTES - len(self._chunk)):
            self._chunk += rest[:room]
            rest = rest[room:]
            self.finish()
        self._chunk += rest
        return written

    def finish(self) -> None:
        """Hand over what is left."""
        if self._chunk:
            self._put(self.count, bytes(self._chunk))
            self.count += 1
            self.size += len(self._chunk)
            self._chunk.clear()


class ChunkReader(io.RawIOBase):
    """A file to read from. Fetches each chunk when it is reached."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
