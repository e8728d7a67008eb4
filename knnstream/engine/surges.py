"""Count terms in the latest messages and in those before, and say how surprising each count is.

A term is a word, two words in a row, or the label that a message gets. If the model is in doubt
about a message, each of its terms is also counted among the doubtful: that is where a new subject
in old words shows. A term is a hash, odd if it depends on the model's answer. It is counted in a
table of fixed size, which holds no text.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnstream.engine.compiling import Array, entry_point, inlined, kernel, prefetch
from knnstream.engine.features import Texts, pack
from knnstream.text.characters import GAP, LETTER, SYMBOL, character_kinds

BUCKETS = 1 << 20
# The columns of a message's terms: its label, the same if in doubt, and then its opening.
LABEL_COLUMNS, COLUMNS = 2, 128
NO_TERM = 0
_MASK = BUCKETS - 1
_SHORT_TEXT = 24  # Terms.

BUCKET = np.dtype([("usual", "f4"), ("recent", "u2"), ("last_row", "u2")])
TOTALS = np.dtype(
    [
        ("first", "i8"),  # The window holds the messages from this position
        ("end", "i8"),  # up to this one.
        ("texts", "f8"),  # How many messages the usual counts of even terms are taken from,
        ("answers", "f8"),  # and those of odd ones.
    ]
)


class SurgeTest(NamedTuple):
    """The parameters by which a count is compared with the usual one."""

    window: int  # Messages.
    memory: float  # The usual counts are halved when they are of this many messages.
    ratio: float  # A count surprises only from this multiple of the usual.
    alarming: float  # A term that is this surprising becomes usual slowly:
    settling: float  # each message that holds it adds one in this many to its usual rate.


class TermCounts(NamedTuple):
    """The table, and a ring with a row for each message: how its terms stood when it came."""

    table: Array
    totals: Array
    kinds: Array
    terms: Array
    recent: Array
    expected: Array
    surprise: Array  # -ln of the chance of such a count, if nothing had changed.
    held: Array  # The window's length.
    peak: Array  # The row's highest surprise.


def new_counts(rows: int) -> TermCounts:
    shape = (rows, COLUMNS)
    return TermCounts(
        np.zeros(BUCKETS, BUCKET),
        np.zeros(1, TOTALS),
        character_kinds(),
        np.zeros(shape, np.int32),
        np.zeros(shape, np.float32),
        np.zeros(shape, np.float32),
        np.zeros(shape, np.float32),
        np.zeros(rows, np.int32),
        np.zeros(rows, np.float32),
    )


def count(counts: TermCounts, test: SurgeTest, segmented: Sequence[str], labels: Array) -> None:
    """Add messages, with a row of `labels` each. The ring must hold them and the window."""
    _count(counts, test, pack(segmented), labels)


def terms_at(counts: TermCounts, position: int) -> frozenset[int]:
    row = counts.terms[position % len(counts.terms)]
    return frozenset(row[row.nonzero()].tolist())


def holders(counts: TermCounts, term: int, positions: range) -> list[int]:
    """Those of these messages that hold the term."""
    found = np.arange(positions.start, positions.stop)
    return list(found[: _keep_holders(counts.terms, term, found)].tolist())


def warm_up() -> None:
    labels = np.zeros((1, LABEL_COLUMNS), np.int32)
    count(new_counts(rows=2), SurgeTest(1, math.inf, 1.0, math.inf, 1.0), ["warm"], labels)
    holders(new_counts(rows=2), NO_TERM, range(0))


@entry_point
def _count(counts: TermCounts, test: SurgeTest, texts: Texts, labels: Array) -> None:
    totals = counts.totals[0]
    for index in range(len(labels)):
        # While little is usual yet, a short window leaves more messages to compare it with.
        while totals.end - totals.first >= min(test.window, 50 + totals.texts / 4):
            _retire_oldest(counts, test)
        row = totals.end % len(counts.terms)
        totals.end += 1
        counts.held[row] = totals.end - totals.first
        for column in range(LABEL_COLUMNS):
            counts.terms[row, column] = labels[index, column]
        text = texts.characters[texts.bounds[index] : texts.bounds[index + 1]]
        size = _hash_words(counts.kinds, text, counts.terms[row], labels[index, 1] != NO_TERM)
        _tally(counts, test, row, size)


@entry_point
def _keep_holders(terms: Array, term: int, positions: Array) -> int:
    size = 0
    for position in positions:
        row, column = terms[position % len(terms)], 0
        while (
            column < COLUMNS - 1 and row[column] != term and (row[column] or column < LABEL_COLUMNS)
        ):
            column += 1
        positions[size] = position
        size += row[column] == term
    return size


@kernel
def _hash_words(kinds: Array, text: Array, terms: Array, in_doubt: bool) -> int:
    """Write the words and pairs into `terms`, after the labels. Return the columns in use."""
    size, word, previous, is_number = LABEL_COLUMNS, 0, 0, True
    for position in range(len(text) + 1):
        character = text[position] if position < len(text) else 0
        kind = kinds[character] if character < len(kinds) else GAP
        if LETTER <= kind <= SYMBOL:
            word = _mix(word + 1, character)
            is_number = is_number and 0x30 <= character <= 0x39
        elif word:
            if size + 2 > COLUMNS // 2:
                break
            if not is_number:  # Alone, it is mostly a date or an amount.
                terms[size] = _even_term(word)
                size += 1
            if previous:
                terms[size] = _even_term(_mix(_mix(previous, 0x20), word))
                size += 1
            word, previous, is_number = 0, word, True
    if not in_doubt:
        return size
    for column in range(LABEL_COLUMNS, size):
        terms[size + column - LABEL_COLUMNS] = terms[column] + 1
    return 2 * size - LABEL_COLUMNS


@kernel
def _tally(counts: TermCounts, test: SurgeTest, row: int, size: int) -> None:
    """Count each of a row's terms once, and note how it stands."""
    terms, totals, held = counts.terms[row], counts.totals[0], counts.held[row]
    for column in range(size):
        prefetch(counts.table, terms[column] & _MASK)
    counts.surprise[row, :] = 0
    kept, peak = 0, 0.0
    # The more terms a text has, the likelier is one of them to surprise by chance.
    allowance = math.log(max(1.0, (size / 2 if terms[1] else size) / _SHORT_TEXT))
    for column in range(size):
        term = terms[column]
        bucket = counts.table[term & _MASK]
        is_new = term != NO_TERM and not (bucket.recent and bucket.last_row == row)
        if is_new:
            bucket.recent += 1
            bucket.last_row = row
            messages = totals.answers if term % 2 else totals.texts
            surprise = _surprise(bucket.recent, held, bucket.usual, messages, test) - allowance
            counts.recent[row, kept] = bucket.recent
            counts.expected[row, kept] = bucket.usual * held / max(messages, 1.0)
            counts.surprise[row, kept] = surprise
            peak = max(peak, surprise)
        if is_new or column < LABEL_COLUMNS:
            terms[kept] = term if is_new else NO_TERM
            kept += 1
    terms[kept:] = NO_TERM
    counts.peak[row] = peak


