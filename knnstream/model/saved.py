"""A copy of a model as plain data: what a snapshot holds."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import msgpack, structs

from knnstream.engine.fingerprint import fingerprint
from knnstream.model.records import ModelRecord, restore_settings


class SavedModel(NamedTuple):
    """`engine` holds the engine's saved parts: named runs of bytes that only it can read."""

    record: ModelRecord
    engine: Mapping[str, Any]

    def sections(self) -> Iterator[tuple[str, Any]]:
        """The name and bytes of each part."""
        yield "data", msgpack.encode(self.record)
        yield from self.engine.items()

    def digest(self) -> str:
        """Leaves out clock times and imports, so that two runs of the same messages agree."""
        total = hashlib.sha256()
        timeless = structs.replace(self.record, forgotten_at={}, imports=[])
        for _, content in SavedModel(timeless, self.engine).sections():
            total.update(content)
        return total.hexdigest()[:16]


def has_usable_engine(record: ModelRecord) -> bool:
    """Whether this version would build the same engine as the one saved beside the record."""
    return record.built_with == fingerprint(restore_settings(record.settings))
