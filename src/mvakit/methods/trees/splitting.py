"""The best cut of one node."""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Bool, Float64, Int8, Int64, UInt8
from mvakit.jit import inline, kernel
from mvakit.methods.trees.gains import (
    best_value,
    cost,
    count_of,
    fill_gains,
    weight_of,
)
from mvakit.methods.trees.histograms import fill_one
from mvakit.methods.trees.intrinsics import STRIDE, lean
from mvakit.methods.trees.nodes import (
    ENTROPY,
    GINI,
    SQUARES,
    Node,
    Rules,
    below,
    n_descendants,
    scrambled,
)
from mvakit.methods.trees.sums import Units

_N_NOISE = 4096
_NOISE = np.random.default_rng(0).normal(size=_N_NOISE + 256)


class Events(NamedTuple):
    by_row: UInt8
    by_column: UInt8
    categorical: Bool
    directions: Int8  # +1 or -1 where values must rise or fall with a feature
    terms: Int64  # events by lanes


class Scratch(NamedTuple):
    features: Int64
    cells: Int64
    order: UInt8
    left: Int64
    gains: Float64


@kernel
def new_scratch(n_features: int, n_lanes: int) -> Scratch:
    return Scratch(
        np.empty(n_features, np.int64),
        np.empty((STRIDE, n_lanes), np.int64),
        np.empty(STRIDE, np.uint8),
        np.empty((n_lanes, STRIDE), np.int64),
        np.empty(STRIDE),
    )


@lean
def split(
    nodes: Array,
    sums: Int64,
    at: int,
    histograms: Int64,
    rows: Array,
    events: Events,
    units: Units,
    rules: Rules,
    scratch: Scratch,
) -> bool:
    """Give node `at` its best cut and two children, if any cut gains. Says whether it did.

    `histograms` holds every feature's, or none, and they are then made from `rows` as needed.
    """
    node, total = nodes[at], sums[at]
    least = _least_gain(node, total, scratch.left, units, rules)
    if n_descendants(node.count, node.depth, rules) == 0 or least == np.inf:
        return False
    features, order, left, gains = scratch.features, scratch.order, scratch.left, scratch.gains
    for j in range(len(features)):
        features[j] = j
    best = 0
    for tried in range(len(features)):
        if tried >= rules.n_tried and best > 0:
            break
        bits = scrambled(node.seed, tried + 2)
        drawn = tried + below(bits, len(features) - tried)
        j, features[drawn] = features[drawn], features[tried]
        cells = histograms[j] if len(histograms) else scratch.cells
        if not len(histograms):
            fill_one(cells, events.by_column[j], events.terms, rows)
        categorical = events.categorical[j]
        # Missing values are tried on either side, and categories in the order of each target.
        for variant in range(units.n_targets if categorical else 1 + (cells[0, 0] != 0)):
            n_bins = _accumulate(left, order, cells, np.uint64(not (categorical or variant)))
            if categorical:
                _sort(order, n_bins, cells, total, 1 + variant, gains, units, rules.penalty)
            _accumulate_in_order(left, order, n_bins, cells, 0 if categorical else 2)
            first, stop = _with_enough_events(left, n_bins, node.count, units, rules.min_leaf)
            fill_gains(gains, left, first, stop, total, node, events.directions[j], units, rules)
            merit = _best(gains, first, stop, least, rules.noise, bits & np.uint64(_N_NOISE - 1))
            if merit >> 8 > best:
                best, cut = merit >> 8, 255 - (merit & 255)
                node.feature, node.gain = j, gains[cut]
                for k in range(len(total)):
                    sums[node.left, k] = left[k, cut]
                heavier_left = left[0, cut] >= total[0] - left[0, cut]
                node.missing_left = variant == 1 if cells[0, 0] else heavier_left
                if categorical:
                    _take_categories(node, sums, total, order, cut, n_bins, cells)
                else:
                    # Cut in the middle of any empty bins; past the last, only NaN goes right.
                    gap = np.int64(order[cut]) + np.int64(order[cut + 1]) - 1
                    node.cut = gap // 2 if cut + 1 < n_bins else 255
    if best > 0:
        _make_children(nodes, sums, at, events.directions[node.feature], units, rules)
    return best > 0


