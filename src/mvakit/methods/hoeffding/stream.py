"""The state of a Hoeffding tree between chunks."""

from copy import deepcopy

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32
from mvakit.errors import Error
from mvakit.methods.data import check_totals
from mvakit.methods.hoeffding import growth
from mvakit.methods.hoeffding.growth import QUEUE, WINDOW, Sapling
from mvakit.methods.hoeffding.splitting import Rules
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.assemble import Tree, assemble
from mvakit.threads import over_rows

WARM_UP = 10_000  # events that wait until they have fixed the bins
_VALUES_A_BLOCK = 1 << 20


class Stream:
    def __init__(
        self, n_features: int, n_classes: int, n_bins: int, megabytes: float, rules: Rules
    ) -> None:
        leaf = n_classes + 1, n_bins + 1, n_features
        leaf_bytes = 8 * (int(np.prod(leaf)) + 2 * (n_classes + 9)) + QUEUE * (n_features + 9)
        self.most_leaves = int(min(1e6 * megabytes / leaf_bytes, 2**30))
        if self.most_leaves < 2:
            raise Error(
                f"max_megabytes={megabytes} leaves no room for a split, as a leaf takes "
                f"{leaf_bytes / 1e6:.3g}. Raise it, or lower max_bins."
            )
        self.rules, self.n_bins = rules, n_bins
        self.unit = 0.0  # the size of the first weight, by which all are divided
        self.class_totals, self.classes_seen = np.zeros(n_classes), np.zeros(n_classes, bool)
        self.waiting: list[tuple[Array, ...]] = []
        self.n_waiting = 0
        self.edges: Float32 | None = None
        nodes, totals = np.zeros((2, 8), np.int64), np.zeros((2, n_classes + 1))
        nodes[0, growth.NEXT_LOOK] = rules.grace_period
        room = 1, QUEUE
        queue = np.zeros((*room, n_features), "u1"), np.zeros(room, "u1"), np.zeros(room)
        size, gains = np.ones(1, np.int64), np.zeros(n_features)
        self.tree = Sapling(size, gains, nodes, totals, np.zeros((1, *leaf)), *queue)

    def feed(self, x: Float32, y: Int32, w: Float64) -> None:
        """At least one event, and none of weight zero."""
        self.unit = self.unit or abs(w[0])
        w = w / self.unit
        self.class_totals += np.bincount(y, w, len(self.class_totals))
        self.classes_seen[y] = True
        if self.edges is None:
            room = WARM_UP - self.n_waiting
            self.waiting.append((x[:room].copy(), y[:room].copy(), w[:room].copy()))
            self.n_waiting += len(x[:room])
            x, y, w = x[room:], y[room:], w[room:]
            if self.n_waiting == WARM_UP:
                self._start()
        self._absorb(x, y, w)

    def forest(self, classes: tuple[str, ...], smoothing: float) -> Forest:
        """The tree as it stands. It gives each class's probability, or the second's of two."""
        if not (seen := np.flatnonzero(self.classes_seen)).size:
            raise Error("No event with a weight has come yet, so there is nothing to predict from.")
        totals = self.class_totals[seen] * self.unit
        check_totals(np.arange(len(seen)), totals, tuple(classes[k] for k in seen))
        tree, edges = self._so_far()
        nodes, totals = tree.nodes[: tree.size[0]], tree.totals[: tree.size[0]].copy()
        feature, left = nodes[:, growth.FEATURE], nodes[:, growth.LEFT]
        totals[0, :-1] = self.class_totals
        purity = _purities(totals, left, smoothing)
        member = Tree(
            feature=np.where(left > 0, feature, -1),
            threshold=edges[feature, nodes[:, growth.CUT]],
            left=left,
            right=left + 1,
            value=purity[:, 1:] if len(classes) == 2 else purity,
            missing_left=nodes[:, growth.MISSING_LEFT],
            cover=totals[:, :-1].sum(axis=1),
        )
        return assemble([member], len(edges), np.zeros(np.shape(member.value)[1]))

    def gain_shares(self) -> Float64:
        gains = self._so_far()[0].gains
        return gains / (gains.sum() or 1)

    def _so_far(self) -> tuple[Sapling, Float32]:
        """Events that still wait grow a tree of their own, so that asking changes nothing."""
        if self.edges is not None:
            return self.tree, self.edges
        early = deepcopy(self)
        early._start()
        return early._so_far()

    def _start(self) -> None:
        x, y, w = map(np.concatenate, zip(*self.waiting, strict=True))
        self.edges = np.stack([_edges(column, np.abs(w), self.n_bins) for column in x.T])
        self.waiting = []
        self._absorb(x, y, w)

    def _absorb(self, x: Float32, y: Int32, w: Float64) -> None:
        step, done = max(_VALUES_A_BLOCK // x.shape[1], 1), 0
        for start in range(0, len(x), step):
            bins, leaves = self._routed(x[start : start + step])
            while done < start + len(bins):
                events = bins[done - start :], leaves[done - start :], y[done:], w[done:]
                done += growth.absorb(self.tree, *events, self.rules, self.most_leaves)
                self._make_room()

    def _routed(self, x: Float32) -> tuple[Array, Array]:
        bins, leaves = np.empty(x.shape, np.uint8), np.empty(len(x), np.uint32)

        def prepare(rows: slice) -> None:
            growth.to_bins(x[rows], self.edges, self.n_bins, bins[rows])
            growth.route(self.tree.nodes, bins[rows], self.n_bins, leaves[rows])

        over_rows(prepare, len(x))
        return bins, leaves

    def _make_room(self) -> None:
        size, gains, nodes, totals = self.tree[:4]
        by_leaf: tuple[Array, ...] = self.tree[4:]
        if (size[0] + 1) // 2 == len(by_leaf[0]) < self.most_leaves:
            n = min(8 * len(by_leaf[0]), self.most_leaves)
            by_node = _enlarged(nodes, 2 * n), _enlarged(totals, 2 * n)
            self.tree = Sapling(size, gains, *by_node, *(_enlarged(a, n) for a in by_leaf))


def _enlarged(array: Array, length: int) -> Array:
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _edges(values: Float32, size: Float64, n_bins: int) -> Float32:
    """The upper end of each bin: midway past a quantile by |weight|, then infinity."""
    present = ~np.isnan(values)
    distinct, index = np.unique(values[present], return_inverse=True)
    ends = np.arange(len(distinct) - 1)
    if len(distinct) > n_bins:
        running = np.cumsum(np.bincount(index, size[present]))
        ends = np.searchsorted(running, running[-1] * np.arange(1, n_bins) / n_bins)
        ends = np.unique(np.minimum(ends, len(distinct) - 2))
    with np.errstate(invalid="ignore"):
        middle = distinct[ends] / 2 + distinct[ends + 1] / 2
    edges = np.full(n_bins + -n_bins % WINDOW, np.inf, np.float32)
    edges[: len(ends)] = np.where(middle < distinct[ends + 1], middle, distinct[ends])
    return edges


def _purities(totals: Float64, left: Array, smoothing: float) -> Float64:
    """Clipped after summing, then mixed with `smoothing` events' worth of the parent's.

    A split has stopped counting events, so below the root its `totals` become its leaves'.
    """
    levels = [np.flatnonzero(left[:1])]
    while len(levels[-1]):
        children = np.r_[left[levels[-1]], left[levels[-1]] + 1]
        levels.append(children[left[children] > 0])
    for splits in reversed(levels[1:]):
        totals[splits] = totals[left[splits]] + totals[left[splits] + 1]
    clipped, weight = np.maximum(totals[:, :-1], 0), totals[:, :-1].sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        trust = np.where(weight > 0, 1 / (1 + smoothing * totals[:, -1] / weight**2), 0)[:, None]
        purity = np.nan_to_num(clipped / clipped.sum(axis=1, keepdims=True))
    for splits in levels:
        for side in (left[splits], left[splits] + 1):
            purity[side] = trust[side] * purity[side] + (1 - trust[side]) * purity[splits]
    return np.minimum(purity, 1)
