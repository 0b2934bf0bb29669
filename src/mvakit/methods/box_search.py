"""The search for the box that keeps a given signal with the least background.

It trades: loosen one cut, then win the signal back with the best interval on any one feature.
Events are given as bins. A box is two rows, the lowest and highest bin that it keeps of each
feature. A feature's `last` bin is kept only by a box that does not cut on it, where `gaps` marks
it as the bin of missing values.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Bool, Float64, Int32, Int64, UInt8
from mvakit.jit import inline, kernel

_PRICE = 0.003  # a further cut must remove this share of the background, to keep off noise
_MOST_TRADES = 300


class Binned(NamedTuple):
    codes: UInt8
    y: Int32
    w: Float64
    last: Int64
    gaps: Bool

    @property
    def everything(self) -> Int64:
        return np.stack([np.zeros_like(self.last), self.last])

    @property
    def nothing(self) -> Int64:
        return self.everything[::-1].copy()

    def within(self, box: Int64) -> "Binned":
        rows = np.ones(len(self.w), bool)
        for j in np.flatnonzero((box != self.everything).any(axis=0)):
            rows &= (self.codes[:, j] >= box[0, j]) & (self.codes[:, j] <= box[1, j])
        return self._replace(codes=self.codes[rows], y=self.y[rows], w=self.w[rows])

    def totals(self) -> Float64:
        """Of background and signal."""
        return np.bincount(self.y, self.w, 2).astype(float)


def best_box(
    events: Binned, signal: float, start: Int64, inner: Int64, outer: Int64
) -> tuple[Int64, float]:
    """A box between `inner` and `outer` that no trade improves, and its cost.

    `start` must keep `signal` or more, and so will the result.
    """
    box, cost = start.copy(), np.inf
    for _ in range(_MOST_TRADES):
        before, cost = cost, _trade(*events, signal, inner, outer, box)
        if cost >= before * (1 - 1e-9):
            break
    return box, cost


@inline
def _cuts(low: int, high: int, last: int) -> int:
    return int(low > 0) + int(high < last)


@inline
def _cost(background: float, n_cuts: int) -> float:
    return (max(background, 0.0) + 1) * (1 + _PRICE * n_cuts)


@kernel
def _trade(
    codes: UInt8,
    y: Int32,
    w: Float64,
    last: Int64,
    gaps: Bool,
    signal: float,
    inner: Int64,
    outer: Int64,
    box: Int64,
) -> float:
    """Make the best trade on `box`, and return its new cost."""
    width = len(last)
    inside = np.zeros((width, last.max() + 1, 2))
    # The events that fail one cut only, as linked lists by its feature and their bin.
    heads, links = np.full((width, last.max() + 1), -1), np.empty(len(w), np.int64)
    for row in range(len(w)):
        failures = failed = 0
        for j in range(width):
            fails = (codes[row, j] < box[0, j]) | (codes[row, j] > box[1, j])
            failures += fails
            failed += fails * j
        if failures == 0:
            _admit(inside, codes[row], y[row], w[row])
        elif failures == 1:
            links[row] = heads[failed, codes[row, failed]]
            heads[failed, codes[row, failed]] = row
    start = box.copy()
    best = _tighten(inside, last, gaps, signal, inner, start, box, np.inf)
    for j in range(width):
        for side in range(2):
            if start[side, j] == outer[side, j]:
                continue
            loose, wider, next_try = start.copy(), inside.copy(), 1
            while loose[side, j] != outer[side, j]:
                loose[side, j] += 2 * side - 1
                if gaps[j] and loose[0, j] > 0 and loose[1, j] == last[j]:
                    break
                row = heads[j, loose[side, j]]
                while row >= 0:
                    _admit(wider, codes[row], y[row], w[row])
                    row = links[row]
                moved = abs(loose[side, j] - start[side, j])
                if moved == next_try or abs(loose[side, j] - outer[side, j]) <= 1:
                    best = _tighten(wider, last, gaps, signal, inner, loose, box, best)
                    next_try = moved + 1 + moved // 4
    return best


@inline
def _admit(histograms: Float64, bins: UInt8, label: int, weight: float) -> None:
    for j in range(len(bins)):
        histograms[j, bins[j], label] += weight


@kernel
def _tighten(
    histograms: Float64,
    last: Int64,
    gaps: Bool,
    signal: float,
    inner: Int64,
    loose: Int64,
    box: Int64,
    best: float,
) -> float:
    """Put `loose` with its best narrower interval into `box`, if that costs less than `best`."""
    n_cuts = 0
    for j in range(len(last)):
        n_cuts += _cuts(loose[0, j], loose[1, j], last[j])
    below = np.zeros((histograms.shape[1] + 1, 2))
    for j in range(len(last)):
        others = n_cuts - _cuts(loose[0, j], loose[1, j], last[j])
        for label in range(2):
            for at in range(last[j] + 1):
                below[at + 1, label] = below[at, label] + histograms[j, at, label]
        high = max(inner[1, j], loose[0, j])
        for low in range(loose[0, j], min(inner[0, j], loose[1, j]) + 1):
            high = max(high, low)
            while high < loose[1, j] and below[high + 1, 1] - below[low, 1] < signal:
                high += 1
            for top in (loose[1, j], high):
                if gaps[j] and low > 0 and top == last[j]:
                    top -= 1
                if top < max(low, inner[1, j]) or below[top + 1, 1] - below[low, 1] < signal:
                    continue
                cost = _cost(below[top + 1, 0] - below[low, 0], others + _cuts(low, top, last[j]))
                if cost < best * (1 - 1e-9):
                    best = cost
                    for i in range(len(last)):
                        box[0, i], box[1, i] = loose[0, i], loose[1, i]
                    box[0, j], box[1, j] = low, top
    return best
