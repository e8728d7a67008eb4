"""What the numbers in the engine's arrays stand for, and the calls that only read the arrays."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct, msgpack

from knnstream.engine.features import Texts, pack
from knnstream.engine.kernels import judging
from knnstream.engine.kernels.arrays import Arrays
from knnstream.engine.meaning.meaning import Meaning
from knnstream.engine.traffic.sample import Traffic
from knnstream.events import SHARE_SCALE, Document, Learn
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer
from knnstream.text.characters import PART_END, TITLE_END
from knnstream.text.prior import PRIOR_TEXTS

# Texts to a kernel call. Learning holds the interpreter lock, which heartbeats need too.
CHUNK = 256


class SavedSlots(Struct):
    ids: list[str] = []
    labels: list[str] = []
    older_copies: dict[int, dict[str, int]] = {}
    shortened: dict[str, str] = {}  # By id, the texts as they were learned: see parts.py.
    descriptions: dict[str, Learn] = {}  # The examples that stand for descriptions, by id.


class Slots:
    """Of the examples with the same words, only the latest has a slot.

    The others wait under the signature of those words, each with the time it was taught, and the
    latest of them comes back when the one in front is forgotten.
    """

    def __init__(self, saved: bytes | None = None) -> None:
        self._saved = SavedSlots() if saved is None else msgpack.decode(saved, type=SavedSlots)
        self.ids, self.labels = self._saved.ids, self._saved.labels  # Empty where free.
        self.older_copies, self.shortened = self._saved.older_copies, self._saved.shortened
        self.descriptions = self._saved.descriptions
        self.slot_of = {id: slot for slot, id in enumerate(self.ids) if id}
        self.number_of = {label: number for number, label in enumerate(self.labels) if label}
        self.waiting = {id: key for key, copies in self.older_copies.items() for id in copies}

    def save(self) -> bytes:
        return msgpack.encode(self._saved)

    def occupy(self, slot: int, id: str, signature: int, displaced_at: int) -> None:
        if slot == len(self.ids):
            self.ids.append("")
        if older := self.ids[slot]:
            del self.slot_of[older]
            self.older_copies.setdefault(signature, {})[older] = displaced_at
            self.waiting[older] = signature
        self.ids[slot], self.slot_of[id] = id, slot

    def vacate(self, id: str) -> int:
        slot = self.slot_of.pop(id)
        self.ids[slot] = ""
        return slot

    def stop_waiting(self, id: str) -> int:
        """Drop an older copy, and return when it was taught."""
        signature = self.waiting.pop(id)
        taught_at = self.older_copies[signature].pop(id)
        if not self.older_copies[signature]:
            del self.older_copies[signature]
        return taught_at

    def name(self, number: int, label: str) -> None:
        """Give a category a label, which no other then has."""
        if number == len(self.labels):
            self.labels.append("")
        if label in self.number_of:
            self.labels[self.number_of[label]] = ""
        self.number_of.pop(self.labels[number], None)
        self.labels[number], self.number_of[label] = label, number


class Scorer:
    """The arrays, what their slots stand for, and the kernel calls that read them."""

    def __init__(
        self,
        settings: ModelSettings,
        traffic: Traffic,
        dimensions: int,
        saved: Mapping[str, Any] | None,
    ) -> None:
        self.analyzer = Analyzer(settings)
        self.arrays = Arrays(settings, traffic, saved)
        self.slots = Slots(saved["slots"] if saved else None)
        self.meaning = Meaning(self.arrays, dimensions, saved) if dimensions else None
        self.segmented: list[str] = []  # The own words of the texts that were packed last.
        self.verdicts = judging.Verdicts(
            summaries=np.zeros(CHUNK, judging.VERDICT),
            categories=np.zeros((CHUNK, judging.RANKED), np.int32),
            scores=np.zeros((CHUNK, judging.RANKED)),
            confidences=np.zeros((CHUNK, judging.RANKED)),
        )

    def judge(
        self, documents: Sequence[Document | Learn], mode: int = 0, thorough: bool = True
    ) -> judging.Verdicts:
        """Score up to `CHUNK` documents. The next call overwrites the answer."""
        return self.judge_packed(self.pack(documents), mode, thorough)

    def judge_packed(self, texts: Texts, mode: int, thorough: bool) -> judging.Verdicts:
        arrays = self.arrays
        judging.judge(arrays.state, arrays.scratch, texts, mode, thorough, self.verdicts)
        return self.verdicts

    def neighbors(self, document: Document) -> list[tuple[str, float]]:
        """The ids and similarities of the nearest examples, nearest first."""
        verdicts = self.judge([document])
        return self.found_neighbors(verdicts.summaries[0]["neighbors"])

    def found_neighbors(self, count: int) -> list[tuple[str, float]]:
        """Those of the text that was judged last."""
        return self.named(self.arrays.scratch.search.neighbors[:count].tolist())

    def named(self, found: Iterable[tuple[int, float]]) -> list[tuple[str, float]]:
        """Slots with their similarities as ids with theirs. A description is no example."""
        pairs = ((self.slots.ids[slot], similarity) for slot, similarity in found)
        return [pair for pair in pairs if pair[0] not in self.slots.descriptions]

    def holders(self, words: Collection[str]) -> list[int]:
        """How many texts hold each word: the examples, and the prior's for a common word."""
        counts, arrays = np.zeros(len(words), np.int64), self.arrays
        texts = pack([TITLE_END + word for word in words])
        judging.count_holders(arrays.state.index, arrays.scratch.bag, texts, counts)
        return list(counts.tolist())

    def shares(self, words: Sequence[str]) -> dict[str, int]:
        """Of `SHARE_SCALE` examples, how many hold each word; shrunk while examples are few."""
        distinct, examples = dict.fromkeys(words), self.arrays.total("examples")
        scale = SHARE_SCALE * examples / (examples + PRIOR_TEXTS) ** 2
        pairs = zip(distinct, self.holders(distinct), strict=True)
        return {word: share for word, count in pairs if (share := int(count * scale))}

    def is_fair(self, id: str) -> bool:
        """Whether the example is fairly drawn, and so are the labels that are coming now."""
        state, slot = self.arrays.state, self.slots.slot_of.get(id)
        is_unfair = slot is not None and not state.index.examples[slot]["fair"]
        return not is_unfair and not state.calibration[0]["picked"]

    def pack(self, documents: Sequence[Document | Learn]) -> Texts:
        texts = self.analyzer.read_many(documents)
        self.segmented = [text.partition(PART_END)[0] for text in texts]
        return pack(texts)
