"""A copy of a model as plain data: what a snapshot holds."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec import msgpack, structs
from numpy.typing import NDArray

from knnstream.batches import full_batches
from knnstream.engine.fingerprint import fingerprint
from knnstream.events import Learn, Origin
from knnstream.model.records import ModelRecord, restore_settings

_EXAMPLES_AT_ONCE = 1000  # A fraction of a millisecond, if they are short.
_RESERVED_AT_ONCE = 1 << 22
_ALIGNMENT = 64
_CONTENT = attrgetter("title", "text", "vector")

Memory = NDArray[np.uint8]
# Is called between the short steps of long work. A background thread sleeps there.
Rest = Callable[[], None]


def no_rest() -> None:
    pass


class SavedModel(NamedTuple):
    """`engine` holds the engine's saved parts: named runs of bytes that only it can read."""

    record: ModelRecord
    engine: Mapping[str, Any]

    def sections(self, rest: Rest = no_rest) -> Iterator[tuple[str, Any]]:
        """The name and bytes of each part."""
        yield "data", _encode(_each_text_once(self.record), rest)
        yield from self.engine.items()

    def copied(self, memory: Memory | None) -> "SavedModel":
        """The same with its own copy of each array, in `memory` for as long as that lasts."""
        engine = dict(self.engine)
        for name, part in engine.items():
            if isinstance(part, bytes):
                continue
            if memory is None or len(memory) < len(part):
                engine[name] = part.copy()
            else:
                engine[name] = memory[: len(part)]
                engine[name][:] = part
                memory = memory[len(part) + -len(part) % _ALIGNMENT :]
        return SavedModel(self.record, engine)

    def digest(self, rest: Rest = no_rest) -> str:
        """Leaves out times, offsets and tokens, so that two runs of the same messages agree."""
        total = hashlib.sha256()
        for _, content in SavedModel(_timeless(self.record, rest), self.engine).sections(rest):
            total.update(content)
        return total.hexdigest()[:16]

    def with_question(self, name: str, other: "SavedModel") -> "SavedModel":
        """The same with one more question. The names of its parts begin with its number."""
        questions, prefix = self.record.questions, f"{len(self.record.questions):x}/"
        record = structs.replace(self.record, questions=questions | {name: other.record})
        parts = {prefix + part: content for part, content in other.engine.items()}
        return SavedModel(record, {**self.engine, **parts})

    def questions(self) -> Iterator[tuple[str, "SavedModel"]]:
        """Each further question's own part, with the texts that were saved only once."""
        holders = {each.id: each for each in self.record.examples if self.record.questions}
        for number, (name, record) in enumerate(self.record.questions.items()):
            examples = [
                _with_text(each, holders.setdefault(each.id, each)) for each in record.examples
            ]
            prefix = f"{number:x}/"
            parts = {
                n.removeprefix(prefix): x for n, x in self.engine.items() if n.startswith(prefix)
            }
            yield name, SavedModel(structs.replace(record, examples=examples), parts)


def reserve_memory(size: int, rest: Rest = no_rest) -> Memory:
    """Memory whose pages are all there. Getting them takes far longer than copying into them."""
    memory = np.empty(size, np.uint8)
    for start in range(0, size, _RESERVED_AT_ONCE):
        memory[start : start + _RESERVED_AT_ONCE] = 1
        rest()
    return memory


def has_usable_engine(record: ModelRecord) -> bool:
    """Whether this version would build the same engine as the one saved beside the record."""
    return record.built_with == fingerprint(restore_settings(record.settings))


def _timeless(record: ModelRecord, rest: Rest) -> ModelRecord:
    examples: list[Learn] = []
    for part in full_batches(record.examples, _EXAMPLES_AT_ONCE):
        examples += [
            structs.replace(each, origin=Origin(by=each.origin.by, source=each.origin.source))
            for each in part
        ]
        rest()
    others = {name: _timeless(each, rest) for name, each in record.questions.items()}
    return structs.replace(record, examples=examples, forgotten_at={}, changes=[], questions=others)


def _each_text_once(record: ModelRecord) -> ModelRecord:
    """Blank the text of each example that the first question with its id has too."""
    holders = {each.id: each for each in record.examples if record.questions}

    def blanked(example: Learn) -> Learn:
        holder = holders.setdefault(example.id, example)
        is_copy = holder is not example and _CONTENT(holder) == _CONTENT(example)
        return structs.replace(example, title="", text="", vector=b"") if is_copy else example

    others = {
        name: structs.replace(each, examples=list(map(blanked, each.examples)))
        for name, each in record.questions.items()
    }
    return structs.replace(record, questions=others)


def _with_text(example: Learn, holder: Learn) -> Learn:
    if example.text or example.title:
        return example
    return structs.replace(example, title=holder.title, text=holder.text, vector=holder.vector)


def _encode(record: ModelRecord, rest: Rest) -> bytes:
    """As `msgpack.encode`, but that would hold the interpreter lock for all the examples."""
    encode, fields = msgpack.Encoder().encode, structs.asdict(record)
    pieces = [b"\xde" + len(fields).to_bytes(2)]  # The header of a map, and below of an array.
    for name, value in fields.items():
        if name == "questions":
            pieces.append(encode(name) + b"\xde" + len(value).to_bytes(2))
            pieces += (encode(key) + _encode(each, rest) for key, each in value.items())
            continue
        if name not in ("examples", "changes"):
            pieces.append(encode(name) + encode(value))
            continue
        pieces.append(encode(name) + b"\xdd" + len(value).to_bytes(4))
        for start in range(0, len(value), _EXAMPLES_AT_ONCE):
            pieces.append(b"".join(map(encode, value[start : start + _EXAMPLES_AT_ONCE])))
            rest()
    return b"".join(pieces)
