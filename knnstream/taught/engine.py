"""The taught model's Python face: ids and labels in, slots and kernel calls behind it."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from knnstream.compiling import Array
from knnstream.events import SHARE_SCALE, Document, Learn
from knnstream.settings import ModelSettings
from knnstream.taught import judging, learning
from knnstream.taught.arrays import Arrays
from knnstream.text import Analyzer
from knnstream.text.features import TITLE_END, Texts, pack
from knnstream.text.prior import PRIOR_TEXTS

# Texts to a kernel call. A kernel holds the interpreter lock, which heartbeats need too.
CHUNK = 256


class Slots(Struct):
    """What the numbers in the arrays stand for."""

    ids: list[str] = []
    free: list[int] = []
    labels: list[str] = []


class Engine:
    """Lessons wait in a queue so that a run of them takes one kernel call."""

    def __init__(
        self,
        settings: ModelSettings,
        slots: Slots | None = None,
        saved: Mapping[str, Array] | None = None,
    ) -> None:
        self.analyzer = Analyzer(settings)
        self.arrays = Arrays(settings, saved)
        self.slots = slots or Slots()
        self._slot_of = dict(zip(self.slots.ids, range(len(self.slots.ids)), strict=True))
        self._number_of = {label: number for number, label in enumerate(self.slots.labels)}
        self._queue: list[tuple[Learn, int, bool]] = []
        self._verdicts = judging.Verdicts(
            summaries=np.zeros(CHUNK, judging.VERDICT),
            categories=np.zeros((CHUNK, judging.RANKED), np.int32),
            scores=np.zeros((CHUNK, judging.RANKED)),
            confidences=np.zeros((CHUNK, judging.RANKED)),
        )

    def judge(self, documents: Sequence[Document], multi_label: bool) -> judging.Verdicts:
        """Score up to `CHUNK` documents. The next call overwrites the answer."""
        arrays = self.arrays
        texts = self._pack(documents)
        judging.judge(arrays.state, arrays.scratch, texts, multi_label, self._verdicts)
        return self._verdicts

    def neighbors(self, document: Document) -> list[tuple[str, float]]:
        """The ids and similarities of the nearest examples, nearest first."""
        count = self.judge([document], multi_label=False).summaries[0]["neighbors"]
        found = self.arrays.scratch.search.neighbors[:count].tolist()
        return [(self.slots.ids[slot], similarity) for slot, similarity in found]

    def shares(self, words: Sequence[str]) -> dict[str, int]:
        """Of `SHARE_SCALE` examples, how many hold each word; shrunk while examples are few."""
        distinct, arrays = dict.fromkeys(words), self.arrays
        holders = np.zeros(len(distinct), np.int64)
        texts = pack([TITLE_END + word for word in distinct])
        judging.count_holders(arrays.state.index, arrays.scratch.bag, texts, holders)
        examples = arrays.total("examples")
        scale = SHARE_SCALE * examples / (examples + PRIOR_TEXTS) ** 2
        pairs = zip(distinct, holders.tolist(), strict=True)
        return {word: share for word, count in pairs if (share := int(count * scale))}

    def learn(self, example: Learn, is_new: bool) -> None:
        for label in example.labels:
            if label not in self._number_of:
                self._add_category(label, example.labels)
        if self.slots.free:
            slot = self.slots.free.pop()
            self.slots.ids[slot] = example.id
        else:
            slot = len(self.slots.ids)
            self.slots.ids.append(example.id)
        self._slot_of[example.id] = slot
        self._queue.append((example, slot, is_new))
        if len(self._queue) == CHUNK:
            self.flush()

    def forget(self, id: str) -> None:
        self.flush()
        slot = self._slot_of.pop(id)
        self.slots.ids[slot] = ""
        self.slots.free.append(slot)
        while not learning.forget(self.arrays.state, self.arrays.scratch, slot):
            self.arrays.make_room()

    def rename(self, source: str, target: str) -> None:
        """Give a category a label that no example has."""
        self.flush()
        if target in self._number_of:
            self.slots.labels[self._number_of[target]] = ""
        self._number_of[target] = self._number_of.pop(source)
        self.slots.labels[self._number_of[target]] = target

    def flush(self) -> None:
        queue, self._queue = self._queue, []
        if not queue:
            return
        rows: list[tuple[int, int, int, bool]] = []
        numbers: list[int] = []
        for example, slot, is_new in queue:
            rows.append((slot, len(numbers), len(example.labels), is_new))
            numbers += [self._number_of[label] for label in example.labels]
        lessons, labels = np.array(rows, learning.LESSON), np.array(numbers)
        texts, arrays = self._pack([example for example, _, _ in queue]), self.arrays
        while True:
            learned = learning.learn(arrays.state, arrays.scratch, texts, lessons, labels)
            if learned == len(lessons):
                return
            arrays.make_room(examples=len(self.slots.ids))
            texts, lessons = Texts(texts.characters, texts.bounds[learned:]), lessons[learned:]

    def _add_category(self, label: str, siblings: tuple[str, ...]) -> None:
        self.flush()
        labels = self.slots.labels
        unused = np.flatnonzero(self.arrays.state.categories["holders"][: len(labels)] == 0)
        number = next((int(n) for n in unused if labels[n] not in siblings), len(labels))
        if number == len(labels):
            labels.append("")
            self.arrays.make_room(categories=len(labels))
            self.arrays.state.index.totals["category_slots"] = len(labels)
        self._number_of.pop(labels[number], None)
        labels[number] = label
        self._number_of[label] = number

    def _pack(self, documents: Sequence[Document | Learn]) -> Texts:
        segment = self.analyzer.segment
        return pack(
            [
                f"{each.title and segment(each.title)}{TITLE_END}{segment(each.text)}"
                for each in documents
            ]
        )
