"""Growing one tree, on several threads.

The events are divided into shards, one for each thread. Large nodes are split level by level,
with each thread working on its own shard. Below them, each thread grows whole subtrees.
"""

import math
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Int64
from mvakit.methods.trees.histograms import fill_histograms, subtract_histograms
from mvakit.methods.trees.intrinsics import STRIDE
from mvakit.methods.trees.nodes import (
    NODE_DTYPE,
    SQUARED_ERROR,
    BinnedEvents,
    BinnedTree,
    GrowthParams,
    max_descendants,
)
from mvakit.methods.trees.routing import partition
from mvakit.methods.trees.splitting import new_buffers, split_node
from mvakit.methods.trees.sums import StatUnits, units_for
from mvakit.runtime import threads
from mvakit.runtime.jit import awaits_caching, kernel

MIN_EVENTS_PER_THREAD = 16_384
_MIN_CODES_PER_THREAD = 1 << 18  # events times features
_MAX_HISTOGRAM_SIZE = 1 << 21  # a node's histograms are stored only up to this many integers
_MIN_EVENTS_TO_SUBTRACT = 200  # with fewer, filling a histogram is as fast as subtracting


class _PendingNode(NamedTuple):
    """A node that is still to be split."""

    node_index: int
    shards: list[Array]  # the indices of its events, one array for each thread
    histograms: Int64  # (n_features, STRIDE, n_stats), or empty if they are not stored


