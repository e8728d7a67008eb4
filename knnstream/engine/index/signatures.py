"""Find the example that has exactly the words of a text, in their order.

The hash table is chained through the examples' slots. It is not saved: `link_all` makes it.
"""

import numpy as np

from knnstream.engine.compiling import Array, Record, entry_point, inlined, kernel, prefetch
from knnstream.engine.index.layout import NO_SLOT, Index

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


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
def find(index: Index, signature: int) -> int:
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
