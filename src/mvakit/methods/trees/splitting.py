"""The best cut of one node."""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Bool, Float64, Int8, Int64, UInt8
from mvakit.jit import inline, kernel
from mvakit.methods.trees.gains import (
    best_value,
    cost,
    count_of,
    impurity_gains,
    refuse_small_sides,
    squares_gains,
    weight_of,
)
from mvakit.methods.trees.histograms import fill_one
from mvakit.methods.trees.intrinsics import STRIDE
from mvakit.methods.trees.nodes import (
    ENTROPY,
    GINI,
    SQUARES,
    below,
    n_descendants,
    scrambled,
)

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
    work: Float64
    gains: Float64


@kernel
def new_scratch(n_features, n_lanes):  # type: ignore
    return Scratch(
        np.empty(n_features, np.int64),
        np.empty((STRIDE, n_lanes), np.int64),
        np.empty(STRIDE, np.uint8),
        np.empty((n_lanes, STRIDE), np.int64),
        np.empty((2, STRIDE)),
        np.empty(STRIDE),
    )


@kernel
def split(nodes, sums, at, histograms, rows, events, units, rules, scratch):  # type: ignore
    """Give node `at` its best cut and two children, if any cut gains. Says whether it did.

    `histograms` holds every feature's, or none, and they are then made from `rows` as needed.
    """
    node, total = nodes[at], sums[at]
    least_gain = _least_gain(node, total, units, rules)
    if n_descendants(node.count, node.depth, rules) == 0 or least_gain == np.inf:
        return False
    features, order, n_features = scratch.features, scratch.order, len(scratch.features)
    for j in range(n_features):
        features[j] = j
    best = 0
    for tried in range(n_features):
        if tried >= rules.n_tried and best > 0:
            break
        bits = scrambled(node.seed, tried + 2)
        drawn = tried + below(bits, n_features - tried)
        j, features[drawn] = features[drawn], features[tried]
        cells = histograms[j] if len(histograms) else scratch.cells
        if not len(histograms):
            fill_one(cells, events.by_column[j], events.terms, rows)
        categorical = events.categorical[j]
        # Missing values are tried on either side, and categories in the order of each target.
        for variant in range(units.n_targets if categorical else 1 + (cells[0, 0] != 0)):
            n_bins = _occupied(order, cells, 0 if categorical else 1 - variant)
            if categorical:
                _sort(order, n_bins, cells, total, 1 + variant, scratch.gains, units, rules)
            noise = np.int64(bits & np.uint64(_N_NOISE - 1))
            direction = events.directions[j]
            merit = _best_cut(
                cells, n_bins, total, node, direction, least_gain, noise, units, rules, scratch
            )
            if merit >> 8 > best:
                best, cut = merit >> 8, 255 - (merit & 255)
                node.feature, node.gain = j, scratch.gains[cut]
                for k in range(len(total)):
                    sums[node.left, k] = scratch.left[k, cut]
                larger_left = scratch.left[0, cut] >= total[0] - scratch.left[0, cut]
                if categorical:
                    _take_categories(node, sums, total, order, cut, n_bins, cells, larger_left)
                else:
                    # Cut in the middle of any empty bins; past the last, only NaN goes right.
                    gap = np.int64(order[cut]) + np.int64(order[cut + 1]) - 1
                    node.cut = gap // 2 if cut + 1 < n_bins else 255
                    node.missing_left = variant == 1 if cells[0, 0] else larger_left
    if best > 0:
        _make_children(nodes, sums, at, events.directions[node.feature], units, rules)
    return best > 0


@inline
def _least_gain(node, total, units, rules):  # type: ignore
    """What a cut must gain, beyond rounding errors. Infinite for a pure node."""
    weight = weight_of(total[0], units)
    if rules.criterion == SQUARES:
        return max(rules.min_gain, 1e-13 * weight * node.value**2, 1e-20 * weight)
    if not cost(total, units, rules.criterion) > 1e-12 * weight:
        return np.inf
    if rules.min_gain == 0 and rules.criterion in (GINI, ENTROPY):
        return -1e-12 * weight  # the first cut of a chequerboard gains nothing
    return max(rules.min_gain, 1e-12 * weight)


@inline
def _occupied(order, cells, first):  # type: ignore
    n_bins = np.uint64(0)
    for code in range(max(first, 0), 256):
        order[n_bins] = code
        n_bins += np.uint64(cells[code, 0] != 0)
    return np.int64(n_bins)


@kernel
def _sort(order, n_bins, cells, total, lane, keys, units, rules):  # type: ignore
    """Order categories by their mean target, which holds the best division into two sets."""
    mean = total[lane] * units.target / weight_of(total[0], units)
    for i in range(n_bins):
        code = order[i]
        weight = weight_of(cells[code, 0], units)
        excess = cells[code, lane] * units.target - mean * weight
        key = excess / (abs(weight) + rules.penalty + units.weight)
        place = i
        while place and keys[place - 1] > key:
            keys[place], order[place] = keys[place - 1], order[place - 1]
            place -= 1
        keys[place], order[place] = key, code


@kernel
def _best_cut(cells, n_bins, total, node, direction, least, noise, units, rules, scratch):  # type: ignore
    """The bits of the best merit, which order as integers do, with 255 - cut as the last byte."""
    order, left, gains = scratch.order, scratch.left, scratch.gains
    for k in range(0, len(total), 2):
        first = second = 0
        for i in range(n_bins):
            first += cells[order[i], k]
            second += cells[order[i], k + 1]
            left[k, i], left[k + 1, i] = first, second
    if rules.criterion == SQUARES:
        squares_gains(gains, left, n_bins, total, node, direction, units, rules.penalty)
    else:
        impurity_gains(gains, left, n_bins, total, scratch.work, units, rules.criterion)
    refuse_small_sides(gains, left, n_bins, total, units, rules.min_leaf)
    best, jitter = 0, _NOISE[noise:]
    for i in range(n_bins):
        merit = gains[i] - least
        if rules.noise:
            root = np.sqrt(np.float32(merit))
            merit = max(root + rules.noise * jitter[i], 1e-300) if merit > 0 else 0.0
        bits = np.float64(merit).view(np.int64)
        best = max(best, (bits & ~255) | (255 - i))
    return best


@kernel
def _take_categories(node, sums, total, order, cut, n_bins, cells, larger_left):  # type: ignore
    """List the side without the missing values, or the smaller, so that unseen ones go right."""
    swap = larger_left and not cells[0, 0]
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


@kernel
def _make_children(nodes, sums, at, direction, units, rules):  # type: ignore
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
