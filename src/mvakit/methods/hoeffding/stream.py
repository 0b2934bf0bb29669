"""The state of a Hoeffding tree between chunks."""

from copy import deepcopy

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32
from mvakit.errors import Error
from mvakit.methods.data import check_totals
from mvakit.methods.hoeffding import growth
from mvakit.methods.hoeffding.growth import Rules, Sapling
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.assemble import Tree, assemble
from mvakit.threads import over_rows

WARM_UP = 10_000  # events that wait until they have fixed the bins
_VALUES_A_BLOCK = 1 << 21


class Stream:
    def __init__(
        self, n_features: int, n_classes: int, n_bins: int, megabytes: float, rules: Rules
    ) -> None:
        leaf = n_features, n_bins + 1, n_classes + 1
        leaf_bytes = 8 * (int(np.prod(leaf)) + 2 * (n_classes + 9))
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
        size = np.ones(1, np.int64)
        self.tree = Sapling(size, nodes, totals, np.zeros(n_features), np.zeros((1, *leaf)))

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

    def forest(self, classes: tuple[str, ...]) -> Forest:
        """The tree as it stands. It gives each class's probability, or the second's of two."""
        if not (seen := np.flatnonzero(self.classes_seen)).size:
            raise Error("No event with a weight has come yet, so there is nothing to predict from.")
        totals = self.class_totals[seen] * self.unit
        check_totals(np.arange(len(seen)), totals, tuple(classes[k] for k in seen))
        tree, edges = self._so_far()
        nodes, totals = tree.nodes[: tree.size[0]], tree.totals[: tree.size[0], :-1]
        feature, left = nodes[:, growth.FEATURE], nodes[:, growth.LEFT]
        purity = _purities(totals, left)
        member = Tree(
            feature=np.where(left > 0, feature, -1),
            threshold=edges[feature, nodes[:, growth.CUT]],
            left=left,
            right=left + 1,
            value=purity[:, 1:] if len(classes) == 2 else purity,
            missing_left=nodes[:, growth.MISSING_LEFT],
            cover=_cover(totals.sum(axis=1), left),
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
            bins = self._binned(x[start : start + step])
            while done < start + len(bins):
                events = bins[done - start :], y[done:], w[done:]
                done += growth.absorb(self.tree, *events, self.rules, self.most_leaves)
                self._make_room()

    def _binned(self, x: Float32) -> Array:
        bins, tables = np.empty(x.shape, np.uint8), (self.edges, self.n_bins)
        over_rows(lambda rows: growth.to_bins(x[rows], *tables, bins[rows]), len(x))
        return bins

    def _make_room(self) -> None:
        size, nodes, totals, gains, histograms = self.tree
        if (size[0] + 1) // 2 == len(histograms) < self.most_leaves:
            n = min(4 * len(histograms), self.most_leaves)
            grown = _enlarged(nodes, 2 * n), _enlarged(totals, 2 * n)
            self.tree = Sapling(size, *grown, gains, _enlarged(histograms, n))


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
    edges = np.full(n_bins, np.inf, np.float32)
    edges[: len(ends)] = np.where(middle < distinct[ends + 1], middle, distinct[ends])
    return edges


def _purities(totals: Float64, left: Array) -> Float64:
    """Clipped after summing. A node whose weights cancel takes its parent's."""
    clipped, empty = np.maximum(totals, 0), totals.sum(axis=1) <= 0
    purity = clipped / np.where(empty, 1, clipped.sum(axis=1))[:, None]
    parent, splits = np.zeros(len(left), np.int64), np.flatnonzero(left)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    for node in np.flatnonzero(empty):
        purity[node] = purity[parent[node]]
    return purity


def _cover(weights: Float64, left: Array) -> Float64:
    """A split stops counting events, so its count is that of its leaves."""
    for node in np.flatnonzero(left)[::-1]:
        weights[node] = weights[left[node]] + weights[left[node] + 1]
    return weights
