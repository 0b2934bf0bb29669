"""Sums of events' lanes in each bin of each feature."""

from mvakit.jit import inline, kernel
from mvakit.methods.trees.intrinsics import (
    STRIDE,
    TILE,
    add_to_four,
    add_to_one,
    add_to_tile,
    prefetch,
)

_BLOCK = 2048  # events whose rows stay in the second-level cache from one tile to the next
_AHEAD = 20


@inline
def clear(cells):  # type: ignore
    flat = cells.reshape(cells.size)
    for i in range(len(flat)):
        flat[i] = 0


@kernel
def fill_one(cells, column, terms, rows):  # type: ignore
    """One feature's histogram: bins by lanes."""
    clear(cells)
    n_lanes = terms.shape[1]
    if n_lanes == 2:
        for row in rows:
            add_to_one(cells, 0, column, row, terms, 2 * row)
    else:
        for lane in range(0, n_lanes, 2):
            for row in rows:
                cell = n_lanes * column[row] + lane
                add_to_one(cells, cell - 2 * column[row], column, row, terms, n_lanes * row + lane)


@kernel
def fill_all(cells, by_row, by_column, terms, rows):  # type: ignore
    """Every feature's histogram: features by `STRIDE` by lanes."""
    n_features = by_row.shape[1]
    if terms.shape[1] != 2:
        for j in range(n_features):
            fill_one(cells[j], by_column[j], terms, rows)
        return
    clear(cells)
    last = len(rows) - 1
    for start in range(0, len(rows), _BLOCK):
        stop = min(start + _BLOCK, len(rows))
        for first in range(0, n_features, TILE):
            width = min(TILE, n_features - first)
            cell = 2 * STRIDE * first
            for i in range(max(start, 0), stop):
                ahead = rows[max(min(i + _AHEAD, last), 0)]
                prefetch(by_row, ahead * n_features + first + width - 1)
                if first == 0:
                    prefetch(by_row, ahead * n_features)
                    prefetch(terms, 2 * ahead)
                at, term = rows[i] * n_features + first, 2 * rows[i]
                if width == TILE:
                    add_to_tile(cells, cell, by_row, at, terms, term)
                    continue
                for j in range(0, width - 3, 4):
                    add_to_four(cells, cell + 2 * STRIDE * j, by_row, at + j, terms, term)
                for j in range(width & ~3, width):
                    add_to_one(cells, cell + 2 * STRIDE * j, by_row, at + j, terms, term)


@kernel
def subtract(whole, part):  # type: ignore
    left, right = whole.reshape(whole.size), part.reshape(part.size)
    for i in range(len(left)):
        left[i] -= right[i]
