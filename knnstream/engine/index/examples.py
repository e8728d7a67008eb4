"""An example's stored features, the cosine to a query, and the signature that finds its copies.

The table of signatures is chained through the examples' slots, and made anew by `link_all`.
"""

import math

import numpy as np

from knnstream.engine.compiling import Array, Record, entry_point, inlined, kernel, prefetch, view
from knnstream.engine.index.layout import NO_SLOT, Index
from knnstream.engine.index.pool import assign, resize

FULL_WEIGHT = 65535
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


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


@kernel
def signature_of(words: Array, with_codes: bool) -> int:
    """A 63-bit hash of the words and their counts. The codes and asides come last."""
    state = np.uint64(0)
    for word in words:
        if word.count <= 0 and not with_codes:
            break
        state = (
            state ^ np.uint64(word.term) ^ np.uint64(word.count) << np.uint64(32)
        ) * _MULTIPLIER
        state ^= state >> np.uint64(29)
    return np.int64(state >> np.uint64(1))  # type: ignore[return-value]


@inlined
def template_of(index: Index, words: Array) -> Record:
    """The entry that all texts with these own words share, whatever their codes."""
    return index.templates[signature_of(words, False) % len(index.templates)]


@inlined
def prefetch_link(index: Index, signature: int) -> None:
    prefetch(index.links, signature % len(index.links))


@inlined
def find_copy(index: Index, signature: int) -> int:
    slot: int = index.links[signature % len(index.links)].first
    while slot != NO_SLOT and index.examples[slot].signature != signature:
        slot = index.links[slot].next
    return slot


@inlined
def link(index: Index, slot: int) -> None:
    bucket = index.links[index.examples[slot].signature % len(index.links)]
    index.links[slot].next, bucket.first = bucket.first, slot


@inlined
def unlink(index: Index, slot: int) -> None:
    bucket = index.links[index.examples[slot].signature % len(index.links)]
    earlier = bucket.first
    if earlier == slot:
        bucket.first = index.links[slot].next
        return
    while index.links[earlier].next != slot:
        earlier = index.links[earlier].next
    index.links[earlier].next = index.links[slot].next


@entry_point
def link_all(index: Index) -> None:
    for slot in range(index.totals[0].example_slots):
        if index.examples[slot].labels:
            link(index, slot)
