"""Averages over the nearest reference events, found through a k-d tree."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.predictors.base import Predictor
from mvakit.runtime.jit import inline, kernel
from mvakit.runtime.threads import over_rows

_LEAF_POINTS = 128
_MIN_NET_WEIGHT = 0.05  # as a fraction of the sum of absolute weights


class Neighbours(Predictor, kind="neighbours"):
    """The weighted mean of `targets` over the `k` nearest `points`, by Euclidean distance.

    Points that tie for the last places share those places equally. If the neighbours' weights
    cancel to under 5% of the sum of their absolute values, the absolute values are used instead.
    The mean is clipped to the range of the targets. Several outputs are class fractions, and are
    scaled to a sum of 1. An event with NaN gives NaN.
    """

    points: Float32
    weights: Float64
    targets: Float64
    k: int

    @property
    def n_inputs(self) -> int:
        return self.points.shape[1]

    @property
    def n_outputs(self) -> int:
        return self.targets.shape[1]

    def check(self) -> None:
        self.need(self.points.ndim == 2 and self.points.size, "a matrix of points")
        self.need(np.isfinite(self.points).all(), "finite points")
        self.need(self.weights.shape == self.points.shape[:1], "one weight per point")
        self.need(self.targets.ndim == 2 and self.targets.size, "a matrix of targets")
        self.need(len(self.targets) == len(self.points), "one row of targets per point")
        self.need(0 < self.k <= len(self.points), "between one neighbour and all points")

    def score(self, x: Array) -> Array:
        tree, (terms, lowest, highest) = self._tree, self._terms
        sums = np.zeros((len(x), terms.shape[1]))

        def work(rows: slice) -> None:
            _sum_neighbours(x[rows].astype(float, "C"), *tree, terms, self.k, sums[rows])

        over_rows(work, len(x), least=64)
        signed, unsigned = np.hsplit(sums, 2)
        sums = np.where(signed[:, :1] > _MIN_NET_WEIGHT * unsigned[:, :1], signed, unsigned)
        with np.errstate(invalid="ignore"):
            means = np.clip(sums[:, 1:] / sums[:, :1], lowest, highest)
            return means / means.cumsum(axis=1)[:, -1:] if self.n_outputs > 1 else means

    @cached_property
    def _tree(self) -> "_KDTree":
        return _build_tree(self.points)

    @cached_property
    def _terms(self) -> tuple[Float64, Float64, Float64]:
        """For each point w, w * target, |w| and |w| * target; and the range of the targets."""
        w = self.weights[:, None]
        terms = np.hstack([w, w * self.targets, abs(w), abs(w) * self.targets])
        return np.ascontiguousarray(terms), self.targets.min(axis=0), self.targets.max(axis=0)


class _KDTree(NamedTuple):
    """A complete binary tree: node i has the children 2i and 2i + 1, and the root is 1."""

    low: Float32  # (n_nodes, n_features): the bounding box of each node's points
    high: Float32
    leaves: Float32  # (n_leaves, n_features, leaf_size), so that distances can be vectorised
    members: Int64  # (n_leaves, leaf_size): the index of each point, or -1 for padding


def _build_tree(points: Float32) -> _KDTree:
    n_points, width = points.shape
    n_leaves = 1 << ((n_points - 1) // _LEAF_POINTS).bit_length()
    leaf_size = 16 * -(-n_points // (16 * n_leaves))  # padded to a multiple of the vector width
    low, high = np.zeros((2, 2 * n_leaves, width), np.float32)
    leaves = np.full((n_leaves, width, leaf_size), np.nan, np.float32)
    members = np.full((n_leaves, leaf_size), -1)
    pending = [(1, np.arange(n_points))]
    while pending:
        node, rows = pending.pop()
        inside = points[rows]
        low[node], high[node] = inside.min(axis=0), inside.max(axis=0)
        if node >= n_leaves:
            leaves[node - n_leaves, :, : len(rows)] = inside.T
            members[node - n_leaves, : len(rows)] = rows
        else:
            widest = inside[:: max(len(rows) // 256, 1)].var(axis=0, dtype=float).argmax()
            rows = rows[np.argsort(inside[:, widest], kind="stable")]
            pending += [(2 * node, rows[: len(rows) // 2]), (2 * node + 1, rows[len(rows) // 2 :])]
    return _KDTree(low, high, leaves, members)


@inline
def _box_distance(event: Float64, low: Float32, high: Float32) -> float:
    """The squared distance from an event to the nearest point of a box."""
    total = 0.0
    for j in range(len(event)):
        outside = max(low[j] - event[j], event[j] - high[j], 0.0)
        total += outside * outside
    return total


@inline
def _replace_farthest(distances: Float64, nearest: Int64, distance: float, point: int) -> None:
    """Replace the top of the max-heap of `distances`, and keep `nearest` in the same order."""
    parent = 0
    while 2 * parent + 1 < len(distances):
        child = 2 * parent + 1
        if child + 1 < len(distances) and distances[child + 1] > distances[child]:
            child += 1
        if distances[child] <= distance:
            break
        distances[parent], nearest[parent] = distances[child], nearest[child]
        parent = child
    distances[parent], nearest[parent] = distance, point


@inline
def _add_scaled(total: Float64, terms: Float64, factor: float) -> None:
    for j in range(len(total)):
        total[j] += factor * terms[j]


@kernel
def _sum_neighbours(
    x: Float64,
    low: Float32,
    high: Float32,
    leaves: Float32,
    members: Int64,
    terms: Float64,
    k: int,
    sums: Float64,
) -> None:
    """Add up the `terms` of each event's `k` nearest points.

    `x` has the shape (n_events, n_features), `terms` (n_points, n_terms) and `sums`
    (n_events, n_terms). The four arrays after `x` are the fields of `_KDTree`. `tied` sums the
    terms of the points that are as far as the k-th nearest but found no place in the heap.
    """
    distances, nearest = np.empty(k), np.empty(k, np.int64)
    leaf_distances, tied = np.empty(leaves.shape[2]), np.empty(terms.shape[1])
    stack, stack_distances = np.empty(64, np.int64), np.empty(64)
    for row in range(len(x)):
        event = x[row]
        if not _box_distance(event, low[1], high[1]) < np.inf or np.isnan(event).any():
            continue
        distances[:], nearest[:], tied[:], n_tied = np.inf, 0, 0.0, 0
        stack[0], stack_distances[0], depth = 1, 0.0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if stack_distances[depth] > distances[0]:
                continue
            if node < len(leaves):
                left = _box_distance(event, low[2 * node], high[2 * node])
                right = _box_distance(event, low[2 * node + 1], high[2 * node + 1])
                nearer = 2 * node + (right < left)
                stack[depth], stack_distances[depth] = nearer ^ 1, max(left, right)
                stack[depth + 1], stack_distances[depth + 1] = nearer, min(left, right)
                depth += 2
                continue
            leaf = node - len(leaves)
            if not _any_within(event, leaves[leaf], distances[0], leaf_distances):
                continue
            for i in range(len(leaf_distances)):
                farthest, left_out = distances[0], members[leaf, i]
                if not leaf_distances[i] <= farthest:
                    continue
                if leaf_distances[i] < farthest:
                    left_out = nearest[0]
                    _replace_farthest(distances, nearest, leaf_distances[i], members[leaf, i])
                if distances[0] == farthest:
                    _add_scaled(tied, terms[left_out], 1.0)
                    n_tied += 1
                elif n_tied:
                    tied[:], n_tied = 0.0, 0
        n_last_places = 0
        for i in range(k):
            is_last = distances[i] == distances[0]
            n_last_places += is_last
            _add_scaled(tied if is_last else sums[row], terms[nearest[i]], 1.0)
        _add_scaled(sums[row], tied, n_last_places / (n_last_places + n_tied))


@inline
def _any_within(
    event: Float64, leaf: Float32, max_distance: float, leaf_distances: Float64
) -> bool:
    """Fill in the squared distances to a leaf's points, and say whether any is near enough."""
    for i in range(len(leaf_distances)):
        leaf_distances[i] = 0.0
    for j in range(len(event)):
        value = event[j]
        for i in range(len(leaf_distances)):
            leaf_distances[i] += (value - leaf[j, i]) * (value - leaf[j, i])
    count = 0
    for i in range(len(leaf_distances)):
        count += leaf_distances[i] <= max_distance
    return count > 0
