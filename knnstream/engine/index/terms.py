"""The term table: for each hashed term, its frequency, its postings and its category weights."""

import math

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, entry_point, inlined, kernel
from knnstream.engine.features import ASIDE, CODE
from knnstream.engine.index.pool import ROW, prefetch_record

TERM = np.dtype(
    [("key", "u4"), ("frequency", "i4"), ("postings", ROW), ("weights", ROW), ("dense", "i4")]
)
ABSENT = -1
MAX_LOAD = 0.7


@inlined
def _home(terms: Array, key: int) -> int:
    return (np.int64(key) * len(terms)) >> 32  # type: ignore[return-value]


@inlined
def _next(terms: Array, slot: int) -> int:
    return slot + 1 if slot + 1 < len(terms) else 0


@inlined
def prefetch_term(terms: Array, key: int) -> None:
    prefetch_record(terms, _home(terms, key))


@inlined
def slot_for(terms: Array, key: int) -> int:
    """The slot that holds `key`, or the empty one where it belongs."""
    slot = _home(terms, key)
    while terms[slot].key != key and terms[slot].key != 0:
        slot = _next(terms, slot)
    return slot


@kernel
def weigh(terms: Array, features: Array, texts: int) -> None:
    """Look the features up and give them sublinear TF-IDF weights of unit length.

    Terms never seen count towards the length, or a novel text would look familiar. Codes and
    asides never count, so an order number or a signature takes nothing from the sender's words.
    """
    for feature in features:
        prefetch_term(terms, feature.term)
    rarest = math.log(texts + 1) + 1
    length = words = codes = asides = 0.0
    for feature in features:
        slot = slot_for(terms, feature.term)
        feature.slot = slot if terms[slot].key else ABSENT
        weight = max(rarest - math.log(terms[slot].frequency + 1), 1.0)
        if feature.count > 1:
            weight *= 1 + math.log(feature.count)
        elif feature.count == CODE:
            weight *= tuning.CODE_WEIGHT
        feature.weight = weight
        if feature.count > 0:
            length += weight * weight
        else:
            words = max(length, 1.0)  # They come right after the words.
            codes += weight * weight * (feature.count == CODE)
            asides += weight * weight * (feature.count == ASIDE)
    scale = 1 / math.sqrt(max(length, 1.0))
    for feature in features:
        feature.weight *= scale
    for feature in features[: len(features) if words else 0]:
        if feature.count <= 0:
            is_code = feature.count == CODE
            share = tuning.CODE_SHARE / codes if is_code else tuning.ASIDE_SHARE / asides
            feature.weight *= math.sqrt(min(share * words, 1.0))


@kernel
def count(terms: Array, features: Array, texts: int) -> int:
    """Add `texts` to each feature's frequency. Return how many slots that took."""
    taken = 0
    for feature in features:
        feature.slot = slot_for(terms, feature.term)
        term = terms[feature.slot]
        taken += term.key == 0
        term.key = feature.term
        term.frequency += texts
    return taken


@kernel
def vacate(terms: Array, slot: int) -> None:
    """Empty a slot. Later terms move up, or the gap would hide them from `slot_for`."""
    _wipe(terms[slot])
    later = _next(terms, slot)
    while terms[later].key:
        rightful = slot_for(terms, terms[later].key)
        if rightful != later:
            terms[rightful] = terms[later]
            _wipe(terms[later])
        later = _next(terms, later)


@inlined
def _wipe(term: Record) -> None:
    term.key = term.frequency = term.dense = 0
    term.postings.start = term.postings.size = term.weights.start = term.weights.size = 0


@entry_point
def move_terms(old: Array, new: Array) -> None:
    """Fill a larger table."""
    for term in old:
        if term.key:
            new[slot_for(new, term.key)] = term