def min_shard_size(n_events: int, n_features: int) -> int:
    """The fewest events that a thread should get.

    The cost of adding up the threads' histograms grows about as the square of their number, so
    the number of shards grows only as the cube root of the number of events.
    """
    max_shards = max(int(math.cbrt(n_events / 2000)), 2)
    return max(_fewest_events(n_features), n_events // max_shards)


def _fewest_events(n_features: int) -> int:
    return min(max(_MIN_CODES_PER_THREAD // n_features, 2000), MIN_EVENTS_PER_THREAD)


def grow(
    events: BinnedEvents, shards: list[Array], units: StatUnits, params: GrowthParams, seed: int
) -> BinnedTree:
    """Grow a tree on the events whose indices are in `shards`, which are reordered in place.

    The tree does not depend on how the events are divided into shards.
    """
    return _TreeGrower(events, shards, units, params, seed).grow()


def is_compiled() -> bool:
    """Whether nothing would be gained by calling `compile_kernels` in another process."""
    return not awaits_caching(_grow_depth_first)


def compile_kernels() -> None:
    """Grow a tree on one event."""
    codes, stats = np.ones((1, 1), np.uint8), np.ones((1, 2), np.int64)
    events = BinnedEvents(codes, codes, np.zeros(1, bool), np.zeros(1, np.int8), stats)
    params = GrowthParams(SQUARED_ERROR, max_depth=1, min_samples_leaf=1, max_features=1)
    grow(events, [np.zeros(1, np.uint32)], units_for(1, 1.0, 1.0), params, seed=0)


class _TreeGrower:
    """The state of one tree while it grows."""

    def __init__(
        self,
        events: BinnedEvents,
        shards: list[Array],
        units: StatUnits,
        params: GrowthParams,
        seed: int,
    ) -> None:
        self.events, self.units, self.params = events, units, params
        n_features, n_stats = events.by_row.shape[1], events.stats.shape[1]
        # If a node stores all its histograms, those of its larger child follow by subtraction.
        # That pays only when a good part of the features is tried at each node.
        stores_histograms = (
            3 * params.max_features > n_features
            and n_features * STRIDE * n_stats <= _MAX_HISTOGRAM_SIZE
        )
        self.histograms_shape = (n_features if stores_histograms else 0, STRIDE, n_stats)
        self.buffers = new_buffers(n_features, n_stats)
        self.root = _PendingNode(0, shards, _add_up(threads.parallel(self._histograms, shards)))
        count = sum(map(len, shards))
        self.min_large_node = np.inf  # all threads work together on nodes of this many events
        if stores_histograms and len(shards) > 1:
            self.min_large_node = max(count // (2 * len(shards)), 2 * _fewest_events(n_features))
        max_nodes = 1 + max_descendants.py_func(count, 0, params)
        self.nodes = np.zeros(max_nodes, NODE_DTYPE)
        self.sums = np.empty((max_nodes, n_stats), np.int64)
        if stores_histograms:
            self.sums[0] = self.root.histograms[0].sum(axis=0)
        else:
            self.sums[0] = sum(_sum_statistics(events.stats, shard) for shard in shards)
        self._initialise_root(count, seed)

    def _initialise_root(self, count: int, seed: int) -> None:
        root = self.nodes[0]
        root["feature"], root["left"], root["count"], root["seed"] = -1, 1, count, seed
        root["lower_bound"], root["upper_bound"] = -np.inf, np.inf
        regularised_hessian = self.units.weights(self.sums[0]) + self.params.l2_regularization
        if regularised_hessian > 0:
            root["value"] = self.sums[0, 1] * self.units.target / regularised_hessian

    def grow(self) -> BinnedTree:
        counts = self.nodes["count"]
        level, small = [self.root], []
        while level:
            small += [node for node in level if counts[node.node_index] < self.min_large_node]
            large = [node for node in level if counts[node.node_index] >= self.min_large_node]
            level = self._split_level(large)
        small.sort(key=lambda node: -counts[node.node_index])  # largest first balances the load
        threads.parallel(self._grow_subtree, small)
        used = (counts > 0) | (counts[0] == 0)  # a root without events is still a tree
        return BinnedTree(self.nodes, self.sums, self.units).select(used)

    def _histograms(self, sample_indices: Array) -> Int64:
        histograms, events = np.empty(self.histograms_shape, np.int64), self.events
        if len(histograms):
            fill_histograms(
                histograms, events.by_row, events.by_column, events.stats, sample_indices
            )
        return histograms

    def _split_level(self, level: list[_PendingNode]) -> list[_PendingNode]:
        """Split these nodes, and return those of their children that may be split in turn."""
        nodes, context = self.nodes, (self.events, self.units, self.params, self.buffers)
        parents = [
            node
            for node in level
            if split_node(
                nodes, self.sums, node.node_index, node.histograms, node.shards[0], *context
            )
            and nodes["depth"][node.node_index] + 1 < self.params.max_depth
        ]
        if not parents:
            return []
        lefts = nodes["left"][[parent.node_index for parent in parents]]
        right_smaller = (nodes["count"][lefts + 1] < nodes["count"][lefts]).tolist()

        def partition_shard(shard: int) -> list[tuple[Array, Array, Int64]]:
            """For each parent: both children's events, and the smaller child's histograms."""
            parts = []
            for parent, swap in zip(parents, right_smaller, strict=True):
                indices, node = parent.shards[shard], nodes[parent.node_index]
                n_left = partition(node, self.events.by_column, indices, np.empty_like(indices))
                left, right = indices[:n_left], indices[n_left:]
                smaller, larger = (right, left) if swap else (left, right)
                parts.append((smaller, larger, self._histograms(smaller)))
            return parts

        by_shard = threads.parallel(partition_shard, range(len(self.root.shards)))
        by_parent = zip(*by_shard, strict=True)
        children = []
        for parent, left, swap, parts in zip(
            parents, lefts.tolist(), right_smaller, by_parent, strict=True
        ):
            smaller, larger, histograms = map(list, zip(*parts, strict=True))
            children.append(_PendingNode(left + swap, smaller, _add_up(histograms)))
            subtract_histograms(parent.histograms, children[-1].histograms)
            children.append(_PendingNode(left + 1 - swap, larger, parent.histograms))
        return children

    def _grow_subtree(self, node: _PendingNode) -> None:
        indices = np.concatenate(node.shards) if len(node.shards) > 1 else node.shards[0]
        context = self.events, self.units, self.params
        _grow_depth_first(
            self.nodes, self.sums, node.node_index, node.histograms, indices, *context
        )


def _add_up(histograms: list[Int64]) -> Int64:
    """The sum of the threads' histograms, which overwrites the first."""
    for other in histograms[1:]:
        histograms[0] += other
    return histograms[0]


@kernel
def _sum_statistics(event_stats: Int64, sample_indices: Array) -> Int64:
    """The sums (n_stats,) of the chosen rows of `event_stats` (n_events, n_stats)."""
    sums = np.empty(event_stats.shape[1], np.int64)
    for stat in range(len(sums)):
        total = 0
        for event in sample_indices:
            total += event_stats[event, stat]
        sums[stat] = total
    return sums


@kernel
def _grow_depth_first(
    nodes: Array,
    sums: Int64,
    root: int,
    root_histograms: Int64,
    sample_indices: Array,
    events: BinnedEvents,
    units: StatUnits,
    params: GrowthParams,
) -> None:
    """Grow the whole subtree below node `root`, whose events are `sample_indices`.

    It fills `nodes` (n_nodes,) and `sums` (n_nodes, n_stats), and overwrites `root_histograms`.
    The smaller child is always split first, which keeps the stack of waiting nodes short.
    """
    buffers = new_buffers(events.by_row.shape[1], sums.shape[1])
    partition_buffer = np.empty(len(sample_indices), sample_indices.dtype)
    max_halvings = int(np.log2(1 + len(sample_indices) / _MIN_EVENTS_TO_SUBTRACT)) + 2
    n_stored = min(params.max_depth - nodes[root].depth, max_halvings)
    # The node at stack[0] has its histograms in `root_histograms`, and stack[i] in stored[i - 1].
    stored = np.empty((n_stored, *root_histograms.shape), np.int64)
    # Each row holds a node, its start in `sample_indices`, and its number of stored histograms.
    stack = np.empty((64, 3), np.int64)
    stack[0, 0], stack[0, 1], stack[0, 2] = root, 0, len(root_histograms)
    top = 0
    while top >= 0:
        node_index, start, n_histograms = stack[top, 0], stack[top, 1], stack[top, 2]
        node = nodes[node_index]
        indices = sample_indices[start : start + node.count]
        histograms = stored[top - 1] if n_histograms and top else root_histograms[:n_histograms]
        was_split = split_node(
            nodes, sums, node_index, histograms, indices, events, units, params, buffers
        )
        if not was_split or node.depth + 1 == params.max_depth:
            top -= 1
            continue
        n_left = partition(node, events.by_column, indices, partition_buffer)
        smaller_side = 1 if 2 * n_left > len(indices) else 0  # 0 is left and 1 is right
        smaller = indices[n_left:] if smaller_side else indices[:n_left]
        if n_histograms and len(indices) - len(smaller) >= _MIN_EVENTS_TO_SUBTRACT:
            fill_histograms(stored[top], events.by_row, events.by_column, events.stats, smaller)
            subtract_histograms(histograms, stored[top])
        else:
            n_histograms = 0
        # The larger child takes its parent's place, and the smaller goes on top of it.
        for position, side in ((top, 1 - smaller_side), (top + 1, smaller_side)):
            stack[position, 0], stack[position, 1] = node.left + side, start + side * n_left
            stack[position, 2] = n_histograms
        top += 1
