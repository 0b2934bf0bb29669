"""Averages over the nearest reference events, found through a k-d tree."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.predictors.base import Predictor
from mvakit.predictors.neighbour_distances import (
    POINTS_AT_ONCE,
    any_within,
    box_distance,
    roughly_within,
)
from mvakit.runtime import threads
from mvakit.runtime.jit import inline, kernel

_LEAF_POINTS, _EVENTS_TOGETHER = 128, 128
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

        def work(start: int) -> None:
            rows = slice(start, start + step)
            _sum_neighbours(x[rows].astype(float, "C"), *tree, terms, self.k, sums[rows])

        # Some events take far longer than others, so each thread gets several parts.
        step = _EVENTS_TOGETHER * (len(x) // (8 * _EVENTS_TOGETHER * threads.count()) + 1)
        threads.parallel(work, range(0, len(x), step))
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


class _Found(NamedTuple):
    """The nearest points so far, with a row for each event of a group."""

    distances: Float64  # a max-heap
    nearest: Int64
    tied: Float64  # the terms of the points left out, though they are as near as the farthest
    n_tied: Int64


def _build_tree(points: Float32) -> _KDTree:
    n_points, width = points.shape
    n_leaves = 1 << ((n_points - 1) // _LEAF_POINTS).bit_length()
    leaf_size = POINTS_AT_ONCE * -(-n_points // (POINTS_AT_ONCE * n_leaves))
    leaves = np.full((n_leaves, width, leaf_size), np.nan, np.float32)
    members = np.full((n_leaves, leaf_size), -1)
    by_feature, pending = np.ascontiguousarray(points.T), [(1, np.arange(n_points))]
    while pending:
        node, rows = pending.pop()
        if node >= n_leaves:
            leaves[node - n_leaves, :, : len(rows)] = points.take(rows, axis=0).T
            members[node - n_leaves, : len(rows)] = rows
        else:
            some = by_feature.take(rows[:: max(len(rows) // 128, 1)], axis=1)
            widest, half = some.var(axis=1, dtype=float).argmax(), len(rows) // 2
            rows = rows[np.argpartition(by_feature[widest].take(rows), half)]
            pending += [(2 * node, rows[:half]), (2 * node + 1, rows[half:])]
    return _KDTree(_node_bounds(np.fmin, leaves), _node_bounds(np.fmax, leaves), leaves, members)


def _node_bounds(ufunc: np.ufunc, leaves: Float32) -> Float32:
    levels = [ufunc.reduce(leaves, axis=2)]
    while len(levels[0]) > 1:
        levels.insert(0, ufunc(levels[0][::2], levels[0][1::2]))
    return np.concatenate([levels[0], *levels])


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
    (n_events, n_terms). The four arrays after `x` are the fields of `_KDTree`.

    A group of events goes through the tree together, so that each leaf is loaded once for all. Each
    event meets its leaves in an order that does not depend on the others.
    """
    size, n_levels = min(len(x), _EVENTS_TOGETHER), int(np.log2(len(leaves))) + 1
    distances, nearest = np.empty((size, k)), np.empty((size, k), np.int64)
    tied, n_tied = np.empty((size, terms.shape[1])), np.empty(size, np.int64)
    found, leaf_distances = _Found(distances, nearest, tied, n_tied), np.empty(leaves.shape[2])
    # An event's home is a node with enough points to give a first bound on the distance.
    home_leaves = min(1 << int(np.ceil(np.log2(max(3 * k / leaves.shape[2], 1)))), len(leaves))
    n_homes, home = len(leaves) // home_leaves, np.empty(size, np.int64)
    # Row l + 1 lists the events that may have a neighbour in the current node of the level l.
    active, n_active = np.empty((n_levels + 1, size), np.int64), np.zeros(n_levels + 1, np.int64)
    # Most leaves are ruled out in float32, with room for its rounding.
    rounded, room = np.empty((size, x.shape[1]), np.float32), np.empty(size)
    for first in range(0, len(x), _EVENTS_TOGETHER):
        events, n_active[0] = x[first : first + size], 0
        distances[:], nearest[:], tied[:], n_tied[:] = np.inf, 0, 0.0, 0
        for e in range(len(events)):
            if not box_distance(events, e, low, high, 1) < np.inf:
                continue
            active[0, n_active[0]], node = e, 1
            n_active[0] += 1
            room[e] = 1 + 2.0**-22 * (x.shape[1] + 2)
            for j in range(x.shape[1]):
                rounded[e, j] = events[e, j]
                room[e] = room[e] if rounded[e, j] == events[e, j] else np.inf
            while node < n_homes:
                left = box_distance(events, e, low, high, 2 * node)
                node = 2 * node + (box_distance(events, e, low, high, 2 * node + 1) < left)
            home[e] = node - n_homes
            for leaf in range(home[e] * home_leaves, (home[e] + 1) * home_leaves):
                if any_within(events, e, leaves, leaf, distances[e, 0], leaf_distances):
                    _take_nearer(found, e, leaf_distances, members[leaf], terms)
        node, level = 1, 0
        while node:
            n_active[level + 1], leaf = 0, node - len(leaves)
            for place in range(n_active[level]):
                e = active[level, place]
                if box_distance(events, e, low, high, node) > distances[e, 0]:
                    continue
                if leaf < 0:
                    active[level + 1, n_active[level + 1]] = e
                    n_active[level + 1] += 1
                elif (
                    leaf // home_leaves != home[e]
                    and roughly_within(
                        rounded, e, leaves, leaf, (distances[e, 0] + 1e-30) * room[e]
                    )
                    and any_within(events, e, leaves, leaf, distances[e, 0], leaf_distances)
                ):
                    _take_nearer(found, e, leaf_distances, members[leaf], terms)
            if n_active[level + 1]:
                node, level = 2 * node, level + 1
            else:  # go on with the next node to the right
                while node & 1:
                    node, level = node >> 1, level - 1
                node += node > 0
        for e in active[0, : n_active[0]]:
            n_last_places = 0
            for i in range(k):
                is_last = distances[e, i] == distances[e, 0]
                n_last_places += is_last
                _add_scaled(tied[e] if is_last else sums[first + e], terms[nearest[e, i]], 1.0)
            _add_scaled(sums[first + e], tied[e], n_last_places / (n_last_places + n_tied[e]))


@kernel
def _take_nearer(
    found: _Found, e: int, leaf_distances: Float64, members: Int64, terms: Float64
) -> None:
    distances, nearest, tied = found.distances[e], found.nearest[e], found.tied[e]
    for i in range(len(leaf_distances)):
        farthest, left_out = distances[0], members[i]
        if not leaf_distances[i] <= farthest:
            continue
        if leaf_distances[i] < farthest:
            left_out = nearest[0]
            _replace_farthest(distances, nearest, leaf_distances[i], members[i])
        if distances[0] == farthest:
            _add_scaled(tied, terms[left_out], 1.0)
            found.n_tied[e] += 1
        elif found.n_tied[e]:
            tied[:], found.n_tied[e] = 0.0, 0
