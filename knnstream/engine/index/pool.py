"""One array that holds every list of varying length: postings, weights, features, members.

A `ROW` names a list by its start and size. Its capacity follows from its size (1, 2, 3, 4, 6,
8, 12, ...), and blocks that fall free are reused, so memory stays flat under endless change.
"""

from dataclasses import dataclass

import numpy as np

from knnstream.engine.bundle import Bundle
from knnstream.engine.compiling import Array, Record, inlined, kernel, prefetch, view

CELL = np.dtype([("key", "u4"), ("value", "f4")])
ROW = np.dtype([("start", "u4"), ("size", "i4")])
LEDGER = np.dtype([("used", "i8"), ("free", "u4", 64)])  # A chain of free blocks per capacity.

_CELLS_PER_CACHE_LINE = 8


@dataclass
class Pool(Bundle):
    cells: Array
    ledger: Array


@view
def cells_of(pool: Pool, row: Record) -> Array:
    """The row's cells. The view is void once the row is resized."""
    return pool.cells[row.start : row.start + row.size]


@inlined
def prefetch_row(pool: Pool, row: Record, cells: int) -> None:
    """Start loading the row's first `cells`."""
    end = row.start + min(row.size, cells)
    for position in range(row.start, end, _CELLS_PER_CACHE_LINE):
        prefetch(pool.cells, position)
    prefetch(pool.cells, end - 1)  # A row starts anywhere within a line.


@inlined
def prefetch_record(records: Array, position: int) -> None:
    """Start loading a record, which may lie across two cache lines."""
    prefetch(records, position)
    prefetch(records, position + 1)


@kernel
def resize(pool: Pool, row: Record, size: int) -> None:
    """Keep the first cells and wipe the rest, so that nothing forgotten lingers."""
    for cell in cells_of(pool, row)[size:]:
        assign(cell, 0, 0.0)
    if _block_for(size)[0] != _block_for(row.size)[0]:
        _move(pool, row, size)
    row.size = size


@inlined
def assign(cell: Record, key: int, value: float) -> None:
    cell.key = key
    cell.value = value


@kernel
def insert(pool: Pool, row: Record, position: int, key: int, value: float) -> None:
    resize(pool, row, row.size + 1)
    cells = cells_of(pool, row)
    for later in range(len(cells) - 1, position, -1):
        cells[later] = cells[later - 1]
    assign(cells[position], key, value)


@kernel
def remove_at(pool: Pool, row: Record, position: int) -> None:
    cells = cells_of(pool, row)
    for later in range(position + 1, len(cells)):
        cells[later - 1] = cells[later]
    resize(pool, row, row.size - 1)


@inlined
def position_of(cells: Array, key: int) -> int:
    """Where `key` is, or the length if it is absent."""
    position = 0
    while position < len(cells) and cells[position].key != key:
        position += 1
    return position


@kernel
def discard(pool: Pool, row: Record, key: int) -> None:
    position = position_of(cells_of(pool, row), key)
    if position < row.size:
        remove_at(pool, row, position)


@inlined
def _block_for(size: int) -> tuple[int, int]:
    """The number of the size class and its capacity."""
    shift = 0
    while (size - 1) >> shift >= 4:
        shift += 1
    steps = ((size - 1) >> shift) + 1
    return 2 * shift + steps, steps << shift


@kernel
def _move(pool: Pool, row: Record, size: int) -> None:
    ledger = pool.ledger[0]
    size_class, capacity = _block_for(size)
    start = np.int64(ledger.free[size_class])
    if start:
        ledger.free[size_class] = pool.cells[start].key
        pool.cells[start].key = 0
    elif size:
        start = ledger.used
        ledger.used += capacity
    for offset in range(min(size, row.size)):
        pool.cells[start + offset] = pool.cells[row.start + offset]
        assign(pool.cells[row.start + offset], 0, 0.0)
    if row.size:
        old_class = _block_for(row.size)[0]
        pool.cells[row.start].key = ledger.free[old_class]
        ledger.free[old_class] = row.start
    row.start = start
