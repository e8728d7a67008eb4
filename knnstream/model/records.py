"""The stored form of a model, apart from the classes that work on it.

Changing one of these types takes a new `FORMAT` and a step in `state/migrations.py`. Live classes,
such as the settings and the novel clusters, are copied to and from records, and may change freely.
"""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from knnstream.events import (
    Door,
    EncoderRecord,
    Learn,
    Selection,
    SettingsRecord,
    Source,
    TrafficRecord,
)
from knnstream.settings import ModelSettings

Target = TypeVar("Target")


class MemberRecord(Struct, frozen=True, gc=False, omit_defaults=True):
    """A text in a novel cluster."""

    id: str
    text: str
    title: str
    parent: str
    vector: dict[str, int]
    meaning: bytes = b""  # The encoder's vector.


class ClusterRecord(Struct, frozen=True, gc=False):
    """A cluster of novel texts. With a name, it is a discovered category."""

    number: int
    last_seen: int
    members: list[MemberRecord]
    size: int
    name: str
    parent: str
    rejected: bool


class DiscoveryRecord(Struct, frozen=True):
    clock: int = 0
    clusters: list[ClusterRecord] = []
    used_names: list[str] = []


ChangeKind = Literal[
    "label", "import", "rename", "merge", "split", "adopt", "delete", "forget", "undo", "request"
]
Section = Literal["addition", "correction", "console", "import", "category", "request"]


class CurationRecord(Struct, omit_defaults=True):
    """What it takes to undo a rename, a merge, a split or an adoption."""

    target: str
    aliases: dict[str, str] = {}  # Those that it changed, as they were. A new one was empty.
    # The labels that a merge or a split replaced, by `changes.version_key`.
    moved: dict[str, tuple[str, ...]] = {}
    into: tuple[str, ...] = ()  # The halves of a split,
    labelled: int = 0  # how often people's labels for them have changed,
    due_at: int = 0  # and at what count its examples are to be placed anew.


class ChangeRecord(Struct, omit_defaults=True, eq=False, gc=False):
    """An entry of the log of changes, which `changes.py` keeps up to date."""

    id: str
    kind: ChangeKind = "label"
    section: Section = "addition"
    at: int = 0
    by: str = ""
    source: Source = "person"
    via: Door = ""
    name: str = ""  # Of the file, the category or the forgotten id, or whose changes were undone.
    authors: tuple[str, ...] = ()  # Who else gave its labels.
    content: str = ""  # A hash of what was asked for, which a retry shares.
    is_finished: bool = True
    touched: int = 0  # How many ids it changed.
    size: int = 0  # How many it counts as in the log's limits.
    before: dict[str, Learn | None] = {}  # What they were.
    curation: CurationRecord | None = None
    outranked_by: int = 0  # So many earlier changes of its one id count as coming after it.

    @property
    def is_final(self) -> bool:
        """A merge of two discovered categories is too: nothing tells their texts apart again."""
        return self.kind not in ("label", "import") and self.curation is None

    def is_in(self, selection: Selection) -> bool:
        if selection.changes:
            return self.id in selection.changes
        return selection.fits(self.by, self.source, self.at)

    def copy(self) -> "ChangeRecord":
        copy = replace(self, before=self.before.copy())
        if old := self.curation:
            copy.curation = replace(old, aliases=old.aliases.copy(), moved=old.moved.copy())
        return copy


class SpotCheckRecord(Struct, frozen=True, gc=False):
    right: bool
    examples: int  # How many the model had.


class ModelRecord(Struct, frozen=True):
    """All of a model that cannot be derived again."""

    settings: SettingsRecord
    built_with: str  # The fingerprint of the engine that is saved beside this record, if any.
    version: int = 0
    examples: list[Learn] = []  # As they were last taught, oldest first: a rebuild's order.
    aliases: dict[str, str] = {}
    discovery: DiscoveryRecord = msgspec.field(default_factory=DiscoveryRecord)
    forgotten: list[str] = []
    forgotten_at: dict[str, int] = {}
    barred_rows: list[str] = []
    changes: list[ChangeRecord] = []
    spot_checks: dict[str, SpotCheckRecord] = {}
    kept: list[str] = []
    undone: list[str] = []
    encoder: EncoderRecord = EncoderRecord()
    overruled: dict[str, tuple[str, ...]] = {}
    traffic: TrafficRecord = msgspec.field(default_factory=TrafficRecord)
    # Those of further questions, without the parts that they share with this one.
    questions: dict[str, "ModelRecord"] = {}


def copy_as(kind: type[Target], source: object) -> Target:
    """Copy a record into a live struct, or back, field by field. Unknown fields are left out."""
    return msgspec.msgpack.decode(msgspec.msgpack.encode(source), type=kind)


def record_settings(settings: ModelSettings) -> SettingsRecord:
    return copy_as(SettingsRecord, settings)


def restore_settings(record: SettingsRecord) -> ModelSettings:
    """A setting that this version does not have is left out, and a new one gets its default.

    >>> restore_settings({"margin": 0.1, "index": {"retired": True}}).margin
    0.1
    """
    return msgspec.convert(_known(record, ModelSettings()), ModelSettings)


def _known(values: dict[str, Any], defaults: Struct) -> dict[str, Any]:
    return {
        name: _known(values[name], default) if isinstance(default, Struct) else values[name]
        for name, default in msgspec.structs.asdict(defaults).items()
        if name in values
    }
