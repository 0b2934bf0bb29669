"""The state of a Hoeffding tree between chunks."""

from copy import deepcopy
from math import prod
from typing import Self

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32
from mvakit.errors import Error
from mvakit.methods.data import check_totals
from mvakit.methods.hoeffding import adapting, growth
from mvakit.methods.hoeffding.growth import EDGE_BLOCK, QUEUE_LENGTH, GrowingTree
from mvakit.methods.hoeffding.leaves import to_predictor
from mvakit.methods.hoeffding.splitting import HoeffdingParams
from mvakit.predictors.base import Predictor
from mvakit.runtime.threads import over_rows, parallel

_VALUES_PER_BLOCK = 1 << 20


class StreamingTree:
    """A Hoeffding tree that is being grown, with the bin edges of its features."""

    _BINNING_EVENTS = 10_000  # the first events are held back, to fix the bins from them

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        n_bins: int,
        megabytes: float,
        params: HoeffdingParams,
        smoothing: float,
        naive_bayes: bool,
    ) -> None:
        histogram_shape = n_classes + 1, n_bins + 1, n_features
        node_values = n_classes + 9 + adapting.n_test_sums(n_classes)
        term_shape = self._term_shape(n_features, n_classes)
        leaf_bytes = 8 * (prod(histogram_shape) + prod(term_shape) + 2 * node_values)
        leaf_bytes += QUEUE_LENGTH * (n_features + 9)
        self.max_leaves = int(min(1e6 * megabytes / leaf_bytes, 2**30))
        if self.max_leaves < 2:
            raise Error(
                f"max_megabytes={megabytes} leaves no room for a split, as a leaf takes "
                f"{leaf_bytes / 1e6:.3g}. Raise it, or lower max_bins."
            )
        self.params, self.n_bins = params, n_bins
        self.smoothing, self.naive_bayes = smoothing, naive_bayes
        self.weight_unit = 0.0  # the first event's |weight|, by which all weights are divided
        self.class_totals, self.classes_seen = np.zeros(n_classes), np.zeros(n_classes, bool)
        self.waiting: list[tuple[Array, ...]] = []
        self.n_waiting = 0
        self.edges: Float32 | None = None
        self.tree = _seedling(histogram_shape, term_shape, params.grace_period)

    def update(self, x: Float32, y: Int32, w: Float64) -> None:
        """Learn from a chunk, which must hold at least one event and no weight of zero."""
        self.weight_unit = self.weight_unit or abs(w[0])
        w = w / self.weight_unit
        if self.edges is None:
            room = self._BINNING_EVENTS - self.n_waiting
            self._count(y[:room], w[:room])
            self._hold_back(x[:room], y[:room], w[:room])
            x, y, w = x[room:], y[room:], w[room:]
            if self.n_waiting < self._BINNING_EVENTS:
                return
            self._fix_bins()
        self._learn(x, y, w)

    def class_mix(self) -> Float64:
        """Each class's share of the weight, times the weight of a typical event."""
        nodes = self.tree.nodes[: self.tree.n_nodes[0]]
        sums = self.tree.totals[: len(nodes)][nodes[:, growth.LEFT] == 0].sum(axis=0)
        shares = self.class_totals.clip(0) / (self.class_totals.clip(0).sum() or 1)
        return shares * sums[-1] / (np.abs(sums[:-1]).sum() or 1)

    def settled(self) -> Self:
        """The tree with all waiting events added. If there are any, it is a copy."""
        if not self.n_waiting:
            return self
        copy = deepcopy(self)
        copy._settle()
        return copy

    def to_predictor(self, classes: tuple[str, ...]) -> Predictor:
        """The present tree as a predictor of each class's probability, or the second's of two."""
        if not (seen := np.flatnonzero(self.classes_seen)).size:
            raise Error("No event with a weight has come yet, so there is nothing to predict from.")
        totals = self.class_totals[seen] * self.weight_unit
        check_totals(np.arange(len(seen)), totals, tuple(classes[k] for k in seen))
        return self._with_bins()._predictor()

    def feature_importances(self) -> Float64:
        gains = self._with_bins().tree.gains
        return gains / (gains.sum() or 1)

    def _with_bins(self) -> Self:
        """Until the bins are fixed, the waiting events grow a copy, and training is unaffected."""
        return self.settled() if self.edges is None else self

    def _settle(self) -> None:
        self._fix_bins()

    def _learn(self, x: Float32, y: Int32, w: Float64) -> None:
        self._count(y, w)
        self._add_events(x, y, w)

    def _predictor(self) -> Predictor:
        assert self.edges is not None
        options = self.smoothing, self.naive_bayes
        return to_predictor(self.tree, self.edges, self.class_totals, *options)

    def _term_shape(self, n_features: int, n_classes: int) -> tuple[int, int, int, int]:
        """That of `GrowingTree.shared`, which only an adaptive tree fills."""
        return 2, 0, 0, 0

    def _count(self, y: Int32, w: Float64) -> None:
        self.classes_seen[y] = True
        self.class_totals += np.bincount(y, w, len(self.class_totals))

    def _hold_back(self, x: Float32, y: Int32, w: Float64) -> None:
        self.waiting.append((x.copy(), y.copy(), w.copy()))
        self.n_waiting += len(x)

    def _take_waiting(self) -> tuple[Array, ...]:
        events = tuple(map(np.concatenate, zip(*self.waiting, strict=True)))
        self.waiting, self.n_waiting = [], 0
        return events

    def _fix_bins(self) -> None:
        x, y, w = self._take_waiting()
        self._choose_edges(x, w)
        self._add_events(x, y, w)

    def _choose_edges(self, x: Float32, w: Float64) -> None:
        self.edges = np.stack(
            parallel(lambda column: _bin_edges(column, np.abs(w), self.n_bins), x.T)
        )

    def _add_events(self, x: Float32, y: Int32, w: Float64) -> None:
        step = max(_VALUES_PER_BLOCK // x.shape[1], 1)
        for start in range(0, len(x), step):
            self._add_binned(*self._bin_and_route(x[start : start + step]), y[start:], w[start:])

    def _add_binned(self, bins: Array, leaves: Array, y: Int32, w: Float64) -> None:
        done = 0
        while done < len(bins):
            events = bins[done:], leaves[done:], y[done:], w[done:]
            done += growth.add_events(self.tree, *events, self.params, self.max_leaves)
            self.make_room((self.tree.n_nodes[0] + 1) // 2)

    def _bin_and_route(self, x: Float32) -> tuple[Array, Array]:
        bins, leaves = np.empty(x.shape, np.uint8), np.empty(len(x), np.uint32)

        def prepare(rows: slice) -> None:
            growth.to_bins(x[rows], self.edges, self.n_bins, bins[rows])
            growth.route(self.tree.nodes, bins[rows], self.n_bins, leaves[rows])

        over_rows(prepare, len(x))
        return bins, leaves

    def make_room(self, n_leaves: int) -> None:
        """Enlarge the arrays, unless they can hold a leaf more than this or may not grow."""
        tree = self.tree
        if n_leaves >= len(tree.histograms) < self.max_leaves:
            n = min(8 * n_leaves, self.max_leaves)
            by_node = (_enlarged(array, 2 * n) for array in (tree.nodes, tree.totals, tree.tests))
            by_leaf = (_enlarged(array, n) for array in tree.by_leaf)
            self.tree = GrowingTree(tree.n_nodes, tree.gains, tree.shared, *by_node, *by_leaf)


def _seedling(
    histogram_shape: tuple[int, int, int], term_shape: tuple[int, ...], grace_period: int
) -> GrowingTree:
    n_sums, _, n_features = histogram_shape
    nodes = np.zeros((2, 8), np.int64)
    nodes[0, growth.NEXT_ATTEMPT] = grace_period
    return GrowingTree(
        n_nodes=np.ones(1, np.int64),
        gains=np.zeros(n_features),
        shared=np.zeros(term_shape),
        nodes=nodes,
        totals=np.zeros((2, n_sums)),
        tests=np.zeros((2, adapting.n_test_sums(n_sums - 1))),
        histograms=np.zeros((1, *histogram_shape)),
        queued_bins=np.zeros((1, QUEUE_LENGTH, n_features), np.uint8),
        queued_labels=np.zeros((1, QUEUE_LENGTH), np.uint8),
        queued_weights=np.zeros((1, QUEUE_LENGTH)),
        terms=np.zeros((1, *term_shape)),
    )


def _enlarged(array: Array, length: int) -> Array:
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _bin_edges(values: Float32, abs_weight: Float64, n_bins: int) -> Float32:
    """The upper edge of each bin, padded with infinity.

    An edge lies halfway between a quantile, weighted by |weight|, and the next larger value.
    """
    present = ~np.isnan(values)
    distinct, index = np.unique(values[present], return_inverse=True)
    ends = np.arange(len(distinct) - 1)
    if len(distinct) > n_bins:
        running = np.cumsum(np.bincount(index, abs_weight[present]))
        ends = np.searchsorted(running, running[-1] * np.arange(1, n_bins) / n_bins)
        ends = np.unique(np.minimum(ends, len(distinct) - 2))
    with np.errstate(invalid="ignore"):
        middle = distinct[ends] / 2 + distinct[ends + 1] / 2
    edges = np.full(n_bins + -n_bins % EDGE_BLOCK, np.inf, np.float32)
    edges[: len(ends)] = np.where(middle < distinct[ends + 1], middle, distinct[ends])
    return edges
