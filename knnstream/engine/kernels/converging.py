"""The one rule by which the model comes to say what its examples say, whatever their history.

The category vectors are a convex fit, so there is one right answer for a set of examples. To
*visit* an example is to refit it, and the size of that step shows how far the fit is from done.
Each change makes a few visits due, and each visit makes more due in proportion to its step. So the
work ends only when the steps are small. Then come the audits that are due.

Work is counted in visits, never in seconds, so that replicas agree. An event may do only as much
as its allowance, and what is left waits for `Refit` events.
"""

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, entry_point, inlined, kernel
from knnstream.engine.features import MAX_FEATURES
from knnstream.engine.index import exact, examples, terms
from knnstream.engine.index.layout import NO_SLOT, Index, next_slot
from knnstream.engine.index.pool import prefetch_record
from knnstream.engine.kernels import auditing
from knnstream.engine.kernels.evidence import Scratch, State, examine_left_out
from knnstream.engine.scores import vectors
from knnstream.text.prior import PRIOR_TEXTS


@entry_point
def note_change(state: State, visits: float, changed: float, is_mixed: bool, events: int) -> None:
    """Make work due for a change to the share `changed` of the model, and allow for `events`.

    `is_mixed` says that the change is a label among those of other categories.
    """
    totals = state.index.totals[0]
    _owe(state.index, visits)
    if visits:
        totals.skew = min(max(totals.skew + (-changed if is_mixed else changed), 0.0), 1.0)
        totals.last_visit = totals.visits + tuning.MOST_PASSES * totals.examples
    auditing.note_change(state, changed)
    most = tuning.SLICE * (totals.examples + 1) // (totals.features + 1)
    totals.allowance = min(totals.allowance + events * tuning.ALLOWANCE, most)


@entry_point
def work(state: State, scratch: Scratch) -> bool:
    """Do as much of the work that is due as is allowed. Return False if the arrays lack room."""
    index, totals = state.index, state.index.totals[0]
    while totals.visits_due >= 1 and totals.allowance > 0:
        if not has_room(index):
            return False
        totals.cursor, slot = next_slot(index, totals.cursor)
        prefetch_record(index.examples, next_slot(index, totals.cursor)[1])
        if index.examples[slot].labels:
            _owe(index, visit(state, scratch, slot) - 1)
            totals.allowance -= 1
            totals.visits += 1
        if totals.visits > totals.last_visit:
            totals.visits_due = 0
    while state.calibration[0].draws_due >= 1 and totals.allowance > 0:
        slot = auditing.draw(state)
        if slot != NO_SLOT:
            found = examine_left_out(state, scratch, slot, True)
            auditing.record(state, scratch, index.examples[slot], found, False)
            totals.allowance -= 1
    auditing.fit_if_due(state, scratch)
    return True


@kernel
def visit(state: State, scratch: Scratch, slot: int) -> float:
    """Weigh an example by today's frequencies and refit it. Return the step, in tolerances."""
    index, example = state.index, state.index.examples[slot]
    features = scratch.bag.features[: example.features.size]
    weigh_again(index, example, features)
    step, tolerance = 0.0, _tolerance(index.totals[0])
    if index.parameters[0].vector_weight:
        vectors.multiply(index, features, scratch.fitting.products)
        least = tolerance / 2
        step = vectors.step(index, state.categories, scratch.fitting, example, features, least)
    else:
        examples.store(index, example, features)
    if index.parameters[0].exact:
        exact.reweigh(index, slot)
    return float(step / tolerance)


@inlined
def _tolerance(totals: Record) -> float:
    """In a large model the errors that a mixed stream leaves cancel out. A skew's add up."""
    size = max(totals.examples - tuning.LARGE_MODEL, 0) / tuning.SMALL_MODEL
    return float(tuning.TOLERANCE * (1 + size / max(size * totals.skew, 1.0)))


@inlined
def weigh_again(index: Index, example: Record, features: Array) -> None:
    examples.load(index, example, features)
    terms.weigh(index.terms, features, index.totals[0].examples + PRIOR_TEXTS)


@inlined
def _owe(index: Index, visits: float) -> None:
    totals = index.totals[0]
    totals.visits_due = min(totals.visits_due + visits, totals.examples, tuning.LARGE_MODEL)


@entry_point
def lacks_terms(index: Index) -> bool:
    return bool(index.totals[0].terms + MAX_FEATURES > terms.MAX_LOAD * len(index.terms))


@entry_point
def cells_needed(index: Index) -> int:
    """A pool size that learning an example and visiting its nearest rival cannot exceed.

    A step touches one row a feature, and a row that changes takes new blocks of at most five
    times its final size. The bound is far off, but pages that are never written cost nothing.
    """
    steps = 3  # The third is the example's cluster.
    totals, used = index.totals[0], index.pool.ledger[0].used
    postings = index.parameters[0].exact * totals.examples + tuning.MAX_POSTINGS
    longest_row = totals.category_slots + postings
    existing = min(steps * MAX_FEATURES * longest_row, used)
    made_dense = 5 * steps * longest_row
    new_cells = 5 * steps * MAX_FEATURES * vectors.MAX_COEFFICIENTS
    return int(used + 2 * existing + made_dense + new_cells)


@inlined
def has_room(index: Index) -> bool:
    return not lacks_terms(index) and cells_needed(index) <= len(index.pool.cells)
