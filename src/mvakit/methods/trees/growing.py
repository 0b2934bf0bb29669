"""Growing one tree. Threads share the events of the large nodes, then take a subtree each."""

from typing import NamedTuple

import numpy as np

from mvakit import threads
from mvakit.arrays import Array, Int64
from mvakit.jit import kernel
from mvakit.methods.trees.histograms import fill_all, subtract
from mvakit.methods.trees.intrinsics import STRIDE
from mvakit.methods.trees.nodes import NODE, Rules, Tree, n_descendants
from mvakit.methods.trees.routing import partition
from mvakit.methods.trees.splitting import Events, new_scratch, split
from mvakit.methods.trees.sums import Units

SHARE = 16_384  # fewer events than this are not worth a thread
_MOST_CELLS = 1 << 21  # in all the histograms of a node, if they are to be kept
_FEW = 200  # below this many events, subtracting histograms saves nothing


class _Open(NamedTuple):
    """A node that is still to be split."""

    at: int
    shards: list[Array]  # its rows, a part for each thread
    histograms: Int64


def least_shard(n_events: int) -> int:
    """Adding up the threads' histograms costs about the square of their number, so few serve."""
    return max(SHARE, n_events // max(int(np.cbrt(n_events / 2000)), 1))


def grow(
    events: Events,
    shards: list[Array],
    units: Units,
    rules: Rules,
    seed: int,
) -> Tree:
    """A tree on the rows of all shards, the same however they are divided. It reorders them."""
    return _Growth(events, shards, units, rules, seed).finish()


class _Growth:
    def __init__(
        self,
        events: Events,
        shards: list[Array],
        units: Units,
        rules: Rules,
        seed: int,
    ) -> None:
        self.events, self.units, self.rules = events, units, rules
        n_features, n_lanes = events.by_row.shape[1], events.terms.shape[1]
        # All histograms at once pay if most are wanted, for the larger child's then come free.
        keeps = 3 * rules.n_tried > n_features and n_features * STRIDE * n_lanes <= _MOST_CELLS
        self.shape = (n_features if keeps else 0, STRIDE, n_lanes)
        self.scratch = new_scratch(n_features, n_lanes)
        self.root = _Open(0, shards, _added(threads.parallel(self._histograms, shards)))
        count = sum(map(len, shards))
        self.large = max(count // (2 * len(shards)), 2 * SHARE) if keeps and shards[1:] else np.inf
        size = 1 + n_descendants.py_func(count, 0, rules)
        self.nodes, self.sums = np.zeros(size, NODE), np.empty((size, n_lanes), np.int64)
        if keeps:
            self.sums[0] = self.root.histograms[0].sum(axis=0)
        else:
            self.sums[0] = sum(_total(events.terms, rows) for rows in shards)
        resistance = units.weights(self.sums[0]) + rules.penalty
        value = self.sums[0, 1] * units.target / resistance if resistance > 0 else 0.0
        self.nodes[0] = (-1, 1, 0, False, 0, count, seed, 0.0, value, -np.inf, np.inf, 0)

    def finish(self) -> Tree:
        counts = self.nodes["count"]
        level, small = [self.root], []
        while level:
            small += [node for node in level if counts[node.at] < self.large]
            level = self._children([node for node in level if counts[node.at] >= self.large])
        threads.parallel(self._grow_below, sorted(small, key=lambda node: -counts[node.at]))
        return Tree(self.nodes, self.sums, self.units).keeping((counts > 0) | (counts[0] == 0))

    def _histograms(self, rows: Array) -> Int64:
        cells = np.empty(self.shape, np.int64)
        if len(cells):
            fill_all(cells, self.events.by_row, self.events.by_column, self.events.terms, rows)
        return cells

    def _children(self, level: list[_Open]) -> list[_Open]:
        nodes, context = self.nodes, (self.events, self.units, self.rules, self.scratch)
        parents = [
            node
            for node in level
            if split(nodes, self.sums, node.at, node.histograms, node.shards[0], *context)
            and nodes["depth"][node.at] + 1 < self.rules.max_depth
        ]
        if not parents:
            return []
        lefts = nodes["left"][[node.at for node in parents]]
        right_smaller = (nodes["count"][lefts + 1] < nodes["count"][lefts]).tolist()

        def divide(shard: int) -> list[tuple[Array, Array, Int64]]:
            parts = []
            for node, swap in zip(parents, right_smaller, strict=True):
                rows = node.shards[shard]
                edge = partition(nodes[node.at], self.events.by_column, rows, np.empty_like(rows))
                small, large = (rows[edge:], rows[:edge]) if swap else (rows[:edge], rows[edge:])
                parts.append((small, large, self._histograms(small)))
            return parts

        divided = zip(*threads.parallel(divide, range(len(self.root.shards))), strict=True)
        children = []
        for node, left, swap, parts in zip(
            parents, lefts.tolist(), right_smaller, divided, strict=True
        ):
            small, large, cells = map(list, zip(*parts, strict=True))
            children.append(_Open(left + swap, small, _added(cells)))
            subtract(node.histograms, children[-1].histograms)
            children.append(_Open(left + 1 - swap, large, node.histograms))
        return children

    def _grow_below(self, node: _Open) -> None:
        rows = np.concatenate(node.shards) if node.shards[1:] else node.shards[0]
        context = self.events, self.units, self.rules
        _grow_subtree(self.nodes, self.sums, node.at, node.histograms, rows, *context)


def _added(histograms: list[Int64]) -> Int64:
    for other in histograms[1:]:
        histograms[0] += other
    return histograms[0]


@kernel
def _total(terms: Int64, rows: Array) -> Int64:
    total = np.empty(terms.shape[1], np.int64)
    for k in range(len(total)):
        lane = 0
        for row in rows:
            lane += terms[row, k]
        total[k] = lane
    return total


@kernel
def _grow_subtree(
    nodes: Array,
    sums: Int64,
    root: int,
    histograms: Int64,
    rows: Array,
    events: Events,
    units: Units,
    rules: Rules,
) -> None:
    """Depth first and the smaller child first, so that few nodes and histograms ever wait."""
    scratch = new_scratch(events.by_row.shape[1], sums.shape[1])
    spare = np.empty(len(rows), rows.dtype)
    n_slots = min(rules.max_depth - nodes[root].depth, int(np.log2(1 + len(rows) / _FEW)) + 2)
    kept = np.empty((n_slots, *histograms.shape), np.int64)
    waiting = np.empty((64, 3), np.int64)  # a node, its first row and whether it has histograms
    waiting[0, 0], waiting[0, 1], waiting[0, 2] = root, 0, len(histograms)
    top = 0
    while top >= 0:
        at, start, ready = waiting[top, 0], waiting[top, 1], waiting[top, 2]
        node = nodes[at]
        own = rows[start : start + node.count]
        cells = kept[top - 1] if ready and top else histograms[:ready]
        grown = split(nodes, sums, at, cells, own, events, units, rules, scratch)
        if not grown or node.depth + 1 == rules.max_depth:
            top -= 1
            continue
        edge = partition(node, events.by_column, own, spare)
        swap = 2 * edge > len(own)
        small = own[edge:] if swap else own[:edge]
        if ready and len(own) - len(small) >= _FEW:
            fill_all(kept[top], events.by_row, events.by_column, events.terms, small)
            subtract(cells, kept[top])
        else:
            ready = 0
        for place, side in ((top, 1 - swap), (top + 1, 0 + swap)):
            waiting[place, 0], waiting[place, 1] = node.left + side, start + side * edge
            waiting[place, 2] = ready
        top += 1
