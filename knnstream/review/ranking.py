"""Which message to label next: mostly the worthiest, and in turn a random pick or a machine's.

A young model is first given the typical messages, which stand for many that no example does.
After those, a message's worth is the product of four things:

- doubt: how small the lead of its best category is;
- new words: its words that are common in the pool but rare in the examples. This keeps gibberish,
  of which the model is most unsure, last;
- need: how few examples its best category has, counting the messages chosen for it;
- variety: how unlike it is to the nearest message chosen.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from operator import attrgetter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from knnstream.errors import InputError
from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.results import CANDIDATES, Candidate
from knnstream.review.groups import COMPARED, FITTED, Space, representatives
from knnstream.review.pool import RANDOM_ONE_IN, Entry, Pool, assess, machine_labelled, sample_of
from knnstream.state.steps import Steps
from knnstream.text.prior import PRIOR_TEXTS

MAX_COMPARED = 100_000  # Of more messages than this, a fair sample is ranked.
_STEP = 1000
_RANDOM_TURN, _MACHINE_TURNS, _URGENT_TURNS = 5, (1, 4, 8), (0, 1, 2, 4, 6, 7, 8)  # Of every ten.
_MAX_PLACINGS = 2000  # Of each split.

_YOUNG = 500  # Examples.
_LEAST_GAIN = 1.5  # A typical message stands for so many of those compared, itself included.

_DOUBT = 4.0  # Worth falls by a factor of e with each quarter of a point of lead.
_NEW_WORDS, _NO_NEW_WORDS = 0.8, 0.05  # An exponent, and what a text without any counts as.
_NEED, _FEW = 0.3, 3  # An exponent, and a number of examples.
_MOST_ALIKE = 0.999


class ReviewItem(Struct, omit_defaults=True):
    """A message that is worth labelling. A `random` pick serves to measure accuracy."""

    id: str
    text: str
    random: bool
    candidates: list[Candidate]
    title: str = ""
    machine_labels: tuple[str, ...] = ()  # Of a stored example that a machine has labelled.
    token: str = ""  # Names this hand-out, if it is one of a server's queue.
    answers: dict[str, list[Candidate]] = {}  # The candidates of each further question.

    @classmethod
    def of(cls, model: Model, document: Document, random: bool, token: str = "") -> "ReviewItem":
        """The candidates are what the model would say without the machine's label."""
        others = model.questions.items()
        answers = {name: cls.of(own, document, random).candidates for name, own in others}
        candidates, example = model.tag([document])[0].candidates, machine_labelled(model, document)
        labels = example.labels if example else ()
        if example and (held := model.engine.held_out([example.id])[0]):
            first = [Candidate(label, round(held.confidence, 4)) for label in held.labels[:1]]
            rest = [each for each in candidates if each.label not in (*held.labels[:1], *labels)]
            candidates = (first + rest)[:CANDIDATES]
        for split in model.splits:
            if example and split.has(example):  # The question is which half, so those come first.
                known = {each.label: each.confidence for each in candidates}
                halves = sorted(split.labels, key=lambda each: -known.get(each, 0.0))
                offered = model.successors([*halves, *known])
                candidates = [Candidate(each, known.get(each, 0.0)) for each in offered]
                labels = tuple(each for each in labels if not model.is_split(each))
        return cls(
            document.id, document.text, random, candidates, document.title, labels, token, answers
        )


def reviewing(model: Model, documents: Iterable[Document], limit: int) -> Steps[list[ReviewItem]]:
    """The best `limit` of the documents and of splits' placings. The model must stay as it is."""
    if limit < 0:
        raise InputError("limit must not be negative")
    pool, sample = Pool(), sample_of(documents, max(MAX_COMPARED, limit))
    for start in range(0, len(sample), _STEP):
        yield start, len(sample)
        entries = [Entry.of(model, each, "upload") for each in sample[start : start + _STEP]]
        for entry in assess(model, entries):
            pool.admit(entry)
    for split in model.splits:
        placings = (e.document for e in split.placings(model.taxonomy))
        entries = [Entry.of(model, each, "example") for each in sample_of(placings, _MAX_PLACINGS)]
        for entry in assess(model, entries):
            pool.admit(entry)
    first = yield from typical(model, pool)
    chosen = choose(model, pool, list(pool), range(limit), first=first)
    return [ReviewItem.of(model, each.document, each.is_reserved) for each in chosen]


def typical(model: Model, pool: Pool, is_quick: bool = False) -> Steps[list[Entry]]:
    """The entries to begin with, in order. If it `is_quick`, it reads fewer and encodes none."""
    if len(model.examples) >= _YOUNG:
        return []
    # Gibberish shares pieces of words by chance, but not whole ones.
    usual = (e for e in by_purpose(pool)[2] if any(pool.holders[word] > 1 for word in e.words))
    if not (sample := heapq.nsmallest(COMPARED if is_quick else FITTED, usual, attrgetter("key"))):
        return []
    documents = [each.document for each in sample]
    space = Space(model, None if is_quick else model.encoding)
    space.fit((yield from space.terms(documents)))
    compared = documents[:COMPARED]
    examples = [each.document for each in model.examples.values()]
    vectors = yield from space.vectors(compared + examples)
    own, taught = np.split(vectors, [len(compared)])
    best = representatives(own, np.ones(len(own), np.float32), taught)
    return [sample[row] for row, _ in takewhile(lambda each: each[1] >= _LEAST_GAIN, best)]


