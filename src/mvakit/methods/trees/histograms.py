"""Sums of events' lanes in each bin of each feature."""

import numpy as np

from mvakit.arrays import Array, Int64, UInt8
from mvakit.jit import inline
from mvakit.methods.trees.intrinsics import (
    STRIDE,
    TILE,
    add_to_four,
    add_to_one,
    add_to_tile,
    lean,
    prefetch,
)

_BLOCK = 2048  # events whose rows stay in the second-level cache from one tile to the next
_AHEAD = 20


@inline
def clear(cells: Int64) -> None:
    flat = cells.flat
    for i in range(cells.size):
        flat[i] = 0


@lean
def fill_one(cells: Int64, column: UInt8, terms: Int64, rows: Array) -> None:
    """One feature's histogram: bins by lanes."""
    clear(cells)
    n_lanes = terms.shape[1]
    if n_lanes == 2:
        for row in rows:
            add_to_one(cells, 0, column, row, terms, 2 * row)
    else:
        for row in rows:
            start = (n_lanes - 2) * column[row]
            add_to_one(cells, start, column, row, terms, n_lanes * row)
            add_to_one(cells, start + 2, column, row, terms, n_lanes * row + 2)
            for lane in range(4, n_lanes, 2):
                add_to_one(cells, start + lane, column, row, terms, n_lanes * row + lane)


@lean
def fill_all(cells: Int64, by_row: UInt8, by_column: UInt8, terms: Int64, rows: Array) -> None:
    """Every feature's histogram: features by `STRIDE` by lanes."""
    n_features = by_row.shape[1]
    if terms.shape[1] != 2:
        for j in range(n_features):
            fill_one(cells[j], by_column[j], terms, rows)
        return
    clear(cells)
    # Rows that lie far apart arrive slowly, so their wait is spread over more features.
    dense = len(rows) and 2 * len(rows) > np.int64(rows[-1]) - np.int64(rows[0])
    span = TILE if dense else 4 * TILE
    for start in range(0, len(rows), _BLOCK):
        for first in range(0, n_features, span):
            _add_rows(cells, by_row, terms, rows[start:], first, min(first + span, n_features))


@inline
def _add_rows(
    cells: Int64, by_row: UInt8, terms: Int64, rows: Array, first: int, stop: int
) -> None:
    n_features, last = by_row.shape[1], len(rows) - 1
    for i in range(min(len(rows), _BLOCK)):
        ahead = rows[np.uint64(min(i + _AHEAD, last))]
        prefetch(by_row, ahead * n_features + first)
        prefetch(by_row, ahead * n_features + stop - 1)
        prefetch(terms, 2 * ahead)
        row, term, j = rows[i] * n_features, 2 * rows[i], first
        while j + TILE <= stop:
            add_to_tile(cells, 2 * STRIDE * j, by_row, row + j, terms, term)
            j += TILE
        while j + 4 <= stop:
            add_to_four(cells, 2 * STRIDE * j, by_row, row + j, terms, term)
            j += 4
        while j < stop:
            add_to_one(cells, 2 * STRIDE * j, by_row, row + j, terms, term)
            j += 1


@lean
def subtract(whole: Int64, part: Int64) -> None:
    left, right = whole.flat, part.flat
    for i in range(whole.size):
        left[i] -= right[i]
