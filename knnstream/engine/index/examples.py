"""An example's stored features, and the cosine between its words and a query's."""

import math

from knnstream.engine.compiling import Array, Record, inlined, kernel, view
from knnstream.engine.index.layout import Index
from knnstream.engine.index.pool import assign, resize

FULL_WEIGHT = 65535


@view
def features_of(index: Index, example: Record) -> Array:
    row = example.features
    return index.stored_features[row.start : row.start + row.size]


@view
def words_of(index: Index, example: Record) -> Array:
    return features_of(index, example)[: example.words]


@inlined
def stored_weight(feature: Record) -> int:
    return int(feature.weight * FULL_WEIGHT + 0.5)


@inlined
def unit_scale(words: Array) -> float:
    length = 0.0
    for word in words:
        if word.count > 0:
            length += float(word.weight) * float(word.weight)
    return 1 / math.sqrt(length) if length else 0.0


@kernel
def store(index: Index, example: Record, features: Array) -> None:
    resize(index.pool, example.features, len(features))
    stored = features_of(index, example)
    for position in range(len(features)):
        stored[position].term = features[position].term
        stored[position].count = min(features[position].count, 32767)
        stored[position].weight = stored_weight(features[position])
    example.word_scale = unit_scale(words_of(index, example))


@kernel
def load(index: Index, example: Record, features: Array) -> None:
    stored = features_of(index, example)
    for position in range(len(stored)):
        features[position].term = stored[position].term
        features[position].count = stored[position].count


@view
def empty_table(space: Array, words: int) -> Array:
    """A hash table so sparse that nearly every miss ends at its first place."""
    size = 64
    while size < min(len(space), 16 * words):
        size *= 2
    for cell in space[:size]:
        assign(cell, 0, 0.0)
    return space[:size]


@inlined
def cell_for(table: Array, term: int) -> Record:
    mask = len(table) - 1
    place = term & mask
    # One test, not two: whether the term is there could not be predicted, but this can.
    while min(table[place].key, table[place].key ^ term):
        place = (place + 1) & mask
    return table[place]


@view
def table_of(space: Array, words: Array) -> Array:
    """Spread a query's words, at unit length, over a hash table for `similarity`."""
    table = empty_table(space, len(words))
    scale = unit_scale(words)
    for word in words:
        assign(cell_for(table, word.term), word.term, word.weight * scale)
    return table


@inlined
def similarity(index: Index, example: Record, query: Array) -> float:
    total = 0.0
    for word in words_of(index, example):
        total += cell_for(query, word.term).value * word.weight
    return float(total * example.word_scale)
