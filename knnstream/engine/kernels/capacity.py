"""How much room the next example may need. Kernels check this once and then trust their bounds."""

from knnstream.engine.compiling import entry_point, inlined
from knnstream.engine.features import MAX_FEATURES
from knnstream.engine.index.clusters import MAX_POSTINGS
from knnstream.engine.index.layout import Index
from knnstream.engine.index.terms import MAX_LOAD
from knnstream.engine.scores.keys import KEYS_PER_CATEGORY
from knnstream.engine.scores.vectors import MAX_COEFFICIENTS

REVISITS, EXTRA_REVISITS = 3, 4
MOST_RIVALS = 5
MAX_STEPS = 1 + MOST_RIVALS + REVISITS + EXTRA_REVISITS  # The first is the new example.


@entry_point
def lacks_terms(index: Index) -> bool:
    return bool(index.totals[0].terms + MAX_FEATURES > MAX_LOAD * len(index.terms))


@entry_point
def cells_needed(index: Index) -> int:
    """A pool size that learning or forgetting one example cannot exceed.

    A step touches one row a feature, and a row that changes takes new blocks of at most five
    times its final size. The bound is far off, but pages that are never written cost nothing.
    """
    totals, used = index.totals[0], index.pool.ledger[0].used
    postings = index.parameters[0].exact * totals.examples + MAX_POSTINGS
    longest_row = KEYS_PER_CATEGORY * totals.category_slots + postings
    existing = min(MAX_STEPS * MAX_FEATURES * longest_row, used)
    made_dense = 5 * MAX_STEPS * longest_row
    return int(used + 2 * existing + made_dense + 5 * MAX_STEPS * MAX_FEATURES * MAX_COEFFICIENTS)


@inlined
def has_slots(index: Index) -> bool:
    """Whether one more example fits, and may start a cluster: each can have its own."""
    return bool(index.totals[0].examples < min(len(index.examples), len(index.clusters)))


@inlined
def has_room(index: Index) -> bool:
    return not lacks_terms(index) and cells_needed(index) <= len(index.pool.cells)
