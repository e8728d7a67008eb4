"""The engine: everything that is derived from the examples in order to score a text.

It takes ids, texts and labels. Slots, arrays and kernel calls stay behind it.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from knnstream.engine.calibration.novelty import TRAFFIC_BUCKETS
from knnstream.engine.features import TITLE_END, Texts, pack
from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels import judging, learning
from knnstream.engine.kernels.arrays import Arrays
from knnstream.engine.kernels.learning import UNJUDGED
from knnstream.engine.scores.pinning import VARIANT_SIMILARITY
from knnstream.engine.slots import Slots
from knnstream.engine.traffic import SIZE, Sketch, TrafficSample
from knnstream.events import SHARE_SCALE, Document, Learn
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer, boilerplate
from knnstream.text.prior import PRIOR_TEXTS

# Texts to a kernel call. A kernel holds the interpreter lock, which heartbeats need too.
CHUNK = 256
_SKETCHED_TERMS = 512
_MOST_SENTENCES = 10  # Among more, one is bound to look familiar.
_MESSAGE_WORDS = 4  # Fewer may be no more than what was filled into a template.
_ALIKE = 0.5  # A similarity.
# An example keeps its boilerplate only if that adds this much to its score: once one has kept it
# by chance, all later ones would.
_CLEARLY = 0.5
_NOW = 0  # As the time of a lesson.


class Engine:
    """`examples` is the owner's own mapping, in which older copies of a text are looked up.

    Examples wait in a queue until `flush`, so that a run of them takes one kernel call.
    """

    def __init__(
        self,
        settings: ModelSettings,
        examples: Mapping[str, Learn],
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        self.analyzer = Analyzer(settings)
        self.examples = examples
        self.arrays = Arrays(settings, saved)
        self.slots = Slots(saved["slots"] if saved else None)
        self.traffic = TrafficSample(self.arrays.traffic, saved["traffic"] if saved else None)
        self._boilerplate = self.traffic.boilerplate()
        self._queue: dict[str, tuple[Document | Learn, list[int], int, int]] = {}
        self._verdicts = judging.Verdicts(
            summaries=np.zeros(CHUNK, judging.VERDICT),
            categories=np.zeros((CHUNK, judging.RANKED), np.int32),
            scores=np.zeros((CHUNK, judging.RANKED)),
            confidences=np.zeros((CHUNK, judging.RANKED)),
        )

    def save(self) -> dict[str, Any]:
        """Named runs of bytes. The arrays among them are not copied."""
        return {"slots": self.slots.save(), "traffic": self.traffic.save(), **self.arrays.in_use()}

    def judge(self, documents: Sequence[Document | Learn], multi_label: bool) -> judging.Verdicts:
        """Score up to `CHUNK` documents. The next call overwrites the answer."""
        arrays = self.arrays
        texts = self._pack(documents)
        judging.judge(arrays.state, arrays.scratch, texts, multi_label, self._verdicts)
        return self._verdicts

    def without_boilerplate(self, documents: Sequence[Document]) -> Sequence[Document]:
        """Each document without the clauses that recur in the traffic, if it reads better so."""
        return [self._best_reading(each) for each in documents] if self._boilerplate else documents

    def familiar_part(self, document: Document) -> Document | None:
        """The document without its novel sentences, if some are and some are not."""
        sentences = boilerplate.sentences(document.text)
        if not 1 < len(sentences) <= _MOST_SENTENCES:
            return None
        pieces = [Document(document.id, each) for each in sentences]
        verdicts = self.judge(pieces, multi_label=False).summaries[: len(pieces)]
        is_familiar = (verdicts["ranked"] > 0) & (verdicts["novel"] + verdicts["doubtful"] == 0)
        if is_familiar.all() or not is_familiar.any():
            return None
        return Document(document.id, "".join(compress(sentences, is_familiar)), document.title)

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

    def is_fair(self, id: str) -> bool:
        """Whether the example is fairly drawn, and so are the labels that are coming now."""
        state, slot = self.arrays.state, self.slots.slot_of.get(id)
        is_unfair = slot is not None and not state.index.examples[slot]["fair"]
        return not is_unfair and not state.calibration[0]["picked"]

    def overruled(self) -> Iterator[tuple[str, str]]:
        """Pairs of ids: an older example, and a later one that decides its words or close ones."""
        slots, records = self.slots, self.arrays.state.index.examples
        for slot in np.argsort(-records["taught_at"][: len(slots.ids)]).tolist():
            if not (id := slots.ids[slot]):
                continue
            older = [slot]
            if records[slot]["corrects"]:
                example = self.examples[id]
                for other, similarity in self.neighbors(Document(id, example.text, example.title)):
                    place = slots.slot_of[other]
                    is_older = records[place]["taught_at"] < records[slot]["taught_at"]
                    if is_older and similarity >= VARIANT_SIMILARITY:
                        older.append(place)
                        yield other, id
            for place in older:
                for copy in slots.older_copies.get(int(records[place]["signature"]), ()):
                    yield copy, id

    def learn(self, example: Learn) -> None:
        """Learn an example, in place of any other with its id."""
        fair = self._remove(example.id, refit=False)
        if self._boilerplate:
            rest = self._best_reading(Document(example.id, example.text, example.title), _CLEARLY)
            if rest.text != example.text and self._stands_alone(rest, example):
                self.slots.shortened[example.id] = rest.text
        self._enqueue(example, _NOW, fair)

    def relabel(self, example: Learn) -> None:
        """Change an example's labels without making it any more recent."""
        self.flush()
        if example.id in self.slots.slot_of:
            self._enqueue(example, *self._vacate(example.id, refit=False)[1:])
            self.flush()

    def forget(self, id: str, refit: bool = True) -> None:
        """Drop an example. A copy of its text that it stood in front of comes back.

        The others were fitted around it, so some must be refitted, unless learning does that.
        """
        self._remove(id, refit)

    def rename(self, source: str, target: str) -> None:
        """Give a category a label that no example has."""
        self.flush()
        if source in self.slots.number_of:
            self.slots.name(self.slots.number_of[source], target)

    def sketch(self, document: Document) -> Sketch:
        """What the sample of the traffic keeps of a message."""
        arrays = self.arrays
        size = judging.count_terms(arrays.state.index, arrays.scratch.bag, self._pack([document]))
        terms = arrays.scratch.bag.features["term"][: min(size, _SKETCHED_TERMS)]
        buckets = np.unique(terms % TRAFFIC_BUCKETS).astype("<u4")
        return Sketch(buckets.tobytes(), boilerplate.clause_hashes(document.text))

    def sample(self, id: str, sketch: Sketch) -> None:
        self.flush()
        is_full = len(self.traffic) == SIZE
        if self.traffic.add(id, sketch):
            self._note_traffic()
            # One message in place of another changes far less than one more.
            changed = 1 / len(self.traffic) / (8 if is_full else 1)
            self._maintain(0, changed, fairly=False)

    def unsample(self, id: str) -> None:
        self.flush()
        self.traffic.discard(id)
        self._note_traffic()

    def practise(self, rounds: int) -> None:
        """Refit random examples, as much as learning `rounds` more would."""
        self.flush()
        for _ in range(rounds):
            self._maintain(1, 1 / max(self.arrays.total("examples"), 1), fairly=False)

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
        texts, arrays, done = self._pack([each[0] for each in queue.values()]), self.arrays, 0
        while True:
            rest = Texts(texts.characters, texts.bounds[done:])
            done += learning.learn(arrays.state, arrays.scratch, rest, lessons[done:], labels)
            if done == len(lessons):
                break
            arrays.make_room(examples=arrays.total("examples") + 1)
        for id, (*_, slot, signature, displaced_at) in zip(queue, lessons.tolist(), strict=True):
            self.slots.occupy(slot, id, signature, displaced_at)

    def _best_reading(self, document: Document, margin: float = 0.0) -> Document:
        if not (rest := boilerplate.without(document.text, self._boilerplate)):
            return document
        self.flush()
        shorter = Document(document.id, rest, document.title)
        whole, part = self.judge([document, shorter], multi_label=False).summaries[:2]
        if whole["copy"] != NO_SLOT or part["copy"] != NO_SLOT:
            return shorter if whole["copy"] == NO_SLOT else document
        if self._is_short(rest) and not self._has_usual_clause(document.text):
            return document
        return shorter if whole["novel"] or part["top"] + margin > whole["top"] else document

    def _is_short(self, text: str) -> bool:
        return len(self.analyzer.words(text)) < _MESSAGE_WORDS

    def _has_usual_clause(self, text: str) -> bool:
        """What most messages say cannot tell them apart."""
        return any(map(self.traffic.is_in_most, boilerplate.clause_hashes(text)))

    def _stands_alone(self, rest: Document, example: Learn) -> bool:
        """Whether an example can be learned without its recurring clauses.

        In a template, such as an alert, those are the meaning and the rest is only a name.
        """
        clauses = boilerplate.clause_hashes(example.text)
        for id, similarity in self.neighbors(rest)[:1]:
            if similarity >= _ALIKE:
                other = self.examples[id]
                its_own = self._boilerplate.intersection(boilerplate.clause_hashes(other.text))
                return its_own.issubset(clauses) or other.labels == example.labels
        if self._is_short(rest.text):
            return False
        # The first example has none to be compared with.
        return bool(self.slots.slot_of) or self._has_usual_clause(example.text)

    def _enqueue(self, example: Learn, taught_at: int, fair: int) -> None:
        read: Document | Learn = example
        # Read otherwise than the first time, it would part from the other copies of its text.
        if rest := self.slots.shortened.get(example.id):
            read = Document(example.id, rest, example.title)
        for label in example.labels:
            if label not in self.slots.number_of:
                self._add_category(label, example.labels)
        numbers = [self.slots.number_of[label] for label in example.labels]
        self._queue[example.id] = (read, numbers, taught_at, fair)
        if len(self._queue) == CHUNK:
            self.flush()

    def _remove(self, id: str, refit: bool) -> int:
        """Take an example out, if there is one, and return whether it was fairly drawn."""
        slots = self.slots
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
            self._enqueue(self.examples[older], slots.stop_waiting(older), fair)
        return fair

    def _vacate(self, id: str, refit: bool) -> tuple[int, int, int]:
        """Free an example's slot. Return its signature, when it was taught and its fairness."""
        slot = self.slots.vacate(id)
        record = self.arrays.state.index.examples[slot]
        facts = int(record["signature"]), int(record["taught_at"]), int(record["fair"])
        while not learning.forget(self.arrays.state, self.arrays.scratch, slot):
            self.arrays.make_room()
        if refit:
            self._maintain(1, 1 / max(self.arrays.total("examples"), 1), fairly=bool(facts[2]))
        return facts

    def _maintain(self, rounds: int, changed: float, fairly: bool) -> None:
        arrays = self.arrays
        while rounds := learning.maintain(arrays.state, arrays.scratch, rounds, changed, fairly):
            arrays.make_room()

    def _note_traffic(self) -> None:
        self.arrays.state.index.totals["sampled"] = len(self.traffic)
        self._boilerplate = self.traffic.boilerplate()

    def _add_category(self, label: str, siblings: tuple[str, ...]) -> None:
        self.flush()
        labels = self.slots.labels
        unused = np.flatnonzero(self.arrays.state.categories["holders"][: len(labels)] == 0)
        number = next((int(n) for n in unused if labels[n] not in siblings), len(labels))
        self.slots.name(number, label)
        self.arrays.make_room(categories=len(labels))
        self.arrays.state.index.totals["category_slots"] = len(labels)

    def _pack(self, documents: Sequence[Document | Learn]) -> Texts:
        segment = self.analyzer.segment
        return pack(
            [
                f"{each.title and segment(each.title)}{TITLE_END}{segment(each.text)}"
                for each in documents
            ]
        )
