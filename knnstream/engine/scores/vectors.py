"""Category vectors: for each category a signed, weighted sum of examples, stored by term.

They are trained by dual coordinate descent on a one-vs-rest squared hinge loss. An example has a
positive coefficient for each of its labels, and a negative one, a *push*, for each rival category
that scores too high on it. It remembers them, and each product is rounded to a step at which
float32 adds without error, so forgetting it takes back exactly what it gave.

A term's row is a list of categories and weights, sorted and without zeros. A common term has a
weight in most vectors, so its row starts with `dense` bare weights, one a category, which are
multiplied with vector instructions and changed without a search.
"""

from dataclasses import dataclass

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array, Record, inlined, kernel, view
from knnstream.engine.index.examples import features_of, store, stored_weight
from knnstream.engine.index.layout import Index
from knnstream.engine.index.pool import (
    CELL,
    assign,
    cells_of,
    insert,
    position_of,
    prefetch_row,
    remove_at,
    resize,
)
from knnstream.engine.index.ranking import highest
from knnstream.engine.index.terms import ABSENT
from knnstream.engine.scores.categories import Categories, are_allies
from knnstream.limits import MAX_LABELS_PER_EXAMPLE

_CHANGE = np.dtype([("category", "i8"), ("old", "f8"), ("new", "f8")])

MAX_COEFFICIENTS = MAX_LABELS_PER_EXAMPLE + tuning.MAX_RIVALS
_STEPS_IN_ONE = 65536  # A float32 holds such steps exactly up to 256.
_DENSE_STEP = 8  # Floats in a vector register.
_LEAST_DENSE = 16
_FLOATS_PER_CELL = 2
_PREFETCHED_CELLS = 200


@dataclass
class Fitting(Bundle):
    """Scratch space."""

    products: Array  # The query's dot product with each category's vector.
    spare_row: Array
    coefficients: Array
    changes: Array


def new_fitting(categories: int) -> Fitting:
    return Fitting(
        products=np.zeros(categories + _DENSE_STEP, np.float32),
        spare_row=np.zeros(categories, CELL),
        coefficients=np.zeros(MAX_COEFFICIENTS, CELL),
        changes=np.zeros(2 * MAX_COEFFICIENTS, _CHANGE),
    )


@inlined
def slack_of(index: Index) -> float:
    """What a category may score on the examples of others without being pushed."""
    categories = index.totals[0].categories
    return float(tuning.SLACK * categories / (categories + tuning.SLACK_CATEGORIES))


@kernel
def step(
    index: Index,
    categories: Categories,
    scratch: Fitting,
    example: Record,
    features: Array,
    least: float,
) -> float:
    """Refit one example, using up its `products`. Return the squared length of the step.

    A step under `least` is not taken, and counts as zero.
    """
    old, new = cells_of(index.pool, example.coefficients), scratch.coefficients
    products, size = scratch.products[: index.totals[0].category_slots], np.int64(example.labels)
    for cell in old:
        products[cell.key] -= cell.value  # What the other examples make of it.
    for position in range(size):
        label = old[position].key
        shortfall = max(tuning.FULL_SCORE - products[label], 0.0)
        assign(new[position], label, shortfall / (1 + tuning.REGULARISER))
        products[label] = 0
    slack = slack_of(index)
    rivals = new[size : size + tuning.MAX_RIVALS]
    for rival in rivals[: highest(products, slack + tuning.LEAST_PUSH, rivals)]:
        examples = categories.sizes[rival.key]
        if examples and not are_allies(categories.drift, rival.key, old[0].key):
            stiffness = 1 + tuning.REGULARISER + tuning.SHRINKAGE / examples
            push = (rival.value - slack) / stiffness
            if push >= tuning.LEAST_PUSH:
                assign(new[size], rival.key, -push)
                size += 1
    return replace(index, categories, scratch, example, features, new[:size], least)


@inlined
def merge(
    index: Index,
    categories: Categories,
    scratch: Fitting,
    example: Record,
    features: Array,
    source: int,
    target: int,
) -> None:
    """Add the example's coefficient for one category to that for another."""
    old, new, size = cells_of(index.pool, example.coefficients), scratch.coefficients, 0
    labels = example.labels
    for position in range(len(old)):
        category = target if old[position].key == source else old[position].key
        place = position_of(new[:size], category)
        if place == size:
            assign(new[size], category, 0.0)
            size += 1
        elif position < labels:
            example.labels -= 1
        new[place].value += old[position].value
    replace(index, categories, scratch, example, features, new[:size], 0.0)


@kernel
def replace(
    index: Index,
    categories: Categories,
    scratch: Fitting,
    example: Record,
    features: Array,
    new: Array,
    least: float,
) -> float:
    """Take the example out at its stored weights, and put it in at those of `features`.

    Return the squared distance between its old coefficients and the new. If that is under
    `least`, leave it as it is and return zero.
    """
    changes, size, distance = scratch.changes, 0, 0.0
    old = cells_of(index.pool, example.coefficients)
    for cell in old:
        kept = position_of(new, cell.key)
        value = new[kept].value if kept < len(new) else 0.0
        size = _note(changes, size, cell.key, cell.value, value)
    for cell in new:
        if position_of(old, cell.key) == len(old):
            size = _note(changes, size, cell.key, 0.0, cell.value)
    for change in changes[:size]:
        distance += (change.new - change.old) ** 2
    if size and distance < least:
        return 0.0

    stored, crowded = features_of(index, example), ABSENT
    for position in range(len(features)):
        term = index.terms[features[position].slot]
        before, after = stored[position].weight, stored_weight(features[position])
        for change in changes[:size]:
            steps = np.rint(change.new * after) - np.rint(change.old * before)
            if steps and _add(index, term, change.category, steps / _STEPS_IN_ONE):
                crowded = features[position].slot
    if crowded != ABSENT:  # Taking one row at a time bounds the room that is needed.
        _densify(index, index.terms[crowded], scratch.spare_row)
    store(index, example, features)

    for cell in old:
        categories.holders[cell.key] -= 1
    resize(index.pool, example.coefficients, len(new))
    cells = cells_of(index.pool, example.coefficients)
    for position in range(len(new)):
        cells[position] = new[position]
        categories.holders[new[position].key] += 1
    return distance


@inlined
def _note(changes: Array, size: int, category: int, old: float, new: float) -> int:
    change = changes[size]
    change.category, change.old, change.new = category, old, new
    return size + (old != 0 or new != 0)


@kernel
def multiply(index: Index, features: Array, products: Array) -> None:
    """Fill `products` with the features' dot product with each category's vector."""
    products[: index.totals[0].category_slots + _DENSE_STEP] = 0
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
def _add(index: Index, term: Record, category: int, amount: float) -> bool:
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
def _densify(index: Index, term: Record, spare: Array) -> None:
    """Widen the dense part of a row to all the categories."""
    sparse = _sparse_part(index, term)
    for position in range(len(sparse)):
        spare[position] = sparse[position]
    resize(index.pool, term.weights, _dense_cells(term))
    term.dense = -(-index.totals[0].category_slots // _DENSE_STEP) * _DENSE_STEP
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
