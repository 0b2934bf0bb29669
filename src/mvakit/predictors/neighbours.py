"""Averages over the nearest reference events, found through a k-d tree."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.jit import inline, kernel
from mvakit.predictors.base import Predictor
from mvakit.threads import over_rows

_LEAF_POINTS = 128
_CANCELLED = 0.05


class Neighbours(Predictor, kind="neighbours"):
    """The weighted mean of `targets` over the `k` nearest `points`, by Euclidean distance.

    Points that tie for the last places share them equally. Where weights cancel to under 5% of
    their sizes, the sizes serve instead. The mean is clipped to the range of the targets, and
    several outputs, which are class shares, are scaled to a sum of 1. NaN gives NaN.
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
        self.need(self.weights.shape == self.points.shape[:1], "one weight a point")
        self.need(self.targets.ndim == 2 and self.targets.size, "a matrix of targets")
        self.need(len(self.targets) == len(self.points), "one row of targets a point")
        self.need(0 < self.k <= len(self.points), "between one neighbour and all points")

    def score(self, x: Array) -> Array:
        tree, (terms, least, most) = self._tree, self._terms
        sums = np.zeros((len(x), terms.shape[1]))

        def work(rows: slice) -> None:
            _search(x[rows].astype(float, "C"), *tree, terms, self.k, sums[rows])

        over_rows(work, len(x), least=64)
        signed, unsigned = np.hsplit(sums, 2)
        sums = np.where(signed[:, :1] > _CANCELLED * unsigned[:, :1], signed, unsigned)
        with np.errstate(invalid="ignore"):
            means = np.clip(sums[:, 1:] / sums[:, :1], least, most)
            return means / means.cumsum(axis=1)[:, -1:] if self.n_outputs > 1 else means

    @cached_property
    def _tree(self) -> "_Tree":
        return _build(self.points)

    @cached_property
    def _terms(self) -> tuple[Float64, Float64, Float64]:
        """What each point adds to the sums, and the range of the targets."""
        w = self.weights[:, None]
        terms = np.hstack([w, w * self.targets, abs(w), abs(w) * self.targets])
        return np.ascontiguousarray(terms), self.targets.min(axis=0), self.targets.max(axis=0)


class _Tree(NamedTuple):
    """A complete binary tree: node i has the children 2i and 2i + 1, and the root is 1."""

    low: Float32  # nodes by features: the box around a node's points
    high: Float32
    leaves: Float32  # leaves by features by points, so that distances are taken in vectors
    members: Int64  # leaves by points, with -1 for padding


def _build(points: Float32) -> _Tree:
    n, width = points.shape
    n_leaves = 1 << ((n - 1) // _LEAF_POINTS).bit_length()
    size = 16 * -(-n // (16 * n_leaves))  # whole vectors
    low, high = np.zeros((2, 2 * n_leaves, width), np.float32)
    leaves = np.full((n_leaves, width, size), np.nan, np.float32)
    members = np.full((n_leaves, size), -1)
    waiting = [(1, np.arange(n))]
    while waiting:
        node, rows = waiting.pop()
        inside = points[rows]
        low[node], high[node] = inside.min(axis=0), inside.max(axis=0)
        if node >= n_leaves:
            leaves[node - n_leaves, :, : len(rows)] = inside.T
            members[node - n_leaves, : len(rows)] = rows
        else:
            widest = inside[:: max(len(rows) // 256, 1)].var(axis=0, dtype=float).argmax()
            rows = rows[np.argsort(inside[:, widest], kind="stable")]
            waiting += [(2 * node, rows[: len(rows) // 2]), (2 * node + 1, rows[len(rows) // 2 :])]
    return _Tree(low, high, leaves, members)


@inline
def _gap(event: Float64, low: Float32, high: Float32) -> float:
    total = 0.0
    for j in range(len(event)):
        outside = max(low[j] - event[j], event[j] - high[j], 0.0)
        total += outside * outside
    return total


@inline
def _replace_farthest(distances: Float64, nearest: Int64, distance: float, point: int) -> None:
    """In a heap that has the farthest point first."""
    at = 0
    while 2 * at + 1 < len(distances):
        child = 2 * at + 1
        if child + 1 < len(distances) and distances[child + 1] > distances[child]:
            child += 1
        if distances[child] <= distance:
            break
        distances[at], nearest[at] = distances[child], nearest[child]
        at = child
    distances[at], nearest[at] = distance, point


@inline
def _add(total: Float64, terms: Float64, share: float) -> None:
    for j in range(len(total)):
        total[j] += share * terms[j]


@kernel
def _search(
    x: Float64,
    low: Float32,
    high: Float32,
    leaves: Float32,
    members: Int64,
    terms: Float64,
    k: int,
    sums: Float64,
) -> None:
    distances, nearest = np.empty(k), np.empty(k, np.int64)
    found, tied = np.empty(leaves.shape[2]), np.empty(terms.shape[1])
    nodes, gaps = np.empty(64, np.int64), np.empty(64)
    for row in range(len(x)):
        event = x[row]
        if not _gap(event, low[1], high[1]) < np.inf or np.isnan(event).any():
            continue
        distances[:], nearest[:], tied[:], n_tied = np.inf, 0, 0.0, 0
        nodes[0], gaps[0], depth = 1, 0.0, 1
        while depth:
            depth -= 1
            node = nodes[depth]
            if gaps[depth] > distances[0]:
                continue
            if node < len(leaves):
                left = _gap(event, low[2 * node], high[2 * node])
                right = _gap(event, low[2 * node + 1], high[2 * node + 1])
                nearer = 2 * node + (right < left)
                nodes[depth], gaps[depth] = nearer ^ 1, max(left, right)
                nodes[depth + 1], gaps[depth + 1] = nearer, min(left, right)
                depth += 2
                continue
            leaf = node - len(leaves)
            if not _any_within(event, leaves[leaf], distances[0], found):
                continue
            for i in range(len(found)):
                farthest, left_out = distances[0], members[leaf, i]
                if not found[i] <= farthest:
                    continue
                if found[i] < farthest:
                    left_out = nearest[0]
                    _replace_farthest(distances, nearest, found[i], members[leaf, i])
                if distances[0] == farthest:
                    _add(tied, terms[left_out], 1.0)
                    n_tied += 1
                elif n_tied:
                    tied[:], n_tied = 0.0, 0
        places = 0
        for i in range(k):
            last = distances[i] == distances[0]
            places += last
            _add(tied if last else sums[row], terms[nearest[i]], 1.0)
        _add(sums[row], tied, places / (places + n_tied))


@inline
def _any_within(event: Float64, leaf: Float32, reach: float, found: Float64) -> bool:
    """Put the squared distances of a leaf's points into `found`."""
    for i in range(len(found)):
        found[i] = 0.0
    for j in range(len(event)):
        value = event[j]
        for i in range(len(found)):
            found[i] += (value - leaf[j, i]) * (value - leaf[j, i])
    count = 0
    for i in range(len(found)):
        count += found[i] <= reach
    return count > 0
