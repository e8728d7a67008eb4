"""Score a text by its term vectors, which traffic/graph.py learns from unlabelled messages.

A text's embedding is the sum of its terms' vectors, and a category scores the cosine to the
centroid of its examples' embeddings. All sums are of whole numbers, so they are the same on any
processor, and taking a message or an example out takes back exactly what it gave.
"""

import math
from dataclasses import dataclass

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array, Record, entry_point, inlined, kernel, prefetch
from knnstream.engine.index import terms
from knnstream.engine.index.layout import NO_SLOT, Index
from knnstream.engine.scores.categories import labels_of
from knnstream.engine.tuning import DIMENSIONS

UNIT = 127  # The length of an embedding.
LEAST_HOLDERS = 2  # A term of one message says nothing of which messages belong together.
ENTRY = np.dtype([("key", "u4"), ("holders", "i4"), ("row", "i4")])
EMBEDDED = np.dtype([("vector", "i1", DIMENSIONS)])
CENTROID = np.dtype([("sum", "i4", DIMENSIONS), ("squares", "i8")])
_FLOATS_A_LINE = 16  # Of the processor's cache.


@dataclass
class TermTable(Bundle):
    entries: Array  # A hash table of terms. It is empty while there are no vectors.
    sums: Array  # A row a term: the sum of the positions of the messages that hold it.
    rows: Array  # One number: how many are in use.


@dataclass
class Embedding(Bundle):
    table: TermTable
    examples: Array  # By slot.
    centroids: Array  # By category.
    # Scratch space.
    found: Array
    total: Array
    query: Array
    scores: Array
    by_words: Array  # The scores as they were before `mix`.


def new_table(size: int) -> TermTable:
    """One with room for so many terms."""
    sums = np.zeros((size + 1) * DIMENSIONS, np.float32)
    return TermTable(np.zeros(2 * size, ENTRY), sums, np.zeros(1, np.int64))


def new_embedding(table: TermTable, examples: Array, centroids: Array) -> Embedding:
    return Embedding(
        table=table,
        examples=examples.view(np.int8).reshape(-1, DIMENSIONS),
        centroids=centroids,
        found=np.zeros(tuning.GRAPH_TERMS, np.int32),
        total=np.zeros(DIMENSIONS, np.float32),
        query=np.zeros(DIMENSIONS, np.int8),
        scores=np.zeros(len(centroids), np.float32),
        by_words=np.zeros(len(centroids), np.float32),
    )


@entry_point
def add_messages(table: TermTable, keys: Array, bounds: Array, positions: Array, sign: int) -> None:
    """Add each message's position to the sums of its terms, or take it out of them."""
    for message in range(len(positions)):
        for key in keys[bounds[message] : bounds[message + 1]]:
            entry = table.entries[terms.slot_for(table.entries, key)]
            if not entry.key:
                entry.key, entry.row = key, table.rows[0]
                table.rows[0] += 1
            entry.holders += sign
            sums = table.sums[entry.row * DIMENSIONS :]
            for axis in range(DIMENSIONS):
                sums[axis] += np.float32(sign * positions[message, axis])


@kernel
def embed(embedding: Embedding, features: Array) -> None:
    """Fill `embedding.query`. It is zero if none of the sender's own terms has a vector."""
    table, total, size = embedding.table, embedding.total, 0
    features = features[: len(embedding.found)]
    for feature in features:
        terms.prefetch_term(table.entries, feature.term)
    for feature in features:
        slot = terms.slot_for(table.entries, feature.term)
        if feature.count > 0 and table.entries[slot].holders >= LEAST_HOLDERS:
            for line in range(0, DIMENSIONS, _FLOATS_A_LINE):
                prefetch(table.sums, table.entries[slot].row * DIMENSIONS + line)
            embedding.found[size] = slot
            size += 1
    total[:] = 0
    for slot in embedding.found[:size]:
        entry = table.entries[slot]
        weight = np.float32(1 / (entry.holders + tuning.TERM_SHRINKAGE))
        sums = table.sums[entry.row * DIMENSIONS :]
        for axis in range(DIMENSIONS):
            total[axis] += weight * sums[axis]
    squares = 1e-9
    for axis in range(DIMENSIONS):
        squares += total[axis] * total[axis]
    scale = np.float32(UNIT / math.sqrt(squares))
    for axis in range(DIMENSIONS):
        embedding.query[axis] = np.rint(scale * total[axis])


@kernel
def count(index: Index, embedding: Embedding, slot: int, sign: int) -> None:
    """Add the query to the centroids of the example in a slot, or take its embedding out."""
    stored = embedding.examples[slot]
    for axis in range(DIMENSIONS if sign > 0 else 0):
        stored[axis] = embedding.query[axis]
    for label in labels_of(index, index.examples[slot]):
        centroid = embedding.centroids[label.key]
        for axis in range(DIMENSIONS):
            centroid.sum[axis] += sign * stored[axis]
        centroid.squares = _dot(centroid.sum[:], centroid.sum[:])
    if sign < 0:
        stored[:] = 0


@kernel
def score(index: Index, embedding: Embedding, features: Array, left_out: int) -> None:
    """Fill `embedding.scores`. The example in the slot `left_out` counts as never learned."""
    if left_out == NO_SLOT:
        embed(embedding, features)
    query = embedding.query if left_out == NO_SLOT else embedding.examples[left_out]
    for number in range(index.totals[0].category_slots):
        centroid = embedding.centroids[number]
        embedding.scores[number] = _score(_dot(centroid.sum[:], query), centroid.squares)
    if left_out != NO_SLOT:
        own = _dot(query, query)
        for label in labels_of(index, index.examples[left_out]):
            centroid = embedding.centroids[label.key]
            product = _dot(centroid.sum[:], query)
            embedding.scores[label.key] = _score(
                product - own, centroid.squares - 2 * product + own
            )


@inlined
def _score(product: int, squares: int) -> float:
    return tuning.EMBEDDING_WEIGHT * product / (UNIT * math.sqrt(max(squares, 1)))


@inlined
def mix(embedding: Embedding, share: float, scores: Array) -> None:
    for number in range(len(scores)):
        embedding.by_words[number] = scores[number]
        scores[number] += np.float32(share) * (embedding.scores[number] - scores[number])


@inlined
def typicality(embedding: Embedding, category: int) -> float:
    """Positive if the scored text is near the category, as texts on another subject seldom are."""
    cosine = embedding.scores[category] / tuning.EMBEDDING_WEIGHT
    return float(tuning.EMBEDDING_TYPICALITY * (cosine - 0.5))


@inlined
def share_of(totals: Record) -> float:
    """Its part in a score. That falls as the categories grow and learn their own words."""
    size = totals.examples / max(totals.categories, 1)
    odds = math.exp(totals.trust) * tuning.EMBEDDING_EXAMPLES / max(size, 1.0)
    return odds / (1 + odds)


@inlined
def share_in_use(index: Index, embedding: Embedding) -> float:
    if not len(embedding.table.entries):
        return 0.0
    share = share_of(index.totals[0])
    if index.totals[0].categories <= tuning.FEW_CATEGORIES:  # They still show what is novel.
        return max(share, tuning.LEAST_SHARE)
    return share if share >= tuning.LEAST_SHARE else 0.0


@inlined
def _dot(first: Array, second: Array) -> int:
    total = 0
    for axis in range(DIMENSIONS):
        total += first[axis] * second[axis]
    return total
