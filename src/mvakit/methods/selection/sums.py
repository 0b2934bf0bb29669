"""Sums over blocks of events, taken once, from which any union of blocks has its statistics."""

from functools import cached_property, partial

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.jit import kernel
from mvakit.methods import moments
from mvakit.methods.data import TrainingSet
from mvakit.methods.selection.base import filled, highest
from mvakit.threads import parallel

_BATCH_VALUES = 1 << 24  # of products kept from one pass over the events


class BlockSums:
    """Products of features come a batch of columns at a time, as `Union.correlations` asks."""

    def __init__(self, data: TrainingSet, blocks: list[Int64]) -> None:
        self.x, self.w, self.blocks, self.has_classes = filled(data), data.w, blocks, data.n_classes
        self.origin = np.median(self.x[:: max(len(data) // 100, 1)].astype(float), axis=0)
        target = (
            np.zeros(len(data)) if data.classes else data.y - np.average(data.y, weights=data.w)
        )
        groups = data.y.astype(np.int32) if data.classes else np.zeros(len(data), np.int32)
        n_groups, width = data.n_classes or 1, len(self.origin)
        # By block, class, the factors (1, x, x², x·y, y, y², w), and feature.
        self.sums = np.zeros((len(blocks), n_groups, 7, width))
        events = self.x, self.origin, groups, target, self.w
        parallel(lambda b: _accumulate(*events, blocks[b], self.sums[b]), range(len(blocks)))
        self._products: dict[int, Float64] = {}

    @classmethod
    def whole(cls, data: TrainingSet) -> "Union":
        return Union(cls(data, [np.arange(len(data))]), np.arange(1))

    def products(self, column: int, promise: Float64) -> Float64:
        """Blocks by features. A pass also takes the columns of most `promise` not yet known."""
        if column not in self._products:
            width = len(self.origin)
            size = min(_BATCH_VALUES // (len(self.blocks) * width), 500)
            likely = [j for j in highest(promise, width).tolist() if j not in self._products]
            batch = sorted({column, *likely[:size]})
            found = np.array(parallel(partial(self._multiply, batch), range(len(self.blocks))))
            self._products |= {j: found[:, k] for k, j in enumerate(batch)}
        return self._products[column]

    def _multiply(self, batch: list[int], block: int) -> Float64:
        """In float32, which is twice as fast and leaves a correlation within about 1e-6."""
        rows, centre = self.blocks[block], self.origin
        unit = np.sqrt(np.abs(self.sums[block, :, 2]).sum(axis=0) / len(rows))
        unit[unit == 0] = 1
        total = np.zeros((len(batch), len(centre)))
        for part in moments.blocks(len(rows), 2 * len(centre)):
            z, w = _scaled(self.x, rows[part], centre, 1 / unit), self.w[rows[part]].astype("f4")
            total += moments.gram(z, w) if len(batch) == z.shape[1] else (z[:, batch].T * w) @ z
        return total * np.outer(unit[batch], unit)


class Union:
    """The statistics of some blocks together, each with one value a feature."""

    def __init__(self, source: BlockSums, members: Array) -> None:
        self.source, self.members = source, members
        self.by_class = source.sums[members].sum(axis=0)
        self.total, first, second, self._xy, self._y, self._yy, squares = self.by_class.sum(axis=0)
        self.size = float(self.total[0] ** 2 / squares[0])  # effective events
        self.mean = first / self.total
        variance = second / self.total - self.mean**2
        self.varies = variance > 1e-12 * np.abs(second / self.total)
        self.variance = np.where(self.varies, variance, np.inf)

    @cached_property
    def target_variance(self) -> float:
        return float(self._yy[0] / self.total[0] - (self._y[0] / self.total[0]) ** 2)

    @cached_property
    def covariances(self) -> Float64:
        """Of the features with the target, or with the indicator of each class, in rows."""
        if self.source.has_classes:
            return (self.by_class[:, 1] - self.by_class[:, 0] * self.mean) / self.total
        return ((self._xy - self._y * self.mean) / self.total)[None]

    @cached_property
    def explained(self) -> Float64:
        """The share of the variance that lies between classes, or r² with the target."""
        shares = self.by_class[:, 0] / self.total
        scale = shares if self.source.has_classes else np.full_like(shares, self.target_variance)
        between = (self.covariances**2 / np.where(scale > 0, scale, np.inf)).sum(axis=0)
        return np.clip(between / self.variance, 0, 1 - 1e-15)

    @property
    def f_statistic(self) -> Float64:
        groups = self.source.has_classes or 2
        return self.explained / (1 - self.explained) * max(self.size - groups, 1) / (groups - 1)

    def correlations(self, column: int) -> Float64:
        products = self.source.products(column, self.explained)[self.members].sum(axis=0)
        covariances = products / self.total - self.mean[column] * self.mean
        return np.clip(covariances / np.sqrt(self.variance[column] * self.variance), -1, 1)


@kernel
def _accumulate(
    x: Float32,
    origin: Float64,
    groups: Array,
    target: Float64,
    w: Float64,
    rows: Int64,
    sums: Float64,
) -> None:
    for row in rows:
        group, weight, y = sums[groups[row]], w[row], target[row]
        for j in range(len(origin)):
            z = x[row, j] - origin[j]
            group[1, j] += weight * z
            group[2, j] += weight * z * z
        for j in range(len(origin) if y else 0):
            group[3, j] += weight * (x[row, j] - origin[j]) * y
        group[0, 0] += weight
        group[4, 0] += weight * y
        group[5, 0] += weight * y * y
        group[6, 0] += weight * weight
    for k in range(len(sums)):
        for factor in (0, 4, 5, 6):
            for j in range(len(origin)):
                sums[k, factor, j] = sums[k, factor, 0]


@kernel
def _scaled(x: Float32, rows: Int64, centre: Float64, factor: Float64) -> Float32:
    z = np.empty((len(rows), len(centre)), np.float32)
    for i, row in enumerate(rows):
        for j in range(len(centre)):
            z[i, j] = (x[row, j] - centre[j]) * factor[j]
    return z
