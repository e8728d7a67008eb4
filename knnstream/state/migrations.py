"""Read the records of any earlier format, through a chain of steps from each format to the next.

A step edits plain dicts and lists in place, so it depends on no class that may change later.
"""

from collections import Counter
from typing import Any, Protocol

from msgspec import Struct, convert, msgpack

from knnstream.errors import NewerFormat, SnapshotError
from knnstream.events import Event
from knnstream.model.records import ModelRecord
from knnstream.state.journal import JournalEntry, Marks

# Covers the types of `model/records.py` and `events.py`, `EntryRecord` and the `Checkpoint`.
FORMAT = 3

Plain = dict[str, Any]


class EntryRecord(Struct, frozen=True):
    """A journal entry. Each names its format, since a journal may span an upgrade."""

    format: int
    id: str
    events: list[Event]
    marks: Marks


class Step(Protocol):
    """It sees a state's snapshot first, then the events of its journal in their order."""

    def model(self, record: Plain) -> None: ...

    def event(self, event: Plain) -> None: ...


class From1To2:
    """Format 1 named novel texts by id alone, so this step remembers the texts that it passes."""

    def __init__(self) -> None:
        self._novel: dict[str, Plain] = {}

    def model(self, record: Plain) -> None:
        for cluster in record["discovery"]["clusters"]:
            for member in cluster["members"]:
                self._remember(member)
            if cluster["rejected"]:
                _keep_only_common_words(cluster)

    def event(self, event: Plain) -> None:
        match event["type"]:
            case "observe":
                self._remember(event)
            case "forget":
                self._novel.pop(event["id"], None)
            case "relabel":
                event.update(self._novel.get(event["id"], {}))
            case "adopt":
                event["members"] = [self._novel[id] for id in event["members"] if id in self._novel]

    def _remember(self, text: Plain) -> None:
        self._novel[text["id"]] = {key: text.get(key, "") for key in ("id", "text", "title")}


def _keep_only_common_words(cluster: Plain) -> None:
    """Format 1 kept a deleted category's texts. Format 2 keeps 32 words that 3 of them share."""
    weights, holders = Counter[str](), Counter[str]()
    for member in cluster["members"]:
        weights.update(member["vector"])
        holders.update(member["vector"].keys())
    topic = {word: weight for word, weight in weights.most_common(32) if holders[word] >= 3}
    textless = {"id": f"\0{cluster['number']}", "text": "", "title": "", "parent": ""}
    cluster["members"] = [{**textless, "vector": topic}] if topic else []


class From2To3:
    """Format 2 had a log for imports alone, and the tokens of curation beside it."""

    def model(self, record: Plain) -> None:
        request, an_import = ({"kind": kind, "section": kind} for kind in ("request", "import"))
        record["changes"] = [request | {"id": each} for each in record.pop("tokens", ())]
        for each in record.pop("imports", ()):
            record["changes"].append(each | an_import | {"size": len(each.get("before", ()))})

    def event(self, event: Plain) -> None:
        if token := event.pop("imported", ""):
            event["origin"] = [0, False, 0, 0, token]
        elif event["type"] == "undoimport":
            event["type"] = "undo"


class _Stamp(Struct):
    format: int = 1  # Entries of format 1 do not name it.


class RecordDecoder:
    """Decodes the records of one state. Raises SnapshotError, or msgspec's DecodeError."""

    def __init__(self) -> None:
        # By the format that each one reads.
        self._steps: dict[int, Step] = {1: From1To2(), 2: From2To3()}

    def model(self, encoded: bytes | memoryview, format: int) -> ModelRecord:
        if not (steps := self._steps_from(format)):
            return msgpack.decode(encoded, type=ModelRecord)
        plain = msgpack.decode(encoded)
        for step in steps:
            step.model(plain)
        return convert(plain, ModelRecord)

    def entry(self, encoded: bytes) -> JournalEntry:
        if not (steps := self._steps_from(msgpack.decode(encoded, type=_Stamp).format)):
            record = msgpack.decode(encoded, type=EntryRecord)
            return JournalEntry(record.id, record.events, record.marks)
        plain = msgpack.decode(encoded)
        for event in plain["events"]:
            for step in steps:
                step.event(event)
        return convert(plain, JournalEntry)

    def _steps_from(self, format: int) -> list[Step]:
        check_format(format)
        return [step for source, step in self._steps.items() if source >= format]


def check_format(format: int) -> None:
    if format < 1:
        raise SnapshotError(f"it is damaged: there is no format {format}")
    if format > FORMAT:
        raise NewerFormat(f"it has format {format}; this knnstream reads up to {FORMAT}: upgrade")


def encode_entry(entry: JournalEntry) -> bytes:
    return msgpack.encode(EntryRecord(FORMAT, entry.id, entry.events, entry.marks))
