"""Category vectors: for each category a signed, weighted sum of examples, stored by term.

They are trained by dual coordinate descent on a one-vs-rest squared hinge loss. An example
remembers its coefficients, and each product is rounded to a step at which float32 adds without
error, so forgetting it takes back exactly what it gave.

While a category is small, or all are, the plain sum of its examples is kept too.
"""

from dataclasses import dataclass

import numpy as np

from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.examples import features_of, stored_weight
from knnstream.engine.index.layout import Index
from knnstream.engine.index.pool import CELL, assign, cells_of, position_of, resize
from knnstream.engine.index.ranking import keep_best
from knnstream.engine.scores import weights
from knnstream.engine.scores.categories import SMALL_CATEGORY, are_allies
from knnstream.engine.scores.keys import (
    KEYS_PER_CATEGORY,
    category_of,
    is_sum,
    learned_key,
    sum_key,
)
from knnstream.limits import MAX_LABELS_PER_EXAMPLE

_CHANGE = np.dtype([("key", "i8"), ("old", "f8"), ("new", "f8")])

MAX_RIVALS = 8
MAX_COEFFICIENTS = KEYS_PER_CATEGORY * MAX_LABELS_PER_EXAMPLE + MAX_RIVALS
_STEPS_IN_ONE = 65536  # A float32 holds such steps exactly up to 256.
_DIAGONAL = 0.4  # The regulariser: 1 / 2C of a linear SVM.
# A label that overrules an earlier one, against the other examples, is an exception. Pinning
# decides its text, so it need not bend the vectors at its neighbours' cost.
_MOST_FOR_EXCEPTION = 0.4
_LEAST_PUSH = 0.03  # Lighter ones would cost memory and change nothing.


@dataclass
class Fitting(Bundle):
    """Scratch space."""

    products: Array  # The query's dot product with the vector of each key.
    dense_sums: Array
    spare_row: Array
    held: Array  # One example's coefficient for each key. Zero between steps.
    coefficients: Array
    changes: Array


def new_fitting(categories: int) -> Fitting:
    return Fitting(
        products=np.zeros(KEYS_PER_CATEGORY * categories, np.float32),
        dense_sums=np.zeros(categories + weights.DENSE_STEP, np.float32),
        spare_row=np.zeros(KEYS_PER_CATEGORY * categories, CELL),
        held=np.zeros(KEYS_PER_CATEGORY * categories, np.float32),
        coefficients=np.zeros(MAX_COEFFICIENTS, CELL),
        changes=np.zeros(2 * MAX_COEFFICIENTS, _CHANGE),
    )


@kernel
def step(
    index: Index, categories: Array, scratch: Fitting, example: Record, features: Array
) -> float:
    """Refit one example's coefficients, given its `products`. Return the largest change."""
    old, new = cells_of(index.pool, example.coefficients), scratch.coefficients
    labels = example.labels
    for cell in old:
        scratch.held[cell.key] = cell.value
    is_established = categories[category_of(old[0].key)].size >= SMALL_CATEGORY
    most = _MOST_FOR_EXCEPTION if example.overrules and is_established else np.inf
    own_product = -np.inf
    moved = 0.0
    for position in range(labels):
        key = old[position].key
        # Scores start at -1, so a label wants a product of 2 and any other category one of 0.
        wanted = min(_descend(scratch.held[key], 2 - scratch.products[key]), most)
        assign(new[position], key, wanted)
        moved = max(moved, wanted - scratch.held[key])
        own_product = max(own_product, scratch.products[key])

    rivals = new[labels : labels + MAX_RIVALS]
    size = 0
    for number in range(index.totals[0].category_slots):
        key = learned_key(number)
        product, push = scratch.products[key], -scratch.held[key]
        wanted = min(_descend(push, product), most)
        if wanted < _LEAST_PUSH or not categories[number].size:
            continue
        if are_allies(categories, number, category_of(old[0].key)):
            continue
        if categories[number].is_frail and product < own_product:
            wanted = min(wanted, push)  # Many light pushes would wipe a small category out.
        if wanted > 0 and position_of(old[:labels], key) == labels:
            size = keep_best(rivals, size, key, wanted)
            moved = max(moved, wanted - push)
    for rival in rivals[:size]:
        rival.value = -rival.value

    size += labels
    for label in old[:labels]:
        if categories[category_of(label.key)].centroid_weight:
            assign(new[size], sum_key(category_of(label.key)), 1.0)
            size += 1
    for cell in old:
        scratch.held[cell.key] = 0
    replace(index, categories, scratch, example, features, new[:size])
    weights.densify_one(index, features, scratch.spare_row)
    return moved


@kernel
def replace(
    index: Index, categories: Array, scratch: Fitting, example: Record, features: Array, new: Array
) -> None:
    """Take the example out at its stored weights, and put it in at those of `features`."""
    changes, size = scratch.changes, 0
    old = cells_of(index.pool, example.coefficients)
    for cell in old:
        kept = position_of(new, cell.key)
        value = new[kept].value if kept < len(new) else 0.0
        size = _note(changes, size, cell.key, cell.value, value)
        _count(categories, cell.key, -1)
    for cell in new:
        if position_of(old, cell.key) == len(old):
            size = _note(changes, size, cell.key, 0.0, cell.value)
        _count(categories, cell.key, 1)

    stored = features_of(index, example)
    for position in range(len(features)):
        term = index.terms[features[position].slot]
        before, after = stored[position].weight, stored_weight(features[position])
        for change in changes[:size]:
            steps = np.rint(change.new * after) - np.rint(change.old * before)
            if steps:
                weights.add(index, term, change.key, steps / _STEPS_IN_ONE)

    resize(index.pool, example.coefficients, len(new))
    cells = cells_of(index.pool, example.coefficients)
    for position in range(len(new)):
        cells[position] = new[position]


@inlined
def merged(scratch: Fitting, old: Array, labels: int, source: int, target: int) -> int:
    """Leave in `scratch.coefficients` the old ones with two categories as one. Count them."""
    new, size = scratch.coefficients, 0
    for cell in old:
        key = np.int64(cell.key)
        if category_of(key) == source:
            key += learned_key(target) - learned_key(source)
        place = position_of(new[:size], key)
        if place == size:
            assign(new[size], key, cell.value)
            size += 1
        elif not is_sum(key):
            total = new[place].value + cell.value
            new[place].value = max(total, 0.0) if place < labels else total
    return size


@inlined
def _descend(coefficient: float, shortfall: float) -> float:
    return max(0.0, (coefficient + shortfall) * (1 / (1 + _DIAGONAL)))


@inlined
def _note(changes: Array, size: int, key: int, old: float, new: float) -> int:
    change = changes[size]
    change.key, change.old, change.new = key, old, new
    return size + (old != 0 or new != 0)


@inlined
def _count(categories: Array, key: int, change: int) -> None:
    categories[category_of(key)].holders += change
    categories[category_of(key)].summed += change * is_sum(key)
