"""The kernels that take events into the leaves of a Hoeffding tree."""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32, Int64, UInt8
from mvakit.jit import kernel
from mvakit.methods.hoeffding.splitting import Rules, allowed_split
from mvakit.predictors.trees.vectors import counter

# The columns of `Sapling.nodes`. A leaf's LEFT is 0, and the right child follows the left.
FEATURE, CUT, LEFT, MISSING_LEFT, SLOT, DEPTH, SEEN, NEXT_LOOK = range(8)
QUEUE = 200
WINDOW = 32  # a feature's edges are filled up to a multiple of this
_TOGETHER = 256

_count_below = counter(WINDOW)


class Sapling(NamedTuple):
    """Sums are by class, with the sum of squared weights last. The last bin holds NaN.

    Events queue at their leaf, so that its histograms are fetched from memory once for many.
    """

    size: Int64  # one entry: the number of nodes in use
    gains: Float64  # by feature
    nodes: Int64
    totals: Float64  # by node, with the events that its parent had seen on its side
    histograms: Float64  # by a leaf's slot, sum, bin and feature, of events since it was made
    queued_bins: UInt8  # by slot, event and feature
    queued_labels: UInt8
    queued_weights: Float64


@kernel
def to_bins(x: Float32, edges: Float32, missing: int, bins: UInt8) -> None:
    """The number of each feature's edges below the value."""
    width, flat = np.uint64(edges.shape[1]), edges.reshape(-1)
    for row in range(len(x)):
        for j in range(x.shape[1]):
            count = _count_below(flat, np.uint64(j) * width, x[row, j])
            bins[row, j] = missing if np.isnan(x[row, j]) else np.int64(count)
    for first in range(WINDOW, edges.shape[1], WINDOW):
        for row in range(len(x)):
            for j in range(x.shape[1]):
                bins[row, j] += _count_below(flat, j * edges.shape[1] + first, x[row, j])


@kernel
def route(nodes: Int64, bins: UInt8, missing: int, leaves: Array) -> None:
    """Each event's leaf in the tree as it is now. Events advance in turn, with no branch."""
    walking = np.empty(_TOGETHER, np.uint64)
    for start in range(0, len(bins), _TOGETHER):
        n = min(_TOGETHER, len(bins) - start)
        for i in range(n):
            walking[i], leaves[start + i] = start + i, 0
        while n and nodes[0, LEFT]:
            kept = np.uint64(0)
            for i in range(n):
                event = walking[i]
                node = leaves[event]
                value = bins[event, np.uint64(nodes[node, FEATURE])]
                left = (value <= nodes[node, CUT]) | (value == missing) & nodes[node, MISSING_LEFT]
                child = np.uint64(nodes[node, LEFT] + 1 - left)
                leaves[event], walking[kept] = child, event
                kept += np.uint64(nodes[child, LEFT] != 0)
            n = int(np.int64(kept))


@kernel
def absorb(
    tree: Sapling, bins: UInt8, routed: Array, y: Int32, w: Float64, rules: Rules, most_leaves: int
) -> int:
    """Returns how many events it took: it stops early when the arrays need to be enlarged."""
    size, _, nodes, totals, histograms, queued_bins, queued_labels, queued_weights = tree
    missing, squares = histograms.shape[2] - 1, np.uint64(histograms.shape[1] - 1)
    for event in range(len(bins)):
        n_leaves = (size[0] + 1) // 2
        if n_leaves == len(histograms) < most_leaves:
            return event
        node = np.uint64(routed[event])
        while nodes[node, LEFT]:  # it has split since
            value = bins[event, nodes[node, FEATURE]]
            left = nodes[node, MISSING_LEFT] if value == missing else value <= nodes[node, CUT]
            node = np.uint64(nodes[node, LEFT] + 1 - left)
        label, weight = np.uint64(y[event]), w[event]
        totals[node, label] += weight
        totals[node, squares] += weight * weight
        if n_leaves == most_leaves or nodes[node, DEPTH] == rules.max_depth:
            continue
        slot, seen = np.uint64(nodes[node, SLOT]), nodes[node, SEEN] + 1
        place = np.uint64((nodes[node, NEXT_LOOK] - seen) % QUEUE)  # the queue fills downwards
        nodes[node, SEEN] = seen
        queued_labels[slot, place], queued_weights[slot, place] = label, weight
        for j in range(bins.shape[1]):
            queued_bins[slot, place, j] = bins[event, j]
        if not place:
            _empty_queue(tree, np.int64(slot))
            if seen == nodes[node, NEXT_LOOK]:
                _look(tree, np.int64(node), rules)
    return len(bins)


@kernel
def _empty_queue(tree: Sapling, slot: int) -> None:
    bins, labels = tree.queued_bins[slot], tree.queued_labels[slot]
    weights, histograms = tree.queued_weights[slot], tree.histograms[slot]
    squares = np.uint64(len(histograms) - 1)
    for event in range(QUEUE):
        label, weight, weights[event] = labels[event], weights[event], 0.0
        for j in range(bins.shape[1] if weight else 0):
            value = bins[event, j]
            histograms[label, value, j] += weight
            histograms[squares, value, j] += weight * weight


@kernel
def _look(tree: Sapling, node: int, rules: Rules) -> None:
    """Split the leaf if that is allowed. Its left child takes over its slot."""
    nodes, child, histograms = tree.nodes, tree.size[0], tree.histograms[tree.nodes[node, SLOT]]
    # Ever rarer looks cost little, and give chance few occasions to pass the bound.
    nodes[node, NEXT_LOOK] += max(rules.grace_period, nodes[node, SEEN] // 4)
    gain, feature, cut, missing_left = allowed_split(
        histograms, rules, tree.totals[child : child + 2]
    )
    if gain:
        nodes[node, FEATURE], nodes[node, CUT] = feature, cut
        nodes[node, LEFT], nodes[node, MISSING_LEFT] = child, missing_left
        nodes[child, SLOT], nodes[child + 1, SLOT] = nodes[node, SLOT], (child + 1) // 2
        for new in range(child, child + 2):
            nodes[new, DEPTH], nodes[new, NEXT_LOOK] = nodes[node, DEPTH] + 1, rules.grace_period
        cells = histograms.reshape(-1)
        for cell in range(len(cells)):
            cells[cell] = 0.0
        tree.gains[feature] += gain
        tree.size[0] += 2
