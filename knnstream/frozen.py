"""A model as plain data: what a snapshot holds."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from knnstream.discovery.lifecycle import SavedDiscovery
from knnstream.events import Learn
from knnstream.settings import ModelSettings
from knnstream.taught.engine import Slots


class Data(Struct):
    """The durable part of a snapshot."""

    settings: ModelSettings
    fingerprint: str  # The one that the last Configure named.
    built_with: str  # The one that the arrays were built with.
    version: int = 0
    examples: list[Learn] = []
    aliases: dict[str, str] = {}
    discovery: SavedDiscovery | None = None
    forgotten: list[str] = []
    tokens: list[str] = []


class Frozen(NamedTuple):
    data: Data
    slots: Slots
    arrays: Mapping[str, Any]

    def sections(self) -> Iterator[tuple[str, Any]]:
        """The name and bytes of each part."""
        yield "data", msgpack.encode(self.data)
        yield "slots", msgpack.encode(self.slots)
        yield from self.arrays.items()

    def digest(self) -> str:
        total = hashlib.sha256()
        for _, content in self.sections():
            total.update(content)
        return total.hexdigest()[:16]
