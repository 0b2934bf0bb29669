"""Local search for the box of cuts that keeps a given signal with the least background.

One move loosens one cut, and then tightens the interval on any one feature as far as the
required signal allows. The search repeats the best move until none helps.

Events are binned. A box is an array of shape (2, n_features), with the lowest and the highest
bin that it keeps of each feature. If a feature has missing values they fill its last bin, which
a box keeps only if it does not cut on that feature at all.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Bool, Float64, Int32, Int64, UInt8
from mvakit.runtime.jit import inline, kernel

_CUT_PENALTY = 0.003  # an extra cut must remove this fraction of the background, or it is noise
_MAX_MOVES = 300


class DiscretisedEvents(NamedTuple):
    bins: UInt8  # (n_events, n_features)
    y: Int32  # (n_events,), 1 for signal
    w: Float64  # (n_events,)
    last_bin: Int64  # (n_features,)
    has_missing: Bool  # (n_features,)

    @property
    def full_box(self) -> Int64:
        return np.stack([np.zeros_like(self.last_bin), self.last_bin])

    @property
    def empty_box(self) -> Int64:
        return self.full_box[::-1].copy()

    def within(self, box: Int64) -> "DiscretisedEvents":
        rows = np.ones(len(self.w), bool)
        for j in np.flatnonzero((box != self.full_box).any(axis=0)):
            rows &= (self.bins[:, j] >= box[0, j]) & (self.bins[:, j] <= box[1, j])
        return self._replace(bins=self.bins[rows], y=self.y[rows], w=self.w[rows])

    def class_totals(self) -> Float64:
        """The total weights of background and signal."""
        return np.bincount(self.y, self.w, 2).astype(float)


def best_box(
    events: DiscretisedEvents, min_signal: float, start: Int64, inner: Int64, outer: Int64
) -> tuple[Int64, float]:
    """A box that contains `inner`, lies within `outer` and that no move improves, and its cost.

    `start` must keep a signal weight of at least `min_signal`, and so will the result.
    """
    box, cost = start.copy(), np.inf
    for _ in range(_MAX_MOVES):
        previous_cost, cost = cost, _best_move(*events, min_signal, inner, outer, box)
        if cost >= previous_cost * (1 - 1e-9):
            break
    return box, cost


@inline
def _count_cuts(low: int, high: int, last_bin: int) -> int:
    return int(low > 0) + int(high < last_bin)


@inline
def _cost(background: float, n_cuts: int) -> float:
    return (max(background, 0.0) + 1) * (1 + _CUT_PENALTY * n_cuts)


@kernel
def _best_move(
    bins: UInt8,
    y: Int32,
    w: Float64,
    last_bin: Int64,
    has_missing: Bool,
    min_signal: float,
    inner: Int64,
    outer: Int64,
    box: Int64,
) -> float:
    """Apply the best move to `box` in place, and return its new cost.

    The first five arguments are the fields of `DiscretisedEvents`. `inner`, `outer` and `box` have
    the shape (2, n_features).
    """
    n_features = len(last_bin)
    # The weight inside the box, by feature, bin and class.
    histograms = np.zeros((n_features, last_bin.max() + 1, 2))
    # Events that fail exactly one cut, in a linked list for each feature and bin.
    list_heads = np.full((n_features, last_bin.max() + 1), -1)
    next_event = np.empty(len(w), np.int64)
    for row in range(len(w)):
        n_failed = failed_feature = 0
        for j in range(n_features):
            fails = (bins[row, j] < box[0, j]) | (bins[row, j] > box[1, j])
            n_failed += fails
            failed_feature += fails * j
        if n_failed == 0:
            _add_event(histograms, bins[row], y[row], w[row])
        elif n_failed == 1:
            next_event[row] = list_heads[failed_feature, bins[row, failed_feature]]
            list_heads[failed_feature, bins[row, failed_feature]] = row
    start = box.copy()
    best_cost = _tighten(histograms, last_bin, has_missing, min_signal, inner, start, box, np.inf)
    for j in range(n_features):
        for side in range(2):
            if start[side, j] == outer[side, j]:
                continue
            loosened, loosened_histograms, next_try = start.copy(), histograms.copy(), 1
            while loosened[side, j] != outer[side, j]:
                loosened[side, j] += 2 * side - 1
                if has_missing[j] and loosened[0, j] > 0 and loosened[1, j] == last_bin[j]:
                    break
                row = list_heads[j, loosened[side, j]]
                while row >= 0:
                    _add_event(loosened_histograms, bins[row], y[row], w[row])
                    row = next_event[row]
                moved = abs(loosened[side, j] - start[side, j])
                if moved == next_try or abs(loosened[side, j] - outer[side, j]) <= 1:
                    best_cost = _tighten(
                        loosened_histograms,
                        last_bin,
                        has_missing,
                        min_signal,
                        inner,
                        loosened,
                        box,
                        best_cost,
                    )
                    next_try = moved + 1 + moved // 4  # try fewer bins further out
    return best_cost


@inline
def _add_event(histograms: Float64, event_bins: UInt8, label: int, weight: float) -> None:
    for j in range(len(event_bins)):
        histograms[j, event_bins[j], label] += weight


@kernel
def _tighten(
    histograms: Float64,
    last_bin: Int64,
    has_missing: Bool,
    min_signal: float,
    inner: Int64,
    loosened: Int64,
    box: Int64,
    best_cost: float,
) -> float:
    """Narrow `loosened` on the one feature that gives the least cost.

    A result that costs less than `best_cost` is written into `box`. Returns the lower of the two
    costs. `histograms` (n_features, n_bins, 2) holds the background and signal in `loosened`.
    """
    n_cuts = 0
    for j in range(len(last_bin)):
        n_cuts += _count_cuts(loosened[0, j], loosened[1, j], last_bin[j])
    # The background and signal below each bin of one feature.
    cumulative = np.zeros((histograms.shape[1] + 1, 2))
    for j in range(len(last_bin)):
        n_other_cuts = n_cuts - _count_cuts(loosened[0, j], loosened[1, j], last_bin[j])
        for label in range(2):
            for b in range(last_bin[j] + 1):
                cumulative[b + 1, label] = cumulative[b, label] + histograms[j, b, label]
        high = max(inner[1, j], loosened[0, j])
        # For each lower bin, try no new upper cut, and the tightest that keeps the signal.
        for low in range(loosened[0, j], min(inner[0, j], loosened[1, j]) + 1):
            high = max(high, low)
            while (
                high < loosened[1, j] and cumulative[high + 1, 1] - cumulative[low, 1] < min_signal
            ):
                high += 1
            for upper in (loosened[1, j], high):
                if has_missing[j] and low > 0 and upper == last_bin[j]:
                    upper -= 1
                if (
                    upper < max(low, inner[1, j])
                    or cumulative[upper + 1, 1] - cumulative[low, 1] < min_signal
                ):
                    continue
                cost = _cost(
                    cumulative[upper + 1, 0] - cumulative[low, 0],
                    n_other_cuts + _count_cuts(low, upper, last_bin[j]),
                )
                if cost < best_cost * (1 - 1e-9):
                    best_cost = cost
                    for i in range(len(last_bin)):
                        box[0, i], box[1, i] = loosened[0, i], loosened[1, i]
                    box[0, j], box[1, j] = low, upper
    return best_cost
