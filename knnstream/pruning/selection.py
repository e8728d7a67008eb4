"""Choose the examples that pruning removes."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
from scipy.sparse import csr_array

from knnstream.errors import InputError
from knnstream.events import Document, Learn
from knnstream.methods import InformationKNN, TfIdf, Vocabulary
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer

# Given the rows of one category, yields them in the order in which they deserve to stay.
Ranking = Callable[[list[int]], Iterator[int]]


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
    ranking = STRATEGIES[by]([Document(e.id, e.text, e.title) for e in owners], labels, settings)
    corrections, kept = _corrections(examples, settings), set[str]()
    for rows in categories.values():
        first = [row for row in reversed(rows) if owners[row].id in corrections]
        rest = [row for row in rows if owners[row].id not in corrections]
        best = rows if len(rows) <= keep else islice(chain(first, ranking(rest)), keep)
        kept.update(owners[row].id for row in best)
    return [example for example in examples if example.id not in kept]


def _corrections(examples: Sequence[Learn], settings: ModelSettings) -> set[str]:
    """The ids that overrule an older label of the same words, which would return if they went."""
    wording = Analyzer(settings).wording
    copies = defaultdict(list)
    for example in examples:
        copies[wording(example)].append(example)
    return {
        latest.id
        for *older, latest in copies.values()
        if any(set(each.labels) != set(latest.labels) for each in older)
    }


def _herding(texts: list[Document], labels: list[str], settings: ModelSettings) -> Ranking:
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


def _information(texts: list[Document], labels: list[str], settings: ModelSettings) -> Ranking:
    try:
        ranks = InformationKNN(settings=settings).fit(texts, labels).ranks_
    except InputError:  # No word tells these texts apart, so each is as good as any other.
        return iter
    return lambda rows: iter(sorted(rows, key=ranks.__getitem__))


def _random(texts: list[Document], labels: list[str], settings: ModelSettings) -> Ranking:
    draw = random.Random(0)
    return lambda rows: iter(draw.sample(rows, len(rows)))


STRATEGIES = {"herding": _herding, "information": _information, "random": _random}
