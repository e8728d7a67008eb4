"""Audits: held-out predictions on fairly drawn examples, to which the calibration is fitted.

An example that arrives in a mixed stream is unseen, so it is audited for free. Where that gives
too few audits (a small model, a sorted file, much forgetting), stored examples are scored as if
left out. Either way the calibration follows what is stored, whatever order it came in.
"""

import math

from knnstream.engine import tuning
from knnstream.engine.calibration import confidence, fairness, novelty
from knnstream.engine.calibration.layout import RUNNER_UP_SIGNALS, SIGNALS
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.layout import NO_SLOT, next_slot
from knnstream.engine.kernels.evidence import Evidence, Scratch, State, familiarity, read_signals
from knnstream.engine.scores import embedding
from knnstream.engine.scores.categories import first_category, has_label, labels_of
from knnstream.engine.tuning import KEPT_AUDITS, RUNNERS_UP


@inlined
def note_change(state: State, changed: float) -> None:
    """Make audits due for a change to that share of the model."""
    calibration, slots = state.calibration[0], state.index.totals[0].example_slots
    renewal = slots * min(KEPT_AUDITS / max(calibration.fair_examples, 1), 1.0)  # Draws.
    due = calibration.draws_due + changed * tuning.AUDITS_EACH * renewal
    calibration.draws_due = min(max(due, 0.0), renewal)


@inlined
def draw(state: State) -> int:
    """Take one of the draws that are due. Return the slot to audit, or NO_SLOT."""
    calibration, categories = state.calibration[0], state.categories
    calibration.draws_due -= 1
    calibration.cursor, slot = next_slot(state.index, calibration.cursor)
    example = state.index.examples[slot]
    if not (example.fair and example.words):
        return NO_SLOT
    category = first_category(state.index, example)
    can_be_right = categories.sizes[category] > 1 and not categories.drift[category].moved
    return slot if can_be_right else NO_SLOT


@kernel
def record(state: State, scratch: Scratch, example: Record, found: Evidence, unseen: bool) -> None:
    """Keep the outcome of an audit, whose evidence is in the scratch space."""
    index, calibration, best = state.index, state.calibration[0], scratch.best[: found.ranked]
    if not len(best):
        return
    right, place = has_label(index, example, best[0].key), calibration.audits % KEPT_AUDITS
    calibration.familiarities[place] = familiarity(state, found) if right else math.nan
    calibration.audits += 1
    if len(state.embedding.table.entries):
        _adjust_trust(state, example, 0.0 if unseen else tuning.LEFT_OUT_BIAS)
    # Mistakes were labelled where the fair examples did not suffice. Leaving one of those out
    # opens a hole that no real text meets, which would make confidence too low.
    if not unseen and calibration.fair_examples < tuning.MOSTLY_FAIR * index.totals[0].examples:
        return
    row = calibration.case_count % KEPT_AUDITS
    calibration.case_count += 1
    read_signals(state, scratch, found, calibration.cases[row])
    calibration.cases[row, SIGNALS] = right
    for place in range(1, RUNNERS_UP + 1):
        case = calibration.runner_up_cases[row * RUNNERS_UP + place - 1]
        case[:] = 0  # Such a row weighs nothing.
        if place < len(best):
            confidence.read_runner_up_signals(state.categories.sizes, best, place, found.top, case)
            case[RUNNER_UP_SIGNALS] = has_label(index, example, best[place].key)


@inlined
def _adjust_trust(state: State, example: Record, bias: float) -> None:
    totals, by_words = state.index.totals[0], state.embedding.by_words
    for label in labels_of(state.index, example):
        by_words[label.key] -= bias * embedding.brevity(totals)
    share, most = embedding.share_of(totals), tuning.MOST_EMBEDDING_TRUST
    slope = trust_slope(state, example, by_words, state.embedding.scores, share)
    rate = tuning.EMBEDDING_TRUST_RATE / math.sqrt(1 + 8 * totals.examples / tuning.SMALL_MODEL)
    totals.trust = min(max(totals.trust + rate * slope, -most), most)


@inlined
def trust_slope(
    state: State, example: Record, by_words: Array, other: Array, share: float
) -> float:
    """How an audited example's part of a softmax grows with the share of the `other` scores.

    An encoder that does not know the language or the field then comes to count for little.
    """
    total = slope = own_total = own_slope = 0.0
    for number in range(state.index.totals[0].category_slots):
        gain = other[number] - by_words[number]
        # So sharp that only close calls move the trust, and not the size of the scores.
        odds = math.exp(2 * tuning.SHARPNESS * (by_words[number] + share * gain))
        odds *= state.categories.sizes[number] > 0
        is_own = has_label(state.index, example, number)
        total, slope = total + odds, slope + odds * gain
        own_total, own_slope = own_total + is_own * odds, own_slope + is_own * odds * gain
    return (own_slope - own_total * slope / total) / total


@kernel
def fit_if_due(state: State, scratch: Scratch) -> None:
    """Fit to as many of the latest audits as there are fair examples, every so often."""
    calibration = state.calibration[0]
    kept = min(calibration.fair_examples, KEPT_AUDITS)
    if calibration.audits - calibration.fitted_at >= min(
        calibration.fair_examples // 8, KEPT_AUDITS // 2
    ):
        calibration.fitted_at = calibration.audits
        # Cases are not renewed while labels are picked, so fewer of them count.
        cases = kept * calibration.fair_examples // max(state.index.totals[0].examples, 1)
        confidence.fit_curves(calibration, min(cases, calibration.case_count), scratch.system)
        novelty.fit_bar(state.index, calibration, min(kept, calibration.audits))
        fairness.fit_repeat_chance(calibration, state.categories.sizes)