def choose(
    model: Model,
    pool: Pool,
    entries: Iterable[Entry],
    turns: range,
    ahead: Sequence[Entry] = (),
    first: Sequence[Entry] = (),
) -> Iterator[Entry]:
    """One of these entries for each numbered turn, beginning with those among them in `first`.

    Those `ahead` are being labelled already.
    """
    reserve, machines, unlabelled = by_purpose(entries)
    reserve.sort(key=attrgetter("key"), reverse=True)
    machines.sort(key=attrgetter("lead"), reverse=True)
    rows = {entry: row for row, entry in enumerate(unlabelled, len(ahead))}
    first_rows = (rows[each] for each in first if each in rows)
    if left := len(unlabelled):
        ranking = Ranking(model, pool, [*ahead, *unlabelled])
        for row in range(len(ahead)):
            ranking.note_chosen(row)
    for turn in turns[: len(reserve) + len(machines) + left]:
        is_urgent = bool(machines) and machines[-1].is_urgent
        machine_turns = _URGENT_TURNS if is_urgent else _MACHINE_TURNS
        if reserve and (turn % RANDOM_ONE_IN == _RANDOM_TURN or not (left or machines)):
            yield reserve.pop()
        elif machines and (turn % RANDOM_ONE_IN in machine_turns or not left):
            yield machines.pop()
        else:
            left -= 1
            yield ranking.choose(next(first_rows, None))


def by_purpose(entries: Iterable[Entry]) -> tuple[list[Entry], list[Entry], list[Entry]]:
    """The random picks, the machines' labels to check, and the messages to rank by their worth."""
    reserve, machines, unlabelled = [], [], []
    for entry in entries:
        if entry.is_reserved:
            reserve.append(entry)
        elif entry.has_machine_label:
            machines.append(entry)
        else:
            unlabelled.append(entry)
    return reserve, machines, unlabelled


class Ranking:
    """The worth of some of a pool's entries, which falls as similar ones are chosen."""

    def __init__(self, model: Model, pool: Pool, entries: Sequence[Entry]) -> None:
        self._entries = entries
        numbers: dict[str, int] = {}
        # Each word of each text is one item of `_rows` and `_words`.
        self._words = np.array(
            [numbers.setdefault(word, len(numbers)) for each in entries for word in each.words], int
        )
        lengths = np.array([len(each.words) for each in entries], int)
        self._rows = np.repeat(np.arange(len(entries)), lengths)
        self._starts = np.concatenate([[0], np.cumsum(lengths)])
        self._by_word = np.argsort(self._words)
        self._word_starts = np.searchsorted(self._words[self._by_word], np.arange(len(numbers) + 1))

        in_pool = np.maximum([pool.holders[word] for word in numbers], 1)
        self._use = np.sqrt(in_pool - 1)
        self._taught = np.array(model.engine.holders(numbers))
        self._scale = 1 / np.sqrt(lengths)
        self._new_words = self._sum(self._rows, (self._use / (1 + self._taught))[self._words])

        # By the examples: in the pool, a flood of near copies would make its own words common.
        self._rarity = np.log((len(model.examples) + PRIOR_TEXTS + 2) / (self._taught + 1)) ** 2
        self._norms = np.sqrt(self._sum(self._rows, self._rarity[self._words]))
        self._variety = np.ones(len(entries))

        labels, self._best = np.unique([each.best for each in entries], return_inverse=True)
        sizes = np.array([len(model.taxonomy.members.get(label, ())) for label in labels.tolist()])
        self._doubt = np.exp(-_DOUBT * np.array([each.lead for each in entries]))
        self._doubt *= (sizes[self._best] + _FEW) ** -_NEED
        self._repeats = np.zeros(len(labels))

    def worth(self) -> NDArray[np.float64]:
        new_words = (self._new_words * self._scale + _NO_NEW_WORDS) ** _NEW_WORDS
        need = ((1 + self._repeats) ** -_NEED)[self._best]
        return np.asarray(self._doubt * new_words * need * self._variety)

    def choose(self, row: int | None = None) -> Entry:
        """The entry in this row, or else the worthiest that has not been chosen yet."""
        row = int(np.argmax(self.worth())) if row is None else row
        self.note_chosen(row)
        return self._entries[row]

    def note_chosen(self, row: int) -> None:
        words, starts = self._words[self._starts[row] : self._starts[row + 1]], self._word_starts
        shared = np.concatenate([self._by_word[starts[each] : starts[each + 1]] for each in words])
        rows, theirs = self._rows[shared], self._words[shared]
        taught = self._taught[theirs]
        self._new_words -= self._sum(rows, self._use[theirs] / (1 + taught) / (2 + taught))
        self._taught[words] += 1
        cosines = self._sum(rows, self._rarity[theirs]) / (self._norms * self._norms[row])
        self._variety = np.minimum(self._variety, 1 - np.minimum(cosines, _MOST_ALIKE))
        self._variety[row] = -1
        self._repeats[self._best[row]] += 1

    def _sum(self, rows: NDArray[np.int_], values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(rows, values, len(self._entries)).astype(np.float64, copy=False)
