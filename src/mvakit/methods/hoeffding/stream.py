"""The state of a Hoeffding tree between chunks."""

from copy import deepcopy

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32
from mvakit.errors import Error
from mvakit.methods.data import check_totals
from mvakit.methods.hoeffding import growth
from mvakit.methods.hoeffding.growth import EDGE_BLOCK, QUEUE_LENGTH, GrowingTree
from mvakit.methods.hoeffding.leaves import to_predictor
from mvakit.methods.hoeffding.splitting import HoeffdingParams
from mvakit.predictors.base import Predictor
from mvakit.runtime.threads import over_rows, parallel

_BINNING_EVENTS = 10_000  # the first events are held back, to fix the bins from them
_VALUES_PER_BLOCK = 1 << 20


class StreamingTree:
    """A Hoeffding tree that is being grown, with the bin edges of its features."""

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        n_bins: int,
        megabytes: float,
        params: HoeffdingParams,
    ) -> None:
        histogram_shape = n_classes + 1, n_bins + 1, n_features
        leaf_bytes = 8 * (int(np.prod(histogram_shape)) + 2 * (n_classes + 9)) + QUEUE_LENGTH * (
            n_features + 9
        )
        self.max_leaves = int(min(1e6 * megabytes / leaf_bytes, 2**30))
        if self.max_leaves < 2:
            raise Error(
                f"max_megabytes={megabytes} leaves no room for a split, as a leaf takes "
                f"{leaf_bytes / 1e6:.3g}. Raise it, or lower max_bins."
            )
        self.params, self.n_bins = params, n_bins
        self.weight_unit = 0.0  # the first event's |weight|, by which all weights are divided
        self.class_totals, self.classes_seen = np.zeros(n_classes), np.zeros(n_classes, bool)
        self.waiting: list[tuple[Array, ...]] = []
        self.n_waiting = 0
        self.edges: Float32 | None = None
        nodes, totals = np.zeros((2, 8), np.int64), np.zeros((2, n_classes + 1))
        nodes[0, growth.NEXT_ATTEMPT] = params.grace_period
        queue_shape = 1, QUEUE_LENGTH
        queue = (
            np.zeros((*queue_shape, n_features), "u1"),
            np.zeros(queue_shape, "u1"),
            np.zeros(queue_shape),
        )
        n_nodes, gains = np.ones(1, np.int64), np.zeros(n_features)
        self.tree = GrowingTree(
            n_nodes, gains, nodes, totals, np.zeros((1, *histogram_shape)), *queue
        )

    def update(self, x: Float32, y: Int32, w: Float64) -> None:
        """Learn from a chunk, which must hold at least one event and no weight of zero."""
        self.weight_unit = self.weight_unit or abs(w[0])
        w = w / self.weight_unit
        self.class_totals += np.bincount(y, w, len(self.class_totals))
        self.classes_seen[y] = True
        if self.edges is None:
            room = _BINNING_EVENTS - self.n_waiting
            self.waiting.append((x[:room].copy(), y[:room].copy(), w[:room].copy()))
            self.n_waiting += len(x[:room])
            x, y, w = x[room:], y[room:], w[room:]
            if self.n_waiting == _BINNING_EVENTS:
                self._fix_bins()
        self._add_events(x, y, w)

    def to_predictor(
        self, classes: tuple[str, ...], smoothing: float, naive_bayes: bool
    ) -> Predictor:
        """The present tree as a predictor of each class's probability, or the second's of two."""
        if not (seen := np.flatnonzero(self.classes_seen)).size:
            raise Error("No event with a weight has come yet, so there is nothing to predict from.")
        totals = self.class_totals[seen] * self.weight_unit
        check_totals(np.arange(len(seen)), totals, tuple(classes[k] for k in seen))
        return to_predictor(*self._current_tree(), self.class_totals, smoothing, naive_bayes)

    def feature_importances(self) -> Float64:
        gains = self._current_tree()[0].gains
        return gains / (gains.sum() or 1)

    def _current_tree(self) -> tuple[GrowingTree, Float32]:
        """The tree and its bin edges.

        If the bins are not fixed yet, the waiting events grow a copy, so that this call has no
        effect on later training.
        """
        if self.edges is not None:
            return self.tree, self.edges
        provisional = deepcopy(self)
        provisional._fix_bins()
        return provisional._current_tree()

    def _fix_bins(self) -> None:
        x, y, w = map(np.concatenate, zip(*self.waiting, strict=True))
        self.edges = np.stack(
            parallel(lambda column: _bin_edges(column, np.abs(w), self.n_bins), x.T)
        )
        self.waiting = []
        self._add_events(x, y, w)

    def _add_events(self, x: Float32, y: Int32, w: Float64) -> None:
        step, done = max(_VALUES_PER_BLOCK // x.shape[1], 1), 0
        for start in range(0, len(x), step):
            bins, leaves = self._bin_and_route(x[start : start + step])
            while done < start + len(bins):
                events = bins[done - start :], leaves[done - start :], y[done:], w[done:]
                done += growth.add_events(self.tree, *events, self.params, self.max_leaves)
                self._make_room()

    def _bin_and_route(self, x: Float32) -> tuple[Array, Array]:
        bins, leaves = np.empty(x.shape, np.uint8), np.empty(len(x), np.uint32)

        def prepare(rows: slice) -> None:
            growth.to_bins(x[rows], self.edges, self.n_bins, bins[rows])
            growth.route(self.tree.nodes, bins[rows], self.n_bins, leaves[rows])

        over_rows(prepare, len(x))
        return bins, leaves

    def _make_room(self) -> None:
        n_nodes, gains, nodes, totals = self.tree[:4]
        by_leaf: tuple[Array, ...] = self.tree[4:]
        if (n_nodes[0] + 1) // 2 == len(by_leaf[0]) < self.max_leaves:
            n = min(8 * len(by_leaf[0]), self.max_leaves)
            by_node = _enlarged(nodes, 2 * n), _enlarged(totals, 2 * n)
            self.tree = GrowingTree(n_nodes, gains, *by_node, *(_enlarged(a, n) for a in by_leaf))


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
