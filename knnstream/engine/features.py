"""Hash a segmented text into counted terms: its words, then the n-grams of its opening.

Stems, codes and the words that were set aside go with the words, so neighbours are found by them.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array, inlined, kernel, view
from knnstream.text.characters import (
    BREAK,
    GAP,
    HAN,
    JOINER,
    LETTER,
    PART_END,
    SYMBOL,
    TITLE_END,
    character_kinds,
)

MAX_FEATURES = 4096

# `weight` and `slot` (the term's place in the term table) are filled in when it is weighed.
FEATURE = np.dtype([("term", "u4"), ("count", "i4"), ("weight", "f4"), ("slot", "i4")])
# The `count` of a term that is none of the sender's own words.
ASIDE, CODE = 0, -1

_WORD_SEED, _HAN_SEED, _PAIR_SEED, _PIECE_SEED = 0x1B873593, 0x2C1B3C6D, 0x297A2D39, 0x3C6EF372
_TITLE_END, _PART_END, _SPACE = ord(TITLE_END), ord(PART_END), ord(" ")


class Texts(NamedTuple):
    """Many segmented texts, end to end."""

    characters: Array
    bounds: Array


@dataclass
class Bag(Bundle):
    """Scratch space in which one text's terms are counted."""

    features: Array
    positions: Array  # A hash table from a term to its place in `features`, plus one.
    kinds: Array  # What each code point is.
    mask: Array  # One number: this text uses `positions` up to here.


def pack(segmented: Iterable[str]) -> Texts:
    texts = list(segmented)
    bounds = [0, *itertools.accumulate(map(len, texts))]
    return Texts(np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32), np.array(bounds))


@view
def text_at(texts: Texts, row: int) -> Array:
    return texts.characters[texts.bounds[row] : texts.bounds[row + 1]]


def new_bag() -> Bag:
    positions = np.zeros(4 * MAX_FEATURES, np.int16)
    return Bag(np.zeros(MAX_FEATURES, FEATURE), positions, character_kinds(), np.zeros(1, np.int64))


@kernel
def extract(bag: Bag, text: Array, title_weight: int, ngram_chars: int) -> tuple[int, int]:
    """Fill `bag.features`, words first. Return the number of features and of words."""
    places = 256
    while places < min(len(bag.positions), 8 * len(text)):
        places *= 2
    bag.mask[0] = places - 1
    bag.positions[:places] = 0
    body = _find(text, _TITLE_END, 0)
    stems = _find(text, _PART_END, body)
    codes = _find(text, _PART_END, stems + 1)
    asides = _find(text, _PART_END, codes + 1)
    words = _add_words(bag, 0, text[:body], title_weight)
    words = _add_words(bag, words, text[body:codes], 1)
    words = _add_words(bag, words, text[codes:asides], CODE)
    words = _add_words(bag, words, text[asides:], ASIDE)
    size = _add_ngrams(bag, words, text[: min(body, ngram_chars)], title_weight)
    size = _add_ngrams(bag, size, text[body : min(stems, body + ngram_chars)], 1)
    return size, words


@inlined
def _find(text: Array, mark: int, position: int) -> int:
    while position < len(text) and text[position] != mark:
        position += 1
    return position


@kernel
def _add_words(bag: Bag, size: int, text: Array, count: int) -> int:
    # Codes and asides have terms of their own.
    start, seed = 0, _WORD_SEED if count > 0 else _mix(_WORD_SEED, 1 - count)
    while start < len(text):
        end = _word_end(bag.kinds, text, start)
        if end > start:
            size = _add(bag, size, _hash(seed, text[start:end]), count)
        start = max(end, start + 1)
    return size


@kernel
def _add_ngrams(bag: Bag, size: int, text: Array, count: int) -> int:
    """1- and 2-grams of syllables; word pairs and 4-grams of other scripts; runs of symbols."""
    last_han = last_word = position = 0
    while position < len(text):
        kind = _kind(bag.kinds, text[position])
        end = position + 1
        if kind == HAN:
            han = _mix(_HAN_SEED, text[position])
            size = _add(bag, size, han, count)
            if last_han:
                size = _add(bag, size, _mix(last_han, text[position]), count)
            last_han, last_word = han, 0
        elif kind != BREAK:
            last_han = 0
        if kind == LETTER:
            while end < len(text) and _kind(bag.kinds, text[end]) == LETTER:
                end += 1
            word = text[position:end]
            if last_word:
                size = _add(bag, size, _hash(last_word, word), count)
            last_word = _mix(_hash(_PAIR_SEED, word), _SPACE)
            for first in range(-1, len(word) - 2):  # The word has a space at either end.
                piece = _PIECE_SEED
                for at in range(first, first + 4):
                    piece = _mix(piece, word[at] if 0 <= at < len(word) else _SPACE)
                size = _add(bag, size, piece, count)
        elif kind == SYMBOL:  # The whole run tells five stars from one.
            while end < len(text) and _kind(bag.kinds, text[end]) >= SYMBOL:
                end += 1
            run = _PIECE_SEED
            for character in text[position:end]:
                if _kind(bag.kinds, character) == SYMBOL:
                    run = _mix(run, character)
            size = _add(bag, size, run, count)
        position = end
    return size


@inlined
def _word_end(kinds: Array, text: Array, start: int) -> int:
    if _kind(kinds, text[start]) == SYMBOL:
        end = start + 1
        while end + 1 < len(text) and _kind(kinds, text[end]) == JOINER:
            end += 2
        return end
    end = start
    while end < len(text) and LETTER <= _kind(kinds, text[end]) <= HAN:
        end += 1
    return end


@inlined
def _kind(kinds: Array, character: int) -> int:
    kind: int = kinds[character] if character < len(kinds) else GAP
    return kind


@inlined
def _mix(state: int, character: int) -> int:
    state = ((state ^ character) * 0x5BD1E995) & 0xFFFFFFFF
    state = ((state ^ (state >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
    return max(state ^ (state >> 13), 1)  # Zero marks an empty place in the hash tables.


@inlined
def _hash(state: int, characters: Array) -> int:
    for character in characters:
        state = _mix(state, character)
    return state


@inlined
def _add(bag: Bag, size: int, term: int, count: int) -> int:
    mask = bag.mask[0]
    place = term & mask
    while bag.positions[place]:
        feature = bag.features[bag.positions[place] - 1]
        if feature.term == term:
            feature.count += max(count, 0)
            return size
        place = (place + 1) & mask
    if size == len(bag.features):
        return size
    bag.positions[place] = size + 1
    bag.features[size].term = term
    bag.features[size].count = count
    return size + 1
