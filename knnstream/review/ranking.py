"""What a label is worth, and the choice of several messages that teach different things.

A message's worth is the product of four things:

- doubt: how small the lead of its best category is;
- new words: its words that are common in the pool but rare in the examples. This alone orders the
  messages for an empty model, and it keeps gibberish, of which the model is most unsure, last;
- need: how few examples its best category has, counting the messages chosen for it;
- variety: how unlike it is to the nearest message chosen.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from knnstream.model.model import Model
from knnstream.review.pool import Entry, Pool
from knnstream.text.prior import PRIOR_TEXTS

_DOUBT = 4.0  # Worth falls by a factor of e with each quarter of a point of lead.
_NEW_WORDS, _NO_NEW_WORDS = 0.8, 0.05  # An exponent, and what a text without any counts as.
_NEED, _FEW = 0.3, 3  # An exponent, and a number of examples.
_MOST_ALIKE = 0.999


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

    def choose(self) -> Entry:
        """The worthiest entry that has not been chosen yet."""
        row = int(np.argmax(self.worth()))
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
