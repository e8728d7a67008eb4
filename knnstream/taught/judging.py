"""The kernels that read the model: score a batch of texts, count who holds a word."""

from typing import NamedTuple

import numpy as np

from knnstream.compiling import Array, entry_point, kernel
from knnstream.index import clusters, exact, terms
from knnstream.index.layout import NO_CLUSTER, Index
from knnstream.taught import confidence, scoring, weights
from knnstream.taught.state import Scratch, State
from knnstream.text.features import Bag, Texts, extract, text_at
from knnstream.text.prior import PRIOR_TEXTS

RANKED = 16  # The categories that a verdict holds, and so the most labels of a result.
VERDICT = np.dtype(
    [
        ("ranked", "i4"),
        ("novel", "i4"),
        ("cluster", "i4"),
        ("lead", "f8"),
        ("neighbors", "i4"),
        ("familiarity", "f8"),
    ]
)


class Verdicts(NamedTuple):
    """A row for each text. The last three hold its `ranked` best categories."""

    summaries: Array
    categories: Array
    scores: Array
    confidences: Array


class Evidence(NamedTuple):
    """How much of each scratch array one text filled."""

    features: int
    words: int
    opened: int
    neighbors: int
    ranked: int
    familiarity: float


@entry_point
def judge(state: State, scratch: Scratch, texts: Texts, multi_label: bool, out: Verdicts) -> None:
    calibration = state.calibration[0]
    scores = scratch.scores[: state.index.totals[0].category_slots]
    for row in range(len(texts.bounds) - 1):
        found = examine(state, scratch, text_at(texts, row))
        summary = out.summaries[row]
        summary.ranked, summary.neighbors = found.ranked, found.neighbors
        summary.familiarity = found.familiarity
        summary.novel = found.words > 0 and found.familiarity < calibration.novel_below
        summary.cluster = NO_CLUSTER
        if found.opened:
            summary.cluster = scratch.search.opened[0].key
        best, confidences = scratch.best[: found.ranked], out.confidences[row]
        if not len(best):
            continue
        confidence.exclusive_confidences(calibration, state.categories, scores, best, confidences)
        if multi_label:
            confidence.independent_confidences(calibration, best, confidences)
        for place in range(len(best)):
            confidences[place] = np.rint(confidences[place] * 1e4) / 1e4
            out.categories[row, place] = best[place].key
            out.scores[row, place] = scoring.standing(state.categories, best, place)
        summary.lead = 1 - out.scores[row, 1] if len(best) > 1 else 1.0


@entry_point
def count_holders(index: Index, bag: Bag, words: Texts, out: Array) -> None:
    """How many texts hold each word."""
    for row in range(len(out)):
        if extract(bag, text_at(words, row), 1, 0)[0]:
            out[row] = index.terms[terms.slot_for(index.terms, bag.features[0].term)].frequency


@kernel
def examine(state: State, scratch: Scratch, text: Array) -> Evidence:
    """Leave a text's features, neighbours and scores in the scratch space."""
    index, parameters = state.index, state.index.parameters[0]
    size, word_count = extract(scratch.bag, text, parameters.title_weight, parameters.ngram_chars)
    features, words = scratch.bag.features[:size], scratch.bag.features[:word_count]
    terms.weigh(index.terms, features, index.totals[0].examples + PRIOR_TEXTS)
    products = scratch.fitting.products
    weights.multiply(index, features, products, scratch.fitting.dense_sums)
    if parameters.exact:
        opened, found = 0, exact.search(index, scratch.search, words)
    else:
        opened = clusters.rank_centres(index, scratch.search, words)
        found = clusters.rank_members(index, scratch.search, words, scratch.search.opened[:opened])
    neighbors = scratch.search.neighbors[:found]
    scores = scratch.scores[: index.totals[0].category_slots]
    scoring.score(index, state.categories, products, neighbors, scores)
    ranked = scoring.rank(state.categories, scores, scratch.best)
    familiarity = 0.0
    if ranked:
        best = scratch.best[0].key
        familiarity = scoring.familiarity(index, state.categories, products, neighbors, best)
    return Evidence(size, word_count, opened, found, ranked, familiarity)
