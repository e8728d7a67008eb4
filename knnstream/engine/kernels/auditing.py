"""Audits: held-out predictions on fairly drawn examples, to which the calibration is fitted.

An example that arrives in a mixed stream is unseen, so it is audited for free. Where that gives
too few audits (a small model, a sorted file, much forgetting), stored examples are scored as if
left out. Either way the calibration follows what is stored, whatever order it came in.
"""

from knnstream.engine import tuning
from knnstream.engine.calibration import confidence, curves
from knnstream.engine.calibration.confidence import RUNNER_UP_SIGNALS, SIGNALS
from knnstream.engine.calibration.curves import KEPT, RUNNERS_UP
from knnstream.engine.compiling import Record, inlined, kernel
from knnstream.engine.index.layout import next_slot
from knnstream.engine.kernels.evidence import Evidence, examine_left_out, read_signals
from knnstream.engine.kernels.state import Scratch, State
from knnstream.engine.scores.categories import first_category, has_label

# While as many examples change as there are, each is audited this often, up to so many audits.
_AUDITS_EACH, _MOST_AUDITS = 4, 2 * KEPT
# The calibration is fitted after one audit for so many examples, but at least this often.
_EXAMPLES_A_FIT, _MOST_BETWEEN_FITS = 8, KEPT // 2


@inlined
def note_change(state: State, changed: float) -> None:
    """Make audits due for a change to that share of the model."""
    totals, calibration = state.index.totals[0], state.calibration[0]
    fair = calibration.fair_examples
    all_draws = min(_AUDITS_EACH * fair, _MOST_AUDITS) * totals.example_slots / max(fair, 1)
    calibration.draws_due = min(
        max(calibration.draws_due + changed * all_draws, 0.0), all_draws / 2
    )


@kernel
def audit_next(state: State, scratch: Scratch) -> bool:
    """Draw a slot, and audit its example if it is fit for that. Return whether it was."""
    slot = draw(state)
    if not is_auditable(state, slot):
        return False
    found = examine_left_out(state, scratch, slot, True)
    if found.ranked:
        record(state, scratch, state.index.examples[slot], found, is_for_confidence(state))
    return True


@inlined
def draw(state: State) -> int:
    calibration = state.calibration[0]
    calibration.draws_due -= 1
    calibration.draw, slot = next_slot(state.index, calibration.draw)
    return slot


@inlined
def is_auditable(state: State, slot: int) -> bool:
    example = state.index.examples[slot]
    if not (example.fair and example.words):
        return False
    category, categories = first_category(state.index, example), state.categories
    # Else no answer could be right.
    return bool(categories.sizes[category] > 1 and not categories.drift[category].moved)


@inlined
def is_for_confidence(state: State) -> bool:
    """Whether an audit that is made now says how sure the model may be.

    Mistakes were labelled where the fair examples did not suffice. Leaving one of those out
    opens a hole that no real text meets, which would make confidence too low.
    """
    fair_examples = state.calibration[0].fair_examples
    return bool(fair_examples >= tuning.MOSTLY_FAIR * state.index.totals[0].examples)


@kernel
def fit_if_due(state: State, scratch: Scratch) -> None:
    calibration = state.calibration[0]
    due = min(calibration.fair_examples // _EXAMPLES_A_FIT, _MOST_BETWEEN_FITS)
    if calibration.audits - calibration.fitted_at >= due:
        calibration.fitted_at = calibration.audits
        vector_weight = state.index.parameters[0].vector_weight
        curves.fit(
            calibration,
            state.categories.sizes,
            state.signs,
            scratch.system,
            vector_weight,
            min(calibration.fair_examples, KEPT),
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
    read_signals(state, scratch, found, calibration.cases[row])
    calibration.cases[row, SIGNALS] = signs.right
    for place in range(1, RUNNERS_UP + 1):
        case = calibration.runner_up_cases[row * RUNNERS_UP + place - 1]
        case[:] = 0  # Such a row weighs nothing.
        if place < len(best):
            confidence.read_runner_up_signals(state.categories.sizes, best, place, found.top, case)
            case[RUNNER_UP_SIGNALS] = has_label(index, example, best[place].key)
