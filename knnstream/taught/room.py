"""How much room the next example may need. Kernels check this once and then trust their bounds."""

from knnstream.compiling import entry_point, inlined
from knnstream.index.layout import Index
from knnstream.index.terms import MAX_LOAD
from knnstream.taught.vectors import MAX_COEFFICIENTS
from knnstream.text.features import MAX_FEATURES

REVISITS, EXTRA_REVISITS = 3, 4
MAX_STEPS = 2 + REVISITS + EXTRA_REVISITS  # With the new example and its nearest rival.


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
    longest_row = 2 * totals.category_slots + index.parameters[0].exact * totals.examples + 256
    existing = min(MAX_STEPS * MAX_FEATURES * longest_row, used)
    made_dense = 5 * MAX_STEPS * longest_row
    return int(used + 2 * existing + made_dense + 5 * MAX_STEPS * MAX_FEATURES * MAX_COEFFICIENTS)


@inlined
def has_slots(index: Index, slot: int) -> bool:
    """Whether an example fits in `slot`, and may found a cluster: each can have its own."""
    return bool(slot < len(index.examples) and index.totals[0].examples < len(index.clusters))


@inlined
def has_room(index: Index) -> bool:
    return not lacks_terms(index) and cells_needed(index) <= len(index.pool.cells)
