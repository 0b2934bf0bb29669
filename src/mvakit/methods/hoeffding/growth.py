"""The kernels of the Hoeffding tree: events into leaves, and leaves into splits."""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Float32, Float64, Int32, Int64, UInt8
from mvakit.jit import inline, kernel

# The columns of `Sapling.nodes`. A leaf's LEFT is 0, and the right child follows the left.
FEATURE, CUT, LEFT, MISSING_LEFT, SLOT, DEPTH, SEEN, NEXT_LOOK = range(8)
_LEAST_GAIN = 1e-9  # what rounding can feign


class Rules(NamedTuple):
    entropy: bool
    spread: float  # n ε² in Hoeffding's bound
    tie_threshold: float
    grace_period: int
    least_leaf: float
    max_depth: int


class Sapling(NamedTuple):
    """Sums are by class, with the sum of squared weights last. The last bin holds NaN."""

    size: Int64  # one entry: the number of nodes in use
    nodes: Int64
    totals: Float64  # by node, with the events that its parent had seen on its side
    gains: Float64  # by feature
    histograms: Float64  # by a leaf's slot, feature and bin, of the events since it was made


@kernel
def to_bins(x: Float32, edges: Float32, missing: int, bins: UInt8) -> None:
    """The number of each feature's edges below the value."""
    for row in range(len(x)):
        for j in range(x.shape[1]):
            value, count = x[row, j], np.int32(0)
            for k in range(edges.shape[1]):
                count = np.int32(count + np.int32(edges[j, k] < value))
            bins[row, j] = missing if np.isnan(value) else count


@kernel
def absorb(tree: Sapling, bins: UInt8, y: Int32, w: Float64, rules: Rules, most_leaves: int) -> int:
    """Returns how many events it took: it stops early when the arrays need to be enlarged."""
    nodes, totals, histograms, size = tree.nodes, tree.totals, tree.histograms, tree.size
    missing, squares = histograms.shape[2] - 1, np.uint64(histograms.shape[3] - 1)
    for event in range(len(bins)):
        n_leaves = (size[0] + 1) // 2
        if n_leaves == len(histograms) < most_leaves:
            return event
        node = np.uint64(0)
        while nodes[node, LEFT]:
            value = bins[event, np.uint64(nodes[node, FEATURE])]
            left = nodes[node, MISSING_LEFT] if value == missing else value <= nodes[node, CUT]
            node = np.uint64(nodes[node, LEFT] + 1 - left)
        label, weight = np.uint64(y[event]), w[event]
        totals[node, label] += weight
        totals[node, squares] += weight * weight
        if n_leaves == most_leaves or nodes[node, DEPTH] == rules.max_depth:
            continue
        slot = np.uint64(nodes[node, SLOT])
        for j in range(bins.shape[1]):
            histograms[slot, j, bins[event, j], label] += weight
            histograms[slot, j, bins[event, j], squares] += weight * weight
        nodes[node, SEEN] += 1
        if nodes[node, SEEN] >= max(nodes[node, NEXT_LOOK], rules.grace_period):
            # Ever rarer looks cost little, and give chance few occasions to pass the bound.
            nodes[node, NEXT_LOOK] = nodes[node, SEEN] + max(
                rules.grace_period, nodes[node, SEEN] // 4
            )
            _look(tree, np.int64(node), rules)
    return len(bins)


@kernel
def _look(tree: Sapling, node: int, rules: Rules) -> None:
    """Split the leaf if Hoeffding's bound allows it."""
    histograms = tree.histograms[tree.nodes[node, SLOT]]
    whole, left = np.zeros(histograms.shape[2]), np.empty(histograms.shape[2])
    _sum_left(histograms[0], histograms.shape[1] - 2, True, whole)
    weight, impurity = _side(whole, whole, 1.0, 0.0, rules)
    if not 0 < impurity < np.inf:
        return
    best, second, feature, cut, missing_left = 0.0, 0.0, 0, 0, False
    for j in range(len(histograms)):
        least, own_cut, own_missing_left = _best_cut(histograms[j], whole, left, rules)
        gain = (impurity - least) / weight
        second = max(second, min(gain, best))
        if gain > best:
            best, feature, cut, missing_left = gain, j, own_cut, own_missing_left
    bound = np.sqrt(rules.spread * whole[-1]) / weight
    if best > _LEAST_GAIN and (best - second > bound or bound < rules.tie_threshold):
        _sum_left(histograms[feature], cut, missing_left, left)
        _split(tree, node, feature, cut, missing_left, whole, left)
        tree.gains[feature] += best * weight


@inline
def _sum_left(histogram: Float64, cut: int, missing_left: bool, left: Float64) -> None:
    for k in range(len(left)):
        left[k] = histogram[-1, k] * missing_left
        for value in range(cut + 1):
            left[k] += histogram[value, k]


@inline
def _best_cut(
    histogram: Float64, whole: Float64, left: Float64, rules: Rules
) -> tuple[float, int, bool]:
    """The least impurity of two sides. Where no value was missing, NaN takes the heavier side."""
    least, cut, missing_left, some_missing = np.inf, 0, False, histogram[-1, -1] > 0
    for with_missing in range(1 + some_missing):
        for k in range(len(left)):
            left[k] = histogram[-1, k] * with_missing
        for value in range(len(histogram) - 1):
            if histogram[value, -1] > 0:
                for k in range(len(left)):
                    left[k] += histogram[value, k]
                left_weight, left_impurity = _side(whole, left, 0.0, 1.0, rules)
                right_weight, right_impurity = _side(whole, left, 1.0, -1.0, rules)
                if left_impurity + right_impurity < least:
                    least, cut = left_impurity + right_impurity, value
                    missing_left = with_missing > 0 if some_missing else left_weight > right_weight
    return least, cut, missing_left


@inline
def _side(whole: Float64, left: Float64, a: float, b: float, rules: Rules) -> tuple[float, float]:
    """The weight of a·whole + b·left, and that times its impurity: infinite if it is too small."""
    weight = clipped = 0.0
    for k in range(len(whole) - 1):
        weight += a * whole[k] + b * left[k]
        clipped += max(a * whole[k] + b * left[k], 0.0)
    squares = a * whole[-1] + b * left[-1]
    enough = weight > 0 and squares > 1e-12 * whole[-1] and weight**2 >= rules.least_leaf * squares
    impurity = 0.0 if enough else np.inf
    for k in range(len(whole) - 1 if enough else 0):
        share = (a * whole[k] + b * left[k]) / clipped
        if share > 0:
            impurity += weight * share * (-np.log2(share) if rules.entropy else 1 - share)
    return weight, impurity


@inline
def _split(
    tree: Sapling,
    node: int,
    feature: int,
    cut: int,
    missing_left: bool,
    whole: Float64,
    left: Float64,
) -> None:
    """The left child takes over its parent's slot."""
    nodes, child = tree.nodes, tree.size[0]
    nodes[node, FEATURE], nodes[node, CUT] = feature, cut
    nodes[node, LEFT], nodes[node, MISSING_LEFT] = child, missing_left
    nodes[child, SLOT], nodes[child + 1, SLOT] = nodes[node, SLOT], (child + 1) // 2
    nodes[child, DEPTH] = nodes[child + 1, DEPTH] = nodes[node, DEPTH] + 1
    for k in range(len(whole)):
        tree.totals[child, k], tree.totals[child + 1, k] = left[k], whole[k] - left[k]
    tree.histograms[nodes[node, SLOT]].fill(0.0)
    tree.size[0] += 2
