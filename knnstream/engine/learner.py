"""Put examples into the engine's arrays, and take them out."""

from collections.abc import Mapping

import numpy as np

from knnstream.engine.features import Texts
from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels import learning
from knnstream.engine.kernels.learning import UNJUDGED
from knnstream.engine.scorer import CHUNK, Scorer
from knnstream.events import Document, Learn

NOW = 0  # As the time of a lesson.


class Learner:
    """Examples wait in a queue until `flush`, so that a run of them takes one kernel call.

    `examples` is the owner's own mapping, in which older copies of a text are looked up.
    """

    def __init__(self, scorer: Scorer, examples: Mapping[str, Learn]) -> None:
        self.examples = examples
        self._scorer, self._arrays, self._slots = scorer, scorer.arrays, scorer.slots
        self._queue: dict[str, tuple[Document | Learn, list[int], int, int]] = {}

    def enqueue(self, example: Learn, taught_at: int, fair: int) -> None:
        read: Document | Learn = example
        # Read otherwise than the first time, it would part from the other copies of its text.
        if rest := self._slots.shortened.get(example.id):
            read = Document(example.id, rest, example.title)
        for label in example.labels:
            if label not in self._slots.number_of:
                self._add_category(label, example.labels)
        numbers = [self._slots.number_of[label] for label in example.labels]
        self._queue[example.id] = (read, numbers, taught_at, fair)
        if len(self._queue) == CHUNK:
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
            self.enqueue(self.examples[older], slots.stop_waiting(older), fair)
        return fair

    def rename(self, source: str, target: str) -> None:
        """Give a category a label that no example has."""
        self.flush()
        if source in self._slots.number_of:
            self._slots.name(self._slots.number_of[source], target)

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
        for _, categories, taught_at, fair in queue.values():
            rows.append((len(numbers), len(categories), taught_at, fair, NO_SLOT, 0, 0))
            numbers += categories
        lessons, labels = np.array(rows, learning.LESSON), np.array(numbers)
        texts = self._scorer.pack([each[0] for each in queue.values()])
        arrays, done = self._arrays, 0
        while True:
            rest = Texts(texts.characters, texts.bounds[done:])
            done += learning.learn(arrays.state, arrays.scratch, rest, lessons[done:], labels)
            if done == len(lessons):
                break
            arrays.make_room(examples=arrays.total("examples") + 1)
        for id, (*_, slot, signature, displaced_at) in zip(queue, lessons.tolist(), strict=True):
            self._slots.occupy(slot, id, signature, displaced_at)

    def maintain(self, rounds: int, changed: float, fairly: bool) -> None:
        arrays = self._arrays
        while rounds := learning.maintain(arrays.state, arrays.scratch, rounds, changed, fairly):
            arrays.make_room()

    def _vacate(self, id: str, refit: bool) -> tuple[int, int, int]:
        """Free an example's slot. Return its signature, when it was taught and its fairness."""
        slot = self._slots.vacate(id)
        record = self._arrays.state.index.examples[slot]
        facts = int(record["signature"]), int(record["taught_at"]), int(record["fair"])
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
