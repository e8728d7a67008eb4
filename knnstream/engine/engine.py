"""The engine's door. It takes ids, texts and labels; slots, arrays and kernels stay behind it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from knnstream.engine.compiling import Array
from knnstream.engine.inspecting import Assessment, HeldOut, assess, explain, held_out, latest_copy
from knnstream.engine.learner import Learner
from knnstream.engine.meaning.meaning import Meaning
from knnstream.engine.parts import PartChooser
from knnstream.engine.scorer import Scorer
from knnstream.engine.scores.embedding import TermTable
from knnstream.engine.tagging import Encode, Tagged, tag
from knnstream.engine.traffic.graph import learn_vectors, unit_rows
from knnstream.engine.traffic.hashing import Hasher, unpacked
from knnstream.engine.traffic.sample import Traffic, table_of
from knnstream.engine.tuning import ALLOWANCE, AUDITS_EACH, KEPT_AUDITS, VARIANT_SIMILARITY
from knnstream.events import Document, Learn, Sample
from knnstream.settings import ModelSettings
from knnstream.side_fields import FieldCounts
from knnstream.text.boilerplate import clause_hashes

__all__ = [
    "VARIANT_SIMILARITY",
    "Engine",
    "Hasher",
    "HeldOut",
    "Tagged",
    "TermTable",
    "Traffic",
    "learn_vectors",
    "table_of",
    "unit_rows",
    "unpacked",
]

_SKETCHED_TERMS = 512


class Engine:
    """Everything that is derived from the examples and the traffic in order to tag a text.

    `examples` and `traffic` are the owner's. What is learned takes effect at the next `flush`.
    `dimensions` is the length of the sentence vectors, or zero without an encoder.
    """

    def __init__(
        self,
        settings: ModelSettings,
        examples: Mapping[str, Learn],
        traffic: Traffic,
        dimensions: int = 0,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        self._examples = examples
        self._scorer = scorer = Scorer(settings, traffic, dimensions, saved)
        self._learner = learner = Learner(scorer, examples)
        self._traffic, self._hasher = traffic, Hasher(scorer.analyzer)
        self._chooser = PartChooser(scorer, learner, traffic)
        scorer.arrays.state.index.totals["sampled"] = len(traffic)
        self.analyzer = scorer.analyzer
        # What one part does alone is passed straight on.
        self.neighbors, self.shares, self.is_fair = scorer.neighbors, scorer.shares, scorer.is_fair
        self.holders = scorer.holders
        self.relabel, self.rename = learner.relabel, learner.rename
        self.flush, self.refit, self.stop_drift = learner.flush, learner.refit, learner.stop_drift
        self.describe, self.is_fitted = learner.describe, learner.is_fitted
        if saved and scorer.meaning:
            vectors = [learner.example(id).vector if id else b"" for id in scorer.slots.ids]
            scorer.meaning.restore(vectors)

    def save(self) -> dict[str, Any]:
        """Named runs of bytes. The arrays among them are not copied."""
        return {"slots": self._scorer.slots.save()} | self.arrays_in_use()

    def arrays_in_use(self) -> dict[str, Any]:
        meaning = self._scorer.meaning
        return self._scorer.arrays.in_use() | (meaning.save() if meaning else {})

    def make_room(self) -> None:
        """Grow the arrays now. Those of a snapshot are full, so the first label would have to."""
        self._scorer.arrays.make_room(examples=self._scorer.arrays.total("examples") + 1)

    def count_clusters(self) -> int:
        return self._scorer.arrays.total("clusters")

    def tag(
        self,
        documents: Sequence[Document],
        settings: ModelSettings,
        version: int,
        explained: bool,
        encode: Encode,
        counts: FieldCounts,
        first: Tagged | None = None,
    ) -> Tagged:
        """`first` is what the first question made of the same documents."""
        scorer, packed = self._scorer, first.packed if first else {}
        tagged = tag(scorer, self._chooser, documents, settings, version, encode, counts, packed)
        if explained:
            for position, result in enumerate(tagged.results):
                vector = tagged.vectors.get(position, b"")
                explain(result, tagged.read[position], vector, self._scorer, self._examples)
        return tagged

    def assess(self, documents: Sequence[Document]) -> list[Assessment]:
        return assess(self._scorer, self._chooser.readings(documents))

    def held_out(self, ids: Iterable[str]) -> list[HeldOut | None]:
        """What the other examples say of each of these."""
        examples = map(self._examples.get, ids)
        return [held_out(self._scorer, each) if each else None for each in examples]

    def latest_copy(self, id: str) -> str:
        return latest_copy(self._scorer, self._examples[id])

    def learn(self, example: Learn) -> None:
        """Learn an example, in place of any other with its id."""
        fair = self._learner.remove(example.id)
        self._chooser.shorten(example)
        self._learner.learn(example, fair)

    def forget(self, id: str) -> None:
        """Drop an example. If an older example has the same text, that is indexed again."""
        self._learner.remove(id)

    def change_encoder(self, dimensions: int) -> None:
        """Start the second head afresh, or drop it. No example has a vector then."""
        self.flush()
        self._scorer.meaning = None
        self.describe([])
        if dimensions:
            self._scorer.meaning = Meaning(self._scorer.arrays, dimensions, None)

    def add_vector(self, example: Learn) -> None:
        """Take the vector of an example that was learned without one."""
        self.flush()
        slot = self._scorer.slots.slot_of.get(example.id)
        if slot is not None and self._scorer.meaning:
            self._scorer.meaning.learn(slot, example.vector)
            self._scorer.meaning.follow(0, 1 / len(self._examples))

    def sketches(self, documents: Sequence[Document]) -> list[Sample]:
        """What the sample of the traffic keeps of these messages."""
        pairs = zip(documents, self._hasher.terms(documents, _SKETCHED_TERMS), strict=True)
        return [Sample(each.id, terms, clause_hashes(each.text)) for each, terms in pairs]

    def embeddings(self, documents: Sequence[Document]) -> Array:
        """By the traffic's term vectors: see `Hasher.embeddings`."""
        return self._hasher.embeddings(documents, self._traffic.table)

    def follow_traffic(self, changed: float) -> None:
        """Call it after a change to that share of the window, or to the term vectors."""
        arrays = self._scorer.arrays
        arrays.state.index.totals["sampled"] = len(self._traffic)
        self._chooser.boilerplate = self._traffic.boilerplate()
        if arrays.state.embedding.table is not self._traffic.table:
            arrays.embed_examples()
            changed = 1.0
        if changed:
            audits = min(changed * AUDITS_EACH, 1.0) * KEPT_AUDITS  # None is left for later.
            self._learner.converge(changed=changed, events=1 + int(audits / ALLOWANCE))
