"""The kernels that add events to the leaves of a Hoeffding tree, and split the leaves."""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32, Int64, UInt8
from mvakit.methods.hoeffding.splitting import HoeffdingParams, allowed_split
from mvakit.runtime.jit import kernel
from mvakit.runtime.searching import make_count_below

# The columns of `GrowingTree.nodes`. LEFT is the index of the left child, or 0 in a leaf, and the
# right child is at LEFT + 1. SLOT is a leaf's index in the arrays that exist only for leaves.
# A leaf next tries to split when its count of events, N_SEEN, reaches NEXT_ATTEMPT.
FEATURE, SPLIT_BIN, LEFT, MISSING_LEFT, SLOT, DEPTH, N_SEEN, NEXT_ATTEMPT = range(8)
QUEUE_LENGTH = 200
EDGE_BLOCK = 32  # each feature's bin edges are padded to a multiple of this
_ROUTING_BATCH = 256
_LEAVES_OF_A_SMALL_TREE = 32

_count_below = make_count_below(EDGE_BLOCK)


class GrowingTree(NamedTuple):
    """The state of a growing tree, with spare room for more nodes and leaves.

    There are n_sums = n_classes + 1 sums: the weight of each class, then the sum of squared
    weights. The last bin of a histogram holds the missing values. A leaf's histograms count only
    the events since it was made, while its `totals` include those that its parent sent its way.

    Events wait in a queue at their leaf, so that its histograms are loaded once for many events.
    """

    n_nodes: Int64  # (1,), an array so that kernels can change it
    gains: Float64  # (n_features,)
    shared: Float64  # in an adaptive tree, the terms that all leaves share; see `tracking`
    nodes: Int64  # (2 * n_slots, 8)
    totals: Float64  # (2 * n_slots, n_sums)
    tests: Float64  # (2 * n_slots, n_test_sums): how each node has fared lately; see `adapting`
    histograms: Float64  # (n_slots, n_sums, n_bins + 1, n_features)
    queued_bins: UInt8  # (n_slots, QUEUE_LENGTH, n_features)
    queued_labels: UInt8  # (n_slots, QUEUE_LENGTH)
    queued_weights: Float64  # (n_slots, QUEUE_LENGTH)
    terms: Float64  # (n_slots, *shared.shape)

    @property
    def by_leaf(self) -> tuple[Array, ...]:
        queues = self.queued_bins, self.queued_labels, self.queued_weights
        return self.histograms, *queues, self.terms


@kernel
def to_bins(x: Float32, edges: Float32, missing_bin: int, bins: UInt8) -> None:
    """Fill `bins` with the bin of each value, which is the number of edges below it.

    `x` and `bins` have the shape (n_events, n_features), and `edges` (n_features, n_edges).
    """
    width, flat = np.uint64(edges.shape[1]), edges.reshape(-1)
    for row in range(len(x)):
        for j in range(x.shape[1]):
            count = _count_below(flat, np.uint64(j) * width, x[row, j])
            bins[row, j] = missing_bin if np.isnan(x[row, j]) else np.int64(count)
    for first in range(EDGE_BLOCK, edges.shape[1], EDGE_BLOCK):
        for row in range(len(x)):
            for j in range(x.shape[1]):
                bins[row, j] += _count_below(flat, j * edges.shape[1] + first, x[row, j])


@kernel
def route(nodes: Int64, bins: UInt8, missing_bin: int, leaves: Array) -> None:
    """Fill `leaves` (n_events,) with the leaf that each event reaches in the present tree.

    A batch of events descends one level at a time, which avoids mispredicted branches.
    """
    active = np.empty(_ROUTING_BATCH, np.uint64)
    for start in range(0, len(bins), _ROUTING_BATCH):
        n = min(_ROUTING_BATCH, len(bins) - start)
        for i in range(n):
            active[i], leaves[start + i] = start + i, 0
        while n and nodes[0, LEFT]:
            n_active = np.uint64(0)
            for i in range(n):
                event = active[i]
                node = leaves[event]
                bin_index = bins[event, np.uint64(nodes[node, FEATURE])]
                left = (bin_index <= nodes[node, SPLIT_BIN]) | (bin_index == missing_bin) & nodes[
                    node, MISSING_LEFT
                ]
                child = np.uint64(nodes[node, LEFT] + 1 - left)
                leaves[event], active[n_active] = child, event
                n_active += np.uint64(nodes[child, LEFT] != 0)
            n = int(np.int64(n_active))


