"""A term's weights in the category vectors.

A term's row is a list of keys (see keys.py) and weights, sorted and without zeros. A common term
has a weight in most learned vectors, so its row starts with `dense` bare weights, one a category,
which are multiplied with vector instructions and changed without a search.
"""

from knnstream.engine.compiling import Array, Record, inlined, kernel, view
from knnstream.engine.index.layout import Index
from knnstream.engine.index.pool import cells_of, insert, prefetch_row, remove_at, resize
from knnstream.engine.index.terms import ABSENT
from knnstream.engine.scores.keys import KEYS_PER_CATEGORY, category_of, is_sum, learned_key

DENSE_STEP = 8  # Floats in a vector register.
_LEAST_DENSE = 16
_FLOATS_PER_CELL = 2
_PREFETCHED_CELLS = 200


@kernel
def multiply(index: Index, features: Array, products: Array, dense_sums: Array) -> None:
    """Fill `products` with the features' dot product with the vector of each key."""
    categories = index.totals[0].category_slots
    products[: KEYS_PER_CATEGORY * categories] = 0
    dense_sums[: categories + DENSE_STEP] = 0
    for feature in features:
        if feature.slot != ABSENT:
            prefetch_row(index.pool, index.terms[feature.slot].weights, _PREFETCHED_CELLS)
    for feature in features:
        if feature.slot != ABSENT:
            term, weight = index.terms[feature.slot], feature.weight
            dense = _dense_part(index, term)
            for number in range(len(dense)):
                dense_sums[number] += weight * dense[number]
            for cell in _sparse_part(index, term):
                products[cell.key] += weight * cell.value
    for number in range(categories):
        products[learned_key(number)] += dense_sums[number]


@inlined
def add(index: Index, term: Record, key: int, amount: float) -> None:
    if not is_sum(key) and category_of(key) < term.dense:
        _dense_part(index, term)[category_of(key)] += amount
        return
    cells = _sparse_part(index, term)
    position, span = 0, len(cells)
    while span > 1:
        half = span >> 1
        position += half * (cells[position + half - 1].key < key)
        span -= half
    if span:
        position += cells[position].key < key
    if position == len(cells) or cells[position].key != key:
        insert(index.pool, term.weights, _dense_cells(term) + position, key, amount)
    else:
        cells[position].value += amount
        if cells[position].value == 0:
            remove_at(index.pool, term.weights, _dense_cells(term) + position)


@kernel
def densify_one(index: Index, features: Array, spare: Array) -> None:
    """Widen the dense part of one crowded row. Taking one at a time bounds the room needed."""
    categories = index.totals[0].category_slots
    for feature in features:
        term = index.terms[feature.slot]
        crowded = max(_LEAST_DENSE, (categories - term.dense) // 4)
        sparse = _sparse_part(index, term)
        if min(len(sparse), categories - term.dense) >= crowded:
            learned = 0
            for cell in sparse:
                learned += not is_sum(cell.key)
            if learned >= crowded:
                _densify(index, term, spare, len(sparse) - learned)
                return


@inlined
def release(index: Index, term: Record) -> None:
    """Free the row of a term that no example holds. Only dense zeros can be left in it."""
    resize(index.pool, term.weights, 0)


@inlined
def _densify(index: Index, term: Record, spare: Array, sums: int) -> None:
    sparse = _sparse_part(index, term)
    moved = spare[: len(sparse)]
    for position in range(len(sparse)):
        moved[position] = sparse[position]
    resize(index.pool, term.weights, _dense_cells(term))
    term.dense = -(-index.totals[0].category_slots // DENSE_STEP) * DENSE_STEP
    resize(index.pool, term.weights, _dense_cells(term) + sums)
    dense, sparse = _dense_part(index, term), _sparse_part(index, term)
    position = 0
    for cell in moved:
        if is_sum(cell.key):
            sparse[position] = cell
            position += 1
        else:
            dense[category_of(cell.key)] = cell.value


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
