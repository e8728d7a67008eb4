"""What each character is to a reader of words: a letter, a symbol, a gap, or not seen at all."""

import functools
import re
import string
import unicodedata

import numpy as np
from numpy.typing import NDArray

from knnstream.unicode_ranges import EMOJI_RANGES

# The feature kernel relies on this order: LETTER to HAN make words, SYMBOL and on make runs.
GAP, LETTER, HAN, SYMBOL, BREAK, JOINER = range(6)

# Ends a word without ending a run of Han characters, as a space or a comma does.
WORD_BREAK = "\x1f"
# Makes one word of the symbols on either side, as in the emoji 👩‍💻.
SYMBOL_JOINER = "\u200d"
# The feature kernel reads a title, TITLE_END and a text. PART_END may then bring in its stems,
# again its codes, and again its asides.
TITLE_END, PART_END = "\x1e", "\x1d"
HAN_RANGES = "\u3400-\u9fff\U00020000-\U000323af"
# Punctuation that belongs to a word, as in c++, is written full width and counts as a letter.
# Normalising has removed all other full-width forms by then.
AS_LETTERS = {ord(mark): ord(mark) + 0xFEE0 for mark in string.punctuation}

# Kana and Hangul. A character is a syllable, so like Han they give 1- and 2-grams.
_SYLLABLES = HAN_RANGES + "\u3041-\u30ff\uac00-\ud7a3"
_LAST_HAN = 0x323AF
_DECORATION_RANGES = "\u2500-\u259f\ufffc-\ufffd"  # Box drawing, and marks of lost characters.


@functools.cache
def character_kinds() -> NDArray[np.uint8]:
    """The kind of each code point, up to the last Han character."""
    characters = np.arange(_LAST_HAN + 1, dtype=np.uint32).view("U1")
    kinds = np.where(np.strings.isalnum(characters), LETTER, GAP).astype(np.uint8)
    for point in np.flatnonzero(kinds[:0x20000] == GAP).tolist():
        category = unicodedata.category(chr(point))
        if category in ("Mn", "Mc"):  # Vowel signs and accents.
            kinds[point] = LETTER
        elif category in ("So", "Sc") or (category == "Sm" and point > 0x7F):
            kinds[point] = SYMBOL
    for kind, ranges in ((HAN, _SYLLABLES), (SYMBOL, EMOJI_RANGES), (GAP, _DECORATION_RANGES)):
        for first, last in re.findall("(.)-(.)", ranges):
            span = kinds[ord(first) : ord(last) + 1]
            span[(span == LETTER) | (kind != HAN)] = kind
    kinds[list(AS_LETTERS.values())] = LETTER
    kinds[ord(WORD_BREAK)], kinds[ord(SYMBOL_JOINER)] = BREAK, JOINER
    return kinds


def split_words(segmented: str) -> list[str]:
    """The words of a segmented text, exactly as the feature kernel finds them."""
    return segmented.translate(_spacing()).replace(f" {SYMBOL_JOINER} ", SYMBOL_JOINER).split()


@functools.cache
def _spacing() -> list[int | str]:
    """A table for `str.translate` that leaves spaces between words, and nothing else."""
    kinds = character_kinds()
    table: list[int | str] = [" "] * len(kinds)
    for point in np.flatnonzero((kinds != GAP) & (kinds != BREAK)).tolist():
        table[point] = point
    for point in np.flatnonzero(kinds == SYMBOL).tolist():
        table[point] = f" {chr(point)} "
    for mark, letter in AS_LETTERS.items():
        table[letter] = mark
    return table
