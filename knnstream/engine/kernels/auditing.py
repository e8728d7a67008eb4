"""Audits: held-out predictions on fairly drawn examples, to which the calibration is fitted.

An example that arrives in a mixed stream is unseen, so it is audited for free. Where that gives
too few audits (a small model, a sorted file, much forgetting), stored examples are scored as if
left out. Either way the calibration follows what is stored, whatever order it came in.
"""

from knnstream.engine.calibration import confidence, curves
from knnstream.engine.calibration.confidence import RUNNER_UP_SIGNALS, SIGNALS
from knnstream.engine.calibration.curves import KEPT, RUNNERS_UP
from knnstream.engine.compiling import Record, inlined, kernel
from knnstream.engine.kernels.evidence import Evidence, examine_left_out
from knnstream.engine.kernels.state import Scratch, State
from knnstream.engine.scores.categories import first_category, has_label

# While as many examples change as there are, each is audited this often, up to so many audits.
_AUDITS_EACH, _MOST_AUDITS = 4, 2 * KEPT
# The calibration is fitted after one audit for so many examples, but at least this often.
_EXAMPLES_A_FIT, _MOST_BETWEEN_FITS = 8, KEPT // 2
_MOST_DRAWS = 16
_GOLDEN = 0x9E3779B9  # Steps of this share of 2**32 spread evenly over any number of slots.
_MOSTLY_FAIR = 0.9


@kernel
def run_due_audits(
    state: State, scratch: Scratch, changed: float, fairly: bool, audited: bool
) -> None:
    """Do the audits that are due once the share `changed` of the model has changed.

    `fairly` says that a fair example came or went, and `audited` that it was audited itself.
    """
    for _ in range(due_draws(state, changed, audited)):
        slot = draw(state)
        if is_auditable(state, slot):
            found = examine_left_out(state, scratch, slot, True)
            if found.ranked:
                example = state.index.examples[slot]
                record(state, scratch, example, found, is_for_confidence(state, fairly))
    fit_if_due(state, scratch)


@inlined
def due_draws(state: State, changed: float, audited: bool) -> int:
    totals, calibration = state.index.totals[0], state.calibration[0]
    audits_due = max(
        changed * min(_AUDITS_EACH * calibration.fair_examples, _MOST_AUDITS) - audited, 0.0
    )
    calibration.draws_due += min(
        audits_due * totals.example_slots / max(calibration.fair_examples, 1), _MOST_DRAWS
    )
    draws = int(calibration.draws_due)
    calibration.draws_due -= draws
    return draws


@inlined
def draw(state: State) -> int:
    calibration = state.calibration[0]
    calibration.draw = (calibration.draw + _GOLDEN) & 0xFFFFFFFF
    return int((calibration.draw * state.index.totals[0].example_slots) >> 32)


@inlined
def is_auditable(state: State, slot: int) -> bool:
    example = state.index.examples[slot]
    if not (example.fair and example.words):
        return False
    category = state.categories[first_category(state.index, example)]
    return bool(category.size > 1 and not category.moved)  # Else no answer could be right.


@inlined
def is_for_confidence(state: State, fairly: bool) -> bool:
    """Whether an audit that is made now says how sure the model may be.

    Mistakes were labelled where the fair examples did not suffice. Leaving one of those out
    opens a hole that no real text meets, which would make confidence too low.
    """
    fair_examples = state.calibration[0].fair_examples
    return fairly or bool(fair_examples >= _MOSTLY_FAIR * state.index.totals[0].examples)


@kernel
def fit_if_due(state: State, scratch: Scratch) -> None:
    calibration = state.calibration[0]
    due = min(calibration.fair_examples // _EXAMPLES_A_FIT, _MOST_BETWEEN_FITS)
    if calibration.audits - calibration.fitted_at >= due:
        calibration.fitted_at = calibration.audits
        vector_weight = state.index.parameters[0].vector_weight
        fair_share = calibration.fair_examples / max(state.index.totals[0].examples, 1)
        curves.fit(
            calibration,
            state.categories,
            state.signs,
            scratch.system,
            vector_weight,
            min(calibration.fair_examples, KEPT),
            fair_share,
        )


@kernel
def record(
    state: State, scratch: Scratch, example: Record, found: Evidence, for_confidence: bool
) -> None:
    """Keep the outcome of an audit, whose evidence is in the scratch space."""
    index, calibration = state.index, state.calibration[0]
    best, signs = scratch.best[: found.ranked], state.signs[calibration.audits % KEPT]
    calibration.audits += 1
    signs.top, signs.nearness, signs.typicality = found.top, found.nearness, found.typicality
    signs.right = has_label(index, example, best[0].key)
    if not for_confidence:
        return
    row = calibration.case_count % KEPT
    calibration.case_count += 1
    scores = scratch.scores[: index.totals[0].category_slots]
    confidence.read_signals(state.categories, scores, best, found.nearness, calibration.cases[row])
    calibration.cases[row, SIGNALS] = signs.right
    for place in range(1, RUNNERS_UP + 1):
        case = calibration.runner_up_cases[row * RUNNERS_UP + place - 1]
        case[:] = 0  # Such a row weighs nothing.
        if place < len(best):
            confidence.read_runner_up_signals(state.categories, best, place, found.top, case)
            case[RUNNER_UP_SIGNALS] = has_label(index, example, best[place].key)
