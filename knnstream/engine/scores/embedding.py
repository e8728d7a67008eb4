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
    terms: Array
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
        terms=np.zeros(tuning.GRAPH_TERMS, np.int64),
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
            _add(table.sums[entry.row * DIMENSIONS :], positions[message], sign)


@kernel
def embed(embedding: Embedding, features: Array, as_new: bool) -> None:
    """Fill `embedding.query`. It is zero if none of the sender's own terms has a vector.

    `as_new` leaves out what the text itself gave to the vectors, which flatters it in an audit.
    Its position is found under its signature: the sum of its terms, which it alone holds.
    """
    table, total, size, signature = embedding.table, embedding.total, 0, 0
    for feature in features:
        if feature.count > 0 and size < len(embedding.terms):
            terms.prefetch_term(table.entries, feature.term)
            embedding.terms[size], signature = feature.term, signature + feature.term
            size += 1
    own = table.entries[terms.slot_for(table.entries, signature & 0xFFFFFFFF)]
    left_out, found = int(as_new and own.holders > 0), 0
    for term in embedding.terms[:size]:
        slot = terms.slot_for(table.entries, term)
        if table.entries[slot].holders - left_out >= LEAST_HOLDERS:
            for line in range(0, DIMENSIONS, _FLOATS_A_LINE):
                prefetch(table.sums, table.entries[slot].row * DIMENSIONS + line)
            embedding.terms[found] = slot
            found += 1
    total[:], weights = 0, 0.0
    for slot in embedding.terms[:found]:
        weight = 1 / (table.entries[slot].holders - left_out + tuning.TERM_SHRINKAGE)
        _add(total, table.sums[table.entries[slot].row * DIMENSIONS :], weight)
        weights += weight
    _add(total, table.sums[own.row * DIMENSIONS :], -left_out * weights)
    squares = 1e-9
    for axis in range(DIMENSIONS):
        squares += total[axis] * total[axis]
    scale = np.float32(UNIT / math.sqrt(squares))
    for axis in range(DIMENSIONS):
        embedding.query[axis] = np.rint(scale * total[axis])


@kernel
def count(index: Index, embedding: Embedding, features: Array, slot: int, sign: int) -> None:
    """Add the example in a slot to the centroids of its labels, or take it out."""
    stored = embedding.examples[slot]
    if sign > 0:
        embed(embedding, features, False)
        for axis in range(DIMENSIONS):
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
    embed(embedding, features, True)
    query = embedding.query
    for number in range(index.totals[0].category_slots):
        centroid = embedding.centroids[number]
        embedding.scores[number] = _score(_dot(centroid.sum[:], query), centroid.squares)
    if left_out != NO_SLOT:
        stored = embedding.examples[left_out]
        for label in labels_of(index, index.examples[left_out]):
            centroid = embedding.centroids[label.key]
            product = _dot(centroid.sum[:], query) - _dot(stored, query)
            squares = centroid.squares - 2 * _dot(centroid.sum[:], stored) + _dot(stored, stored)
            embedding.scores[label.key] = _score(product, squares)


@inlined
def _score(product: int, squares: int) -> float:
    return tuning.EMBEDDING_WEIGHT * product / (UNIT * math.sqrt(max(squares, 1)))


@inlined
def mix(embedding: Embedding, share: float, scores: Array) -> None:
    for number in range(len(scores)):
        embedding.by_words[number] = scores[number]
        scores[number] += np.float32(share) * (embedding.scores[number] - scores[number])


@inlined
def typicality(embedding: Embedding, category: int, size: int) -> float:
    """By how much the scored text is nearer to the category than a new text of it would be."""
    squares = embedding.centroids[category].squares / UNIT**2
    between_two = (squares - size + 1) / (size * (size - 1) + 4)  # It starts out at a quarter.
    usual = size * between_two / math.sqrt(max(squares, 1.0))
    cosine = embedding.scores[category] / tuning.EMBEDDING_WEIGHT
    return float(tuning.EMBEDDING_TYPICALITY * (cosine - usual))


@inlined
def share_of(totals: Record) -> float:
    """Its part in a score. That falls as the categories grow and learn their own words."""
    size = totals.examples / max(totals.categories, 1)
    odds = math.exp(totals.trust) * tuning.EMBEDDING_EXAMPLES / max(size, 1.0)
    odds *= totals.sampled / tuning.WINDOW_SIZE  # Vectors from few messages are rough.
    odds *= brevity(totals)
    return float(odds / (1 + odds))


@inlined
def brevity(totals: Record) -> float:
    """Under 1 where the examples are long: they have words enough, and only some are embedded."""
    return float(min(tuning.SHORT_TEXT * totals.examples / max(totals.features, 1), 1.0))


@inlined
def share_in_use(index: Index, embedding: Embedding) -> float:
    if not len(embedding.table.entries):
        return 0.0
    share = share_of(index.totals[0])
    if index.totals[0].categories <= tuning.FEW_CATEGORIES:  # They still show what is novel.
        return max(share, tuning.LEAST_SHARE)
    return share if share >= tuning.LEAST_SHARE else 0.0


@inlined
def _add(sums: Array, vector: Array, times: float) -> None:
    for axis in range(DIMENSIONS):
        sums[axis] += np.float32(times) * np.float32(vector[axis])


@inlined
def _dot(first: Array, second: Array) -> int:
    total = 0
    for axis in range(DIMENSIONS):
        total += first[axis] * second[axis]
    return total
