"""A term's weights in the category vectors.

A term's row is a list of categories and weights, sorted and without zeros. A common term has a
weight in most vectors, so its row starts with `dense` bare weights, one a category, which are
multiplied with vector instructions and changed without a search.
"""

from knnstream.engine.compiling import Array, Record, inlined, kernel, view
from knnstream.engine.index.layout import Index
from knnstream.engine.index.pool import cells_of, insert, prefetch_row, remove_at, resize
from knnstream.engine.index.terms import ABSENT

DENSE_STEP = 8  # Floats in a vector register.
_LEAST_DENSE = 16
_FLOATS_PER_CELL = 2
_PREFETCHED_CELLS = 200


@kernel
def multiply(index: Index, features: Array, products: Array) -> None:
    """Fill `products` with the features' dot product with each category's vector."""
    products[: index.totals[0].category_slots + DENSE_STEP] = 0
    for feature in features:
        if feature.slot != ABSENT:
            prefetch_row(index.pool, index.terms[feature.slot].weights, _PREFETCHED_CELLS)
    for feature in features:
        if feature.slot != ABSENT:
            term, weight = index.terms[feature.slot], feature.weight
            dense = _dense_part(index, term)
            for category in range(len(dense)):
                products[category] += weight * dense[category]
            for cell in _sparse_part(index, term):
                products[cell.key] += weight * cell.value


@inlined
def add(index: Index, term: Record, category: int, amount: float) -> bool:
    """Return whether the row has become crowded."""
    if category < term.dense:
        _dense_part(index, term)[category] += amount
        return False
    cells = _sparse_part(index, term)
    position, span = 0, len(cells)
    while span > 1:
        half = span >> 1
        position += half * (cells[position + half - 1].key < category)
        span -= half
    if span:
        position += cells[position].key < category
    if position == len(cells) or cells[position].key != category:
        insert(index.pool, term.weights, _dense_cells(term) + position, category, amount)
        return len(cells) >= max(_LEAST_DENSE, (index.totals[0].category_slots - term.dense) // 12)
    cells[position].value += amount
    if cells[position].value == 0:
        remove_at(index.pool, term.weights, _dense_cells(term) + position)
    return False


@kernel
def densify(index: Index, term: Record, spare: Array) -> None:
    """Widen the dense part of a row to all the categories."""
    sparse = _sparse_part(index, term)
    for position in range(len(sparse)):
        spare[position] = sparse[position]
    resize(index.pool, term.weights, _dense_cells(term))
    term.dense = -(-index.totals[0].category_slots // DENSE_STEP) * DENSE_STEP
    resize(index.pool, term.weights, _dense_cells(term))
    for cell in spare[: len(sparse)]:
        _dense_part(index, term)[cell.key] = cell.value


@inlined
def _dense_cells(term: Record) -> int:
    return int(term.dense // _FLOATS_PER_CELL)


@view
def _dense_part(index: Index, term: Record) -> Array:
    start = _FLOATS_PER_CELL * term.weights.start
    return index.floats[start : start + term.dense]


@view
def _sparse_part(index: Index, term: Record) -> Array:
    return cells_of(index.pool, term.weights)[_dense_cells(term) :]