@kernel
def add_events(
    tree: GrowingTree,
    bins: UInt8,
    start_nodes: Array,
    y: Int32,
    w: Float64,
    params: HoeffdingParams,
    max_leaves: int,
) -> int:
    """Add events to their leaves in order, and split leaves on the way.

    `bins` has the shape (n_events, n_features), and `start_nodes` comes from `route`. Returns the
    number of events added. That is fewer than all if the tree's arrays must first be enlarged.
    """
    n_nodes, nodes, totals, histograms = tree.n_nodes, tree.nodes, tree.totals, tree.histograms
    queued_bins, queued_labels = tree.queued_bins, tree.queued_labels
    queued_weights = tree.queued_weights
    missing_bin, squares_row = histograms.shape[2] - 1, np.uint64(histograms.shape[1] - 1)
    for event in range(len(bins)):
        n_leaves = (n_nodes[0] + 1) // 2
        if n_leaves == len(histograms) < max_leaves:
            return event
        node = np.uint64(start_nodes[event])
        while nodes[node, LEFT]:  # the leaf has split since the event was routed
            bin_index = bins[event, nodes[node, FEATURE]]
            left = (
                nodes[node, MISSING_LEFT]
                if bin_index == missing_bin
                else bin_index <= nodes[node, SPLIT_BIN]
            )
            node = np.uint64(nodes[node, LEFT] + 1 - left)
        label, weight = np.uint64(y[event]), w[event]
        totals[node, label] += weight
        totals[node, squares_row] += weight * weight
        if n_leaves == max_leaves or nodes[node, DEPTH] == params.max_depth:
            continue
        slot, n_seen = np.uint64(nodes[node, SLOT]), nodes[node, N_SEEN] + 1
        position = np.uint64(
            (nodes[node, NEXT_ATTEMPT] - n_seen) % QUEUE_LENGTH
        )  # the queue fills downwards
        nodes[node, N_SEEN] = n_seen
        queued_labels[slot, position], queued_weights[slot, position] = label, weight
        for j in range(bins.shape[1]):
            queued_bins[slot, position, j] = bins[event, j]
        if not position:
            flush_queue(tree, np.int64(slot))
            if n_seen == nodes[node, NEXT_ATTEMPT]:
                _attempt_split(tree, np.int64(node), params)
    return len(bins)


@kernel
def flush_queue(tree: GrowingTree, slot: int) -> None:
    """Move a leaf's queued events into its histograms. A weight of zero marks an empty place."""
    bins, labels = tree.queued_bins[slot], tree.queued_labels[slot]
    weights, histograms = tree.queued_weights[slot], tree.histograms[slot]
    squares_row = np.uint64(len(histograms) - 1)
    for event in range(QUEUE_LENGTH):
        label, weight, weights[event] = labels[event], weights[event], 0.0
        for j in range(bins.shape[1] if weight else 0):
            bin_index = bins[event, j]
            histograms[label, bin_index, j] += weight
            histograms[squares_row, bin_index, j] += weight * weight


@kernel
def _attempt_split(tree: GrowingTree, node: int, params: HoeffdingParams) -> None:
    """Split the leaf if Hoeffding's bound allows it. The left child takes over the leaf's slot."""
    nodes, child, histograms = tree.nodes, tree.n_nodes[0], tree.histograms[tree.nodes[node, SLOT]]
    # Attempts become rarer. That saves time, and fewer fluctuations get to pass the bound.
    nodes[node, NEXT_ATTEMPT] += max(params.grace_period, nodes[node, N_SEEN] // 4)
    tie_threshold = params.tie_thresholds[np.int64(child > 2 * _LEAVES_OF_A_SMALL_TREE)]
    gain, feature, cut, missing_left = allowed_split(
        histograms, params, tie_threshold, tree.totals[child : child + 2]
    )
    if gain:
        nodes[node, FEATURE], nodes[node, SPLIT_BIN] = feature, cut
        nodes[node, LEFT], nodes[node, MISSING_LEFT] = child, missing_left
        nodes[child, SLOT], nodes[child + 1, SLOT] = nodes[node, SLOT], (child + 1) // 2
        for new in range(child, child + 2):
            nodes[new, DEPTH], nodes[new, NEXT_ATTEMPT] = (
                nodes[node, DEPTH] + 1,
                params.grace_period,
            )
        flat = histograms.reshape(-1)
        for index in range(len(flat)):
            flat[index] = 0.0
        tree.gains[feature] += gain
        tree.n_nodes[0] += 2
