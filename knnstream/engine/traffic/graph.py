"""Give messages positions in which those on one subject are close, from their words alone.

Each message is linked to its nearest neighbours. The leading eigenvectors of that graph are the
positions: a spectral embedding. No label enters, so the model learns none of its own guesses.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy  # It loads `sparse` on first use, which spares a command's start.

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, unlocked_entry_point
from knnstream.engine.index.pool import CELL
from knnstream.engine.index.ranking import keep_best
from knnstream.engine.scores.embedding import LEAST_HOLDERS, UNIT
from knnstream.engine.traffic.hashing import cut, unpacked
from knnstream.events import Placed, TermVectors

_ROUNDS = 3  # Of subspace iteration, each with `_STEPS` products.
_STEPS = 5


def learn_vectors(messages: Mapping[str, bytes], generation: int) -> TermVectors:
    """Place the messages, which are given as terms by id. It mostly lets other threads run."""
    ids, keys, holds = _shared_terms(messages)
    if not ids:
        return TermVectors(generation)
    positions = unit_rows(_eigenvectors(_neighbor_graph(holds)))
    # What all messages have in common tells no subject from another.
    positions -= np.average(positions, axis=0, weights=np.diff(holds.indptr))
    positions = positions @ _whitening(holds, positions)
    rows = np.rint(positions * (UNIT / np.abs(positions).max(initial=1e-9))).astype(np.int8)
    flat, bounds = unpacked([messages[id] for id in ids])
    signatures = map(bytes, np.add.reduceat(flat, bounds[:-1], dtype=flat.dtype)[:, None])
    terms = map(bytes.__add__, cut(keys[holds.indices], holds.indptr), signatures)
    placed = dict(zip(ids, map(Placed, terms, map(bytes, rows)), strict=True))
    return TermVectors(generation, len(keys) + len(ids), placed)


def unit_rows(vectors: Array) -> Array:
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return scaled


def _shared_terms(messages: Mapping[str, bytes]) -> tuple[list[str], Array, Any]:
    """The ids of distinct messages, the terms that they share, and which holds which.

    The rarest terms come first. Messages that differ only in terms of their own count as one, or a
    flood of one template would be most of the graph.
    """
    flat, bounds = unpacked(list(messages.values()))
    keys, columns, holders = np.unique(flat, return_inverse=True, return_counts=True)
    shared = np.argsort(holders, kind="stable")[np.count_nonzero(holders < LEAST_HOLDERS) :]
    shape = len(messages), len(keys)
    holds = scipy.sparse.csr_array((np.ones(len(flat), np.float32), columns, bounds), shape)[
        :, shared
    ]
    holds.sort_indices()
    each = cut(keys[shared][holds.indices], holds.indptr)
    distinct = {terms: row for row, terms in enumerate(each) if terms}
    ids, rows = list(messages), list(distinct.values())
    return [ids[row] for row in rows], keys[shared], holds[rows]


def _neighbor_graph(holds: Any) -> Any:
    """Symmetric, weighted by the cosine of TF-IDF vectors, and scaled by both ends' degrees."""
    size = holds.shape[0]
    rarity = np.log(size / np.maximum(holds.sum(axis=0), 1)) + tuning.LEAST_RARITY
    lengths = np.sqrt(holds @ rarity**2)
    rows = (
        scipy.sparse.diags_array(1 / lengths) @ holds @ scipy.sparse.diags_array(rarity)
    ).sorted_indices()
    nearest = np.zeros((size, tuning.GRAPH_NEIGHBORS), CELL)
    scratch = np.zeros(size, np.float32), np.zeros(size + 1, np.uint32)
    _find_neighbors(*_cells(rows), *_cells(rows.tocsc()), *scratch, nearest)
    bounds = np.arange(size + 1) * tuning.GRAPH_NEIGHBORS
    links = nearest["value"].ravel(), nearest["key"].ravel().astype(np.int64), bounds
    graph = scipy.sparse.csr_array(links, (size, size))
    graph += graph.T
    scale = scipy.sparse.diags_array(1 / np.sqrt(graph.sum(axis=1) + 1e-9))
    return (scale @ graph @ scale).astype(np.float32)


def _cells(matrix: Any) -> tuple[Array, Array]:
    cells = np.empty(matrix.nnz, CELL)
    cells["key"], cells["value"] = matrix.indices, matrix.data
    return cells, matrix.indptr.astype(np.int64)


def _eigenvectors(graph: Any) -> Array:
    """The leading eigenvectors, each times its eigenvalue squared, in some rotation."""
    shape = graph.shape[0], tuning.DIMENSIONS
    basis: Array = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_ROUNDS):
        for _ in range(_STEPS):
            basis = graph @ basis
        variances, axes = np.linalg.eigh(basis.T @ basis)
        # Few messages span fewer dimensions, and rounding errors must not stand in for the rest.
        basis = basis @ (axes / np.sqrt(np.maximum(variances, 1e-4 * variances[-1] + 1e-12)))
    weighted: Array = graph @ (graph @ basis)
    return weighted


def _whitening(holds: Any, positions: Array) -> Array:
    """A matrix that damps the directions in which texts differ most, such as their style."""
    vectors = holds.T @ positions / (holds.sum(axis=0) + tuning.TERM_SHRINKAGE)[:, None]
    embedded = unit_rows(holds @ vectors)
    variances, axes = np.linalg.eigh(embedded.T @ embedded)
    matrix: Array = axes * (variances + 0.1 * variances.mean() + 1e-9) ** -tuning.WHITENING
    return matrix


@unlocked_entry_point
def _find_neighbors(
    rows: Array,
    row_bounds: Array,
    postings: Array,
    posting_bounds: Array,
    sums: Array,
    touched: Array,
    nearest: Array,
) -> None:
    """Rank the others by their rarest shared terms. A budget of postings keeps the work linear."""
    for message in range(len(nearest)):
        size = read = found = 0
        for term in rows[row_bounds[message] : row_bounds[message + 1]]:
            holders = postings[posting_bounds[term.key] : posting_bounds[term.key + 1]]
            for other in holders[: tuning.GRAPH_BUDGET - read]:
                touched[size] = other.key
                size += sums[other.key] == 0
                sums[other.key] += term.value * other.value
            read = min(read + len(holders), tuning.GRAPH_BUDGET)
        for key in touched[:size]:
            if key != message:
                found = keep_best(nearest[message], found, key, sums[key])
            sums[key] = 0
