"""Put examples into the engine's arrays, and take them out."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from knnstream.engine import tuning
from knnstream.engine.features import Texts
from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels import converging, learning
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
        learned = examples.values() if self._slots.ids else ()
        self._last_decision = max([each.origin.at for each in learned], default=0)

    def example(self, id: str) -> Learn:
        return self._slots.descriptions.get(id) or self.examples[id]

    def learn(self, example: Learn, fair: int) -> None:
        """Learn an example. If one with the same words outranks it, that keeps the slot."""
        origin = example.origin
        if origin.drawn == "doubt":  # It says nothing of how often the model is right.
            fair = False
        # A machine's label has no time, so it overrules no similar text and moves no category.
        self.enqueue(example, BEFORE_ALL if origin.source == "machine" else NOW, fair)
        if origin.source == "machine" or (origin.is_delayed and origin.at <= self._last_decision):
            self.flush()
            record = self._arrays.state.index.examples[self._slots.slot_of[example.id]]
            older = next(reversed(self._slots.older_copies.get(int(record["signature"]), {})), "")
            if older and self._prevailing(older, example.id) == older:
                self.enqueue(self.example(older), self._slots.stop_waiting(older), False)
                self.flush()
        self._last_decision = max(self._last_decision, origin.at)

    def _prevailing(self, earlier: str, later: str) -> str:
        stands = self.example(earlier).origin.outranks(self.example(later).origin)
        return earlier if stands else later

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
            self.enqueue(example, *self._vacate(example.id)[1:])
            self.flush()

    def remove(self, id: str) -> int:
        """Take an example out, if there is one, and return whether it was fairly drawn."""
        slots = self._slots
        if not (id in slots.slot_of or id in slots.waiting or id in self._queue):
            return UNJUDGED
        self.flush()
        slots.shortened.pop(id, None)
        if id in slots.waiting:
            slots.stop_waiting(id)
            return UNJUDGED
        signature, _, fair = self._vacate(id)
        if signature in slots.older_copies:
            older = reduce(self._prevailing, slots.older_copies[signature])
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
            holders = arrays.state.categories.holders
            gone, kept = sorted((kept, number_of[target]), key=holders.__getitem__)
            while not learning.merge(arrays.state, arrays.scratch, gone, kept):
                arrays.make_room()
            arrays.embed_examples()
            if self._scorer.meaning:
                self._scorer.meaning.merge(gone, kept)
            # What the audits got right still is, but for scores by the centroids.
            self.converge(arrays.total("examples"), len(arrays.state.embedding.table.entries) > 0)
        self._slots.name(kept, target)

    def stop_drift(self, label: str) -> None:
        """Until this category is taught again, labels for its texts do not mean that it moved."""
        self.flush()
        if label in self._slots.number_of:
            self._arrays.state.categories.drift["in_stream"][self._slots.number_of[label]] = False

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
            if self._scorer.judge([each]).summaries[0]["copy"] == NO_SLOT:
                self._slots.descriptions[each.id] = each
                self.enqueue(each, BEFORE_ALL, fair=False)

    def drop_descriptions(self, is_due: Callable[[Learn], bool]) -> None:
        for each in list(filter(is_due, self._slots.descriptions.values())):
            self.remove(each.id)
            del self._slots.descriptions[each.id]

    def is_fitted(self) -> bool:
        """Whether no work is due."""
        self.flush()
        draws_due = self._arrays.state.calibration[0]["draws_due"]
        return bool(self._arrays.total("visits_due") < 1 and draws_due < 1)

    def refit(self) -> None:
        """Do one slice of the work that is due."""
        self.converge(events=tuning.SLICE)

    def converge(self, visits: float = 0, changed: float = 0, events: int = 1) -> None:
        """Note a change, and do as much of the work that is due as so many events may."""
        self.flush()
        arrays, before = self._arrays, self._arrays.total("visits")
        converging.note_change(arrays.state, float(visits), float(changed), False, events)
        self._work()
        if self._scorer.meaning:
            self._scorer.meaning.follow(arrays.total("visits") - before, changed)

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
        arrays, done, visits = self._arrays, 0, self._arrays.total("visits")
        while True:
            rest = Texts(texts.characters, texts.bounds[done:])
            done += learning.learn(arrays.state, arrays.scratch, rest, lessons[done:], labels)
            self._work()
            if done == len(lessons):
                break
            arrays.make_room(examples=arrays.total("examples") + 1)
        for id, lesson in zip(queue, lessons.tolist(), strict=True):
            slot, signature, displaced_at = lesson[-3:]
            self._slots.occupy(slot, id, signature, displaced_at)
            if meaning := self._scorer.meaning:
                meaning.learn(slot, queue[id].vector)
                meaning.follow(arrays.total("visits") - visits, 1 / arrays.total("examples"))

    def _work(self) -> None:
        while not converging.work(self._arrays.state, self._arrays.scratch):
            self._arrays.make_room()

    def _vacate(self, id: str) -> tuple[int, int, int]:
        """Free an example's slot. Return its signature, when it was taught and its fairness."""
        slot = self._slots.vacate(id)
        record = self._arrays.state.index.examples[slot]
        facts = int(record["signature"]), int(record["taught_at"]), int(record["fair"])
        if self._scorer.meaning:
            self._scorer.meaning.forget(slot)
        while not learning.forget(self._arrays.state, self._arrays.scratch, slot):
            self._arrays.make_room()
        self.converge(visits=1, changed=1 / max(self._arrays.total("examples"), 1))
        return facts

    def _add_category(self, label: str, siblings: tuple[str, ...]) -> None:
        self.flush()
        labels = self._slots.labels
        unused = np.flatnonzero(self._arrays.state.categories.holders[: len(labels)] == 0)
        number = next((int(n) for n in unused if labels[n] not in siblings), len(labels))
        self._slots.name(number, label)
        self._arrays.make_room(categories=len(labels))
        self._arrays.state.index.totals["category_slots"] = len(labels)
        if self._scorer.meaning:
            self._scorer.meaning.clear_category(number)