@kernel
def _retire_oldest(counts: TermCounts, test: SurgeTest) -> None:
    """Move a message from the window to the usual counts."""
    totals = counts.totals[0]
    row, held = totals.first % len(counts.terms), totals.end - totals.first
    for column in range(COLUMNS):
        term = counts.terms[row, column]
        if term == NO_TERM:
            if column < LABEL_COLUMNS:
                continue
            break
        bucket = counts.table[term & _MASK]
        messages = totals.answers if term % 2 else totals.texts
        surprise = _surprise(bucket.recent, held, bucket.usual, messages, test)
        is_alarming = max(surprise, counts.surprise[row, column]) >= test.alarming
        bucket.usual += messages / test.settling if is_alarming else 1.0
        bucket.recent -= 1
    totals.first += 1
    totals.texts += 1
    totals.answers += counts.terms[row, 0] != NO_TERM
    if totals.texts >= test.memory:
        for place in range(BUCKETS):
            counts.table[place].usual /= 2
        totals.texts /= 2
        totals.answers /= 2


@inlined
def _surprise(recent: int, held: int, before: float, messages: float, test: SurgeTest) -> float:
    """A binomial test of how a term's messages divide between the window and those before it."""
    if recent < 3 or messages < 1 or recent * messages < test.ratio * before * held:
        return 0.0
    total, share = recent + before, held / (held + messages)
    bound = recent * math.log(recent / (total * share))
    if before > 0:
        bound += before * math.log(before / (total * (1 - share)))
    # Chernoff's bound, and Stirling's term, which brings it close to the exact tail.
    return bound + 0.5 * math.log(1 + 2 * math.pi * recent * before / total)


@inlined
def _even_term(hashed: int) -> int:
    return max(hashed & 0x7FFFFFFE, 2)


@inlined
def _mix(state: int, value: int) -> int:
    state = ((state ^ value) * 0x5BD1E995) & 0xFFFFFFFF
    state = ((state ^ (state >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
    return max(state ^ (state >> 13), 1)
