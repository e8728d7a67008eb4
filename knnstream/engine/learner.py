"""Put examples into the engine's arrays, and take them out."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from knnstream.engine.features import Texts
from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels import learning
from knnstream.engine.kernels.learning import UNJUDGED
from knnstream.engine.scorer import CHUNK, Scorer
from knnstream.events import Document, Learn

NOW, BEFORE_ALL = 0, -1  # As the time of a lesson.
_DESCRIPTION = "\0description of "  # How the id of one starts.


class _Queued(Struct, gc=False):
    read: Document | Learn
    categories: list[int]
    taught_at: int
    fair: int
    vector: bytes


class Learner:
    """Examples wait in a queue until `flush`, so that a run of them takes one kernel call.

    `examples` is the owner's own mapping, in which older copies of a text are looked up.
    """

    def __init__(self, scorer: Scorer, examples: Mapping[str, Learn]) -> None:
        self.examples = examples
        self._scorer, self._arrays, self._slots = scorer, scorer.arrays, scorer.slots
        self._queue: dict[str, _Queued] = {}

    def example(self, id: str) -> Learn:
        return self._slots.descriptions.get(id) or self.examples[id]

    def enqueue(self, example: Learn, taught_at: int, fair: int) -> None:
        read: Document | Learn = example
        # Read otherwise than the first time, it would part from the other copies of its text.
        if rest := self._slots.shortened.get(example.id):
            read = Document(example.id, rest, example.title)
        for label in example.labels:
            if label not in self._slots.number_of:
                self._add_category(label, example.labels)
        numbers = [self._slots.number_of[label] for label in example.labels]
        self._queue[example.id] = _Queued(read, numbers, taught_at, fair, example.vector)
        # The second head is audited with the words, so those must not get ahead of it.
        if len(self._queue) == CHUNK or self._scorer.meaning:
            self.flush()

    def relabel(self, example: Learn) -> None:
        """Change an example's labels without making it any more recent."""
        self.flush()
        if example.id in self._slots.slot_of:
            self.enqueue(example, *self._vacate(example.id, refit=False)[1:])
            self.flush()

    def remove(self, id: str, refit: bool) -> int:
        """Take an example out, if there is one, and return whether it was fairly drawn."""
        slots = self._slots
        if not (id in slots.slot_of or id in slots.waiting or id in self._queue):
            return UNJUDGED
        self.flush()
        slots.shortened.pop(id, None)
        if id in slots.waiting:
            slots.stop_waiting(id)
            return UNJUDGED
        signature, _, fair = self._vacate(id, refit)
        if signature in slots.older_copies:
            older = next(reversed(slots.older_copies[signature]))
            self.enqueue(self.example(older), slots.stop_waiting(older), fair)
        return fair

    def rename(self, source: str, target: str) -> None:
        """Give a category another label. If examples have that one, the two become one."""
        self.flush()
        self.drop_descriptions(lambda each: each.labels[0] in (source, target))
        number_of, arrays = self._slots.number_of, self._arrays
        if source not in number_of:
            return
        kept = number_of[source]
        if target in number_of:
            holders = arrays.state.categories["holders"]
            gone, kept = sorted((kept, number_of[target]), key=holders.__getitem__)
            size = int(arrays.state.categories["size"][gone])
            while not learning.merge(arrays.state, arrays.scratch, gone, kept):
                arrays.make_room()
            if self._scorer.meaning:
                self._scorer.meaning.merge(gone, kept)
            self.practise(size)
        self._slots.name(kept, target)

    def describe(self, descriptions: Iterable[Learn]) -> None:
        """Learn these, each as one more example of its category, in place of those before."""
        wanted = [replace(each, id=_DESCRIPTION + each.id) for each in descriptions]
        kept = set(wanted)
        self.drop_descriptions(lambda each: each not in kept)
        for each in wanted:
            if each.id in self._slots.descriptions:
                continue
            self.flush()
            # It must not overrule an example with the same words.
            if self._scorer.judge([each], multi_label=False).summaries[0]["copy"] == NO_SLOT:
                self._slots.descriptions[each.id] = each
                self.enqueue(each, BEFORE_ALL, fair=False)

    def drop_descriptions(self, is_due: Callable[[Learn], bool]) -> None:
        for each in list(filter(is_due, self._slots.descriptions.values())):
            self.remove(each.id, refit=False)
            del self._slots.descriptions[each.id]

    def practise(self, rounds: int) -> None:
        """Refit random examples, as much as learning `rounds` more would."""
        self.flush()
        for _ in range(rounds):
            self.maintain(1, 1 / max(self._arrays.total("examples"), 1), fairly=False)

    def flush(self) -> None:
        queue, self._queue = self._queue, {}
        if not queue:
            return
        rows: list[tuple[int, ...]] = []
        numbers: list[int] = []
        for each in queue.values():
            row = len(numbers), len(each.categories), each.taught_at, each.fair, NO_SLOT, 0, 0
            rows.append(row)
            numbers += each.categories
        lessons, labels = np.array(rows, learning.LESSON), np.array(numbers)
        texts = self._scorer.pack([each.read for each in queue.values()])
        arrays, done = self._arrays, 0
        while True:
            rest = Texts(texts.characters, texts.bounds[done:])
            done += learning.learn(arrays.state, arrays.scratch, rest, lessons[done:], labels)
            if done == len(lessons):
                break
            arrays.make_room(examples=arrays.total("examples") + 1)
        for id, lesson in zip(queue, lessons.tolist(), strict=True):
            slot, signature, displaced_at = lesson[-3:]
            self._slots.occupy(slot, id, signature, displaced_at)
            if self._scorer.meaning:
                self._scorer.meaning.learn(slot, queue[id].vector)

    def maintain(self, rounds: int, changed: float, fairly: bool) -> None:
        arrays, left = self._arrays, rounds
        while left := learning.maintain(arrays.state, arrays.scratch, left, changed, fairly):
            arrays.make_room()
        if self._scorer.meaning:
            self._scorer.meaning.maintain(rounds, changed, fairly)

    def _vacate(self, id: str, refit: bool) -> tuple[int, int, int]:
        """Free an example's slot. Return its signature, when it was taught and its fairness."""
        slot = self._slots.vacate(id)
        record = self._arrays.state.index.examples[slot]
        facts = int(record["signature"]), int(record["taught_at"]), int(record["fair"])
        if self._scorer.meaning:
            self._scorer.meaning.forget(slot)
        while not learning.forget(self._arrays.state, self._arrays.scratch, slot):
            self._arrays.make_room()
        if refit:
            self.maintain(1, 1 / max(self._arrays.total("examples"), 1), fairly=bool(facts[2]))
        return facts

    def _add_category(self, label: str, siblings: tuple[str, ...]) -> None:
        self.flush()
        labels = self._slots.labels
        unused = np.flatnonzero(self._arrays.state.categories["holders"][: len(labels)] == 0)
        number = next((int(n) for n in unused if labels[n] not in siblings), len(labels))
        self._slots.name(number, label)
        self._arrays.make_room(categories=len(labels))
        self._arrays.state.index.totals["category_slots"] = len(labels)
        if self._scorer.meaning:
            self._scorer.meaning.clear_category(number)
