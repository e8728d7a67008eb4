"""The kernels that read the model: score a batch of texts, count who holds a word."""

from dataclasses import dataclass

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.bundle import Bundle
from knnstream.engine.calibration import confidence
from knnstream.engine.compiling import Array, entry_point, kernel, unlocked_entry_point
from knnstream.engine.features import Bag, Texts, extract, text_at
from knnstream.engine.index import terms
from knnstream.engine.index.layout import NO_CLUSTER, NO_SLOT, Index
from knnstream.engine.kernels.evidence import (
    ANY_CATEGORY,
    Evidence,
    Scratch,
    State,
    examine,
    examine_left_out,
    familiarity,
    read_signals,
)
from knnstream.engine.scores.categories import NO_CATEGORY, has_label
from knnstream.engine.scores.embedding import share_in_use

MULTI_LABEL, CLOSED = 1, 2  # The bits of a `mode`, for the settings of those names.
RANKED = 16  # The categories that a verdict holds, and so the most labels of a result.
VERDICT = np.dtype(
    [
        ("ranked", "i4"),
        ("novel", "i4"),
        ("doubtful", "i4"),  # Novel, unless `min_confidence` is low enough for an answer.
        ("cluster", "i4"),
        ("lead", "f8"),
        ("neighbors", "i4"),
        ("copy", "i4"),  # The slot of the example with the very same words.
        ("top", "f8"),
        ("pinned", "i4"),  # Whether the label of that example, or of a variant, decides.
    ]
)


@dataclass
class Verdicts(Bundle):
    """A row for each text. The last three hold its `ranked` best categories."""

    summaries: Array
    categories: Array
    scores: Array
    confidences: Array


@unlocked_entry_point
def judge(
    state: State, scratch: Scratch, texts: Texts, mode: int, thorough: bool, out: Verdicts
) -> None:
    quick_for = NO_CATEGORY if thorough else ANY_CATEGORY
    for row in range(len(texts.bounds) - 1):
        found = examine(state, scratch, text_at(texts, row), quick_for)
        write_verdict(state, scratch, found, mode, out, row)


@entry_point
def judge_left_out(state: State, scratch: Scratch, slot: int, out: Verdicts) -> None:
    """Judge a stored example by the others. Its scores and neighbours stay in `scratch`."""
    write_verdict(state, scratch, examine_left_out(state, scratch, slot, False), 0, out, 0)


@kernel
def write_verdict(
    state: State, scratch: Scratch, found: Evidence, mode: int, out: Verdicts, row: int
) -> None:
    calibration, signals, sizes = state.calibration[0], scratch.signals, state.categories.sizes
    summary = out.summaries[row]
    summary.ranked, summary.neighbors, summary.copy = found.ranked, found.neighbors, found.copy
    familiar = np.inf if found.pinned or mode & CLOSED else familiarity(state, found)
    is_unlike = not found.ranked or familiar < calibration.novel_below
    summary.novel = found.words > 0 and is_unlike
    summary.doubtful = found.ranked > 0 and 0 < familiar < calibration.doubtful_below
    summary.top, summary.pinned = found.top, found.pinned
    summary.cluster = scratch.search.opened[0].key if found.opened else NO_CLUSTER
    best, confidences = scratch.best[: found.ranked], out.confidences[row]
    if not len(best):
        return
    totals, share = state.index.totals[0], share_in_use(state.index, state.embedding)
    against = read_signals(state, scratch, found, signals)
    sure = confidence.probability(calibration.weights, signals)
    if found.copy != NO_SLOT:
        sure = max(sure, tuning.SAME_TEXT_CONFIDENCE)
    else:
        tried = totals.examples + (share > 0) * totals.sampled // tuning.MESSAGES_AN_EXAMPLE
        sure = min(sure, confidence.most_confidence(found.top, tried))
        for near in scratch.search.neighbors[: found.neighbors * found.pinned]:
            agrees = has_label(state.index, state.index.examples[near.key], best[0].key)
            if near.value >= tuning.VARIANT_SIMILARITY and not agrees:  # A contested variant.
                sure = min(sure, tuning.VARIANT_SIMILARITY)
    if summary.doubtful:
        sure = min(sure, tuning.DOUBTFUL_CONFIDENCE * familiar / calibration.doubtful_below)
    if mode & CLOSED:  # The categories have all the chances, so the best has at least its share.
        against = max(against - confidence.odds_of_none(best[0].value), 1e-12)
        sure = max(sure, 1 / max(totals.categories, 2))
    confidence.distribute(best, sure, against, confidences)
    if mode & MULTI_LABEL and not summary.doubtful:
        confidence.multi_label_confidences(
            calibration, sizes, best, found.top, signals, confidences
        )
    size = sizes[best[0].key]
    trust = size / (size + tuning.ESTABLISHED)  # A lead that rests on few examples counts for less.
    trust += tuning.LEAD_GAIN * share
    for place in range(len(best)):
        confidences[place] = np.rint(confidences[place] * 1e4) / 1e4
        out.categories[row, place] = best[place].key
        out.scores[row, place] = 1 - trust * (1 - best[place].value / best[0].value)
    summary.lead = 1 - out.scores[row, 1] if len(best) > 1 else 1.0


@entry_point
def count_holders(index: Index, bag: Bag, words: Texts, out: Array) -> None:
    """How many texts hold each word."""
    for row in range(len(out)):
        if extract(bag, text_at(words, row), 1, 0)[0]:
            out[row] = index.terms[terms.slot_for(index.terms, bag.features[0].term)].frequency
