"""The reference engine: a plain inverted index from words to examples, with no short cuts."""

from knnstream.engine.compiling import Array, kernel
from knnstream.engine.index.examples import unit_scale, words_of
from knnstream.engine.index.layout import Index, Search
from knnstream.engine.index.pool import cells_of, discard, insert, position_of
from knnstream.engine.index.ranking import accumulate, take_best
from knnstream.engine.index.terms import ABSENT, slot_for


@kernel
def search(index: Index, scratch: Search, words: Array) -> int:
    """Fill `scratch.neighbors` and return their number."""
    scale = unit_scale(words)
    touched = 0
    for word in words:
        if word.slot != ABSENT:
            postings = cells_of(index.pool, index.terms[word.slot].postings)
            touched = accumulate(scratch, touched, postings, word.weight * scale)
    return take_best(scratch, touched, scratch.neighbors)


@kernel
def add(index: Index, slot: int) -> None:
    example = index.examples[slot]
    for word in words_of(index, example):
        postings = index.terms[slot_for(index.terms, word.term)].postings
        insert(index.pool, postings, postings.size, slot, word.weight * example.word_scale)


@kernel
def reweigh(index: Index, slot: int) -> None:
    example = index.examples[slot]
    for word in words_of(index, example):
        postings = cells_of(index.pool, index.terms[slot_for(index.terms, word.term)].postings)
        postings[position_of(postings, slot)].value = word.weight * example.word_scale


@kernel
def remove(index: Index, slot: int) -> None:
    for word in words_of(index, index.examples[slot]):
        discard(index.pool, index.terms[slot_for(index.terms, word.term)].postings, slot)