@inline
def _least_gain(node: Node, total: Int64, left: Int64, units: Units, rules: Rules) -> float:
    """What a cut must gain, beyond rounding errors. Infinite for a pure node."""
    weight = weight_of(total[0], units)
    if rules.criterion == SQUARES:
        return max(rules.min_gain, 1e-13 * weight * node.value**2, 1e-20 * weight)
    if not cost(left, np.uint64(0), total, np.int64(0), units, rules.criterion) > 1e-12 * weight:
        return np.inf
    if rules.min_gain == 0 and rules.criterion in (GINI, ENTROPY):
        return -1e-12 * weight  # the first cut of a chequerboard gains nothing
    return max(rules.min_gain, 1e-12 * weight)


@inline
def _accumulate(left: Int64, order: UInt8, cells: Int64, first: int) -> np.int64:
    """List the bins that hold events, with the running sums of the first two lanes."""
    n_bins, weight, target = np.uint64(0), 0, 0
    for code in range(first, np.uint64(256)):
        cell = cells[code, 0]
        weight, target = weight + cell, target + cells[code, 1]
        order[n_bins], left[0, n_bins], left[1, n_bins] = code, weight, target
        n_bins += np.uint64(cell != 0)
    return np.int64(n_bins)


@inline
def _accumulate_in_order(
    left: Int64, order: UInt8, n_bins: int, cells: Int64, first_lane: int
) -> None:
    for k in range(first_lane, len(left)):
        running = 0
        for i in range(n_bins):
            running += cells[order[i], k]
            left[k, i] = running


@inline
def _with_enough_events(
    left: Int64, n_bins: int, count: int, units: Units, least: int
) -> tuple[np.uint64, np.uint64]:
    first, stop = 0, n_bins
    while first < stop and count_of(left[0, first], units) < least:
        first += 1
    while first < stop and count - count_of(left[0, stop - 1], units) < least:
        stop -= 1
    return np.uint64(first), np.uint64(stop)


@lean
def _sort(
    order: UInt8,
    n_bins: int,
    cells: Int64,
    total: Int64,
    lane: int,
    keys: Float64,
    units: Units,
    penalty: float,
) -> None:
    """Order categories by their mean target, which holds the best division into two sets."""
    mean = total[lane] * units.target / weight_of(total[0], units)
    for i in range(n_bins):
        code = order[i]
        weight = weight_of(cells[code, 0], units)
        excess = cells[code, lane] * units.target - mean * weight
        key = excess / (abs(weight) + penalty + units.weight)
        place = i
        while place and keys[place - 1] > key:
            keys[place], order[place] = keys[place - 1], order[place - 1]
            place -= 1
        keys[place], order[place] = key, code


@lean
def _best(gains: Float64, first: int, stop: int, least: float, noise: float, offset: int) -> int:
    """The bits of the best merit, which order as integers do, with 255 - cut as the last byte."""
    best = 0
    for i in range(first, stop):
        merit = gains[i] - least
        if noise:
            root = np.sqrt(np.float32(merit))
            merit = max(root + noise * _NOISE[offset + i], 1e-300) if merit > 0 else 0.0
        best = max(best, int(np.float64(merit).view(np.int64) & ~255 | 255 - np.int64(i)))
    return best


@lean
def _take_categories(
    node: Node, sums: Int64, total: Int64, order: UInt8, cut: int, n_bins: int, cells: Int64
) -> None:
    """List the side without the missing values, or the lighter, so that unseen ones go right."""
    swap = node.missing_left and not cells[0, 0]
    for i in range(cut + 1):
        swap = swap or order[i] == 0
    node.cut, node.missing_left = -1, False
    for i in range(32):
        node.members[i] = 0
    for i in range(n_bins):
        if (i <= cut) != swap:
            node.members[order[i] >> 3] |= 1 << (order[i] & 7)
    for k in range(len(total) * swap):
        sums[node.left, k] = total[k] - sums[node.left, k]


@lean
def _make_children(
    nodes: Array, sums: Int64, at: int, direction: int, units: Units, rules: Rules
) -> None:
    node = nodes[at]
    for k in range(sums.shape[1]):
        sums[node.left + 1, k] = sums[at, k] - sums[node.left, k]
    free = node.left + 2
    for side in range(2):
        child, lanes = nodes[node.left + side], sums[node.left + side]
        child.feature, child.depth, child.seed = -1, node.depth + 1, scrambled(node.seed, side)
        child.count, child.left = count_of(lanes[0], units), free
        free += n_descendants(child.count, child.depth, rules)
        child.low, child.high = node.low, node.high
        target, weight = lanes[1] * units.target, weight_of(lanes[0], units)
        child.value = best_value(target, weight, node.low, node.high, rules.penalty)[0]
    if direction:
        lower, upper = nodes[node.left + (direction < 0)], nodes[node.left + (direction > 0)]
        lower.high = upper.low = (lower.value + upper.value) / 2
