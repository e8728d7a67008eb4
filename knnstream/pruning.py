"""Shrink a model to a number of examples a category.

>>> from knnstream.events import Learn
>>> from knnstream.settings import ModelSettings
>>> texts = ["refund please", "refund my order please", "my order", "parcel is late"]
>>> examples = [Learn(text, text, ("late" if "late" in text else "refund",)) for text in texts]
>>> [example.id for example in surplus(examples, ModelSettings(), keep=1)]
['refund please', 'my order']
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
from scipy.sparse import csr_array

from knnstream.errors import InputError
from knnstream.events import FIRST, Document, Forget, Learn
from knnstream.methods import InformationKNN, TfIdf, Vocabulary
from knnstream.model.model import Model
from knnstream.settings import ModelSettings
from knnstream.state.replica import ENTRY_EVENTS, Replica
from knnstream.text import Analyzer

# Given the rows of one category, yields them in the order in which they deserve to stay.
RowOrder = Callable[[list[int]], Iterator[int]]

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 5000


def surplus(
    examples: Sequence[Learn], settings: ModelSettings, keep: int, by: str = "herding"
) -> list[Learn]:
    """Return the examples that are not among the `keep` best of any of their categories.

    `examples` come oldest first, as a model holds them, and `by` is one of `STRATEGIES`.
    """
    if by not in STRATEGIES or keep < 1:
        raise InputError(f"keep at least 1 example a category, by one of {', '.join(STRATEGIES)}")
    owners = [example for example in examples for _ in example.labels]
    labels = [label for example in examples for label in example.labels]
    categories = defaultdict(list)
    for row, label in enumerate(labels):
        categories[label].append(row)
    if all(len(rows) <= keep for rows in categories.values()):
        return []
    ranking = STRATEGIES[by]([e.document for e in owners], labels, settings)
    corrections, kept = _corrections(examples, settings), set[str]()
    # A split places its examples by the people's labels, so those count as corrections too.
    placed = {label for each in examples if each.origin.given for label in each.labels}
    corrections |= {e.id for e in examples if e.origin.source == "person" and placed & {*e.labels}}
    for rows in categories.values():
        first = [row for row in reversed(rows) if owners[row].id in corrections]
        rest = [row for row in rows if owners[row].id not in corrections]
        best = rows if len(rows) <= keep else islice(chain(first, ranking(rest)), keep)
        kept.update(owners[row].id for row in best)
    return [example for example in examples if example.id not in kept]


def _corrections(examples: Sequence[Learn], settings: ModelSettings) -> set[str]:
    """The ids that correct an older example of the same words. Pruning one would undo that."""
    wording = Analyzer(settings).wording
    copies = defaultdict(list)
    for example in examples:
        copies[wording(example)].append(example)
    return {
        latest.id
        for *older, latest in copies.values()
        if any(set(each.labels) != set(latest.labels) for each in older)
    }


def _herding(texts: list[Document], labels: list[str], settings: ModelSettings) -> RowOrder:
    """Kernel herding: each pick brings the mean of those kept nearest to the category's mean."""
    counts = Vocabulary(settings).learn(texts)
    all_vectors = TfIdf(counts).vectors(counts)

    def ranking(rows: list[int]) -> Iterator[int]:
        vectors = all_vectors[rows]
        postings = csr_array(vectors.T)
        # A text with no words is like nothing, and must not pass for a fresh one.
        typical = np.where(np.diff(vectors.indptr), vectors @ vectors.mean(axis=0), -2.0)
        repeated = np.zeros(len(rows))
        for picks in range(1, len(rows) + 1):
            best = int(np.argmax(typical - repeated / picks))
            yield rows[best]
            typical[best] = -np.inf
            cells = slice(*vectors.indptr[best : best + 2])
            repeated += vectors.data[cells] @ postings[vectors.indices[cells]]

    return ranking


def _information(texts: list[Document], labels: list[str], settings: ModelSettings) -> RowOrder:
    try:
        ranks = InformationKNN(settings=settings).fit(texts, labels).ranks_
    except InputError:  # No word tells these texts apart, so each is as good as any other.
        return iter
    return lambda rows: iter(sorted(rows, key=ranks.__getitem__))


def _random(texts: list[Document], labels: list[str], settings: ModelSettings) -> RowOrder:
    draw = random.Random(0)
    return lambda rows: iter(draw.sample(rows, len(rows)))


STRATEGIES = {"herding": _herding, "information": _information, "random": _random}


class Holdout:
    """Splits examples into `test` and `train`, and scores models of what is left of `train`."""

    def __init__(self, examples: Sequence[Learn], settings: ModelSettings) -> None:
        size = min(int(HELD_OUT_SHARE * len(examples)), MAX_HELD_OUT)
        self.test = random.Random(0).sample(examples, size)
        held_out = {example.id for example in self.test}
        self.train = [example for example in examples if example.id not in held_out]
        self._settings = settings

    def accuracy(self, without: Iterable[Learn] = ()) -> float:
        """How often the best candidate is right on `test` once these examples are pruned."""
        gone, model = {example.id for example in without}, Model(self._settings)
        model.apply(example for example in self.train if example.id not in gone)
        results = model.tag([each.document for each in self.test])
        pairs = zip(self.test, results, strict=True)
        right = [best.label in each.labels for each, got in pairs for best in got.candidates[:1]]
        return sum(right) / len(self.test)


def remove(
    replica: Replica,
    examples: Sequence[Learn],
    advance: Callable[[int], None] = lambda _: None,
    question: str = FIRST,
) -> int:
    """Forget the examples through the journal, and return how many went.

    One that has been corrected since it was chosen stays. `advance` is told of the progress.
    """
    removed = 0
    for start in range(0, len(examples), ENTRY_EVENTS):
        batch = examples[start : start + ENTRY_EVENTS]
        replica.catch_up()
        stored = replica.model.of(question).examples
        events = [
            Forget(example.id, keeps_displaced=True, question=question)
            for example in batch
            if stored.get(example.id) == example
        ]
        replica.append(events)
        removed += len(events)
        advance(len(batch))
    return removed
