"""Weighted sums over blocks of events.

The sums are computed once. The means, variances and correlations of any subsample made of whole
blocks then follow without another pass over the events.
"""

from functools import cached_property, partial

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.methods import moments
from mvakit.methods.data import TrainingSet
from mvakit.methods.selection.base import fill_missing, top_indices
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import parallel

_BATCH_VALUES = 1 << 24  # the most products that one pass over the events computes

# The third axis of `BlockSums.sums`: Σw, Σwx, Σwx², Σwxy, Σwy, Σwy² and Σw².
_W, _WX, _WX2, _WXY, _WY, _WY2, _W2 = range(7)


class BlockSums:
    """The sums of each block, in `sums` of shape (n_blocks, n_classes or 1, 7, n_columns).

    Sums of products of two features are costly, so they are computed only on demand.
    """

    def __init__(self, data: TrainingSet, blocks: list[Int64]) -> None:
        self.x = fill_missing(data)
        self.w = data.w
        self.blocks = blocks
        self.n_classes = data.n_classes
        self.origin = np.median(self.x[:: max(len(data) // 100, 1)].astype(float), axis=0)
        target = (
            np.zeros(len(data)) if data.classes else data.y - np.average(data.y, weights=data.w)
        )
        groups = data.y.astype(np.int32) if data.classes else np.zeros(len(data), np.int32)
        n_groups, n_columns = data.n_classes or 1, len(self.origin)
        self.sums = np.zeros((len(blocks), n_groups, 7, n_columns))
        events = self.x, self.origin, groups, target, self.w
        parallel(lambda b: _accumulate(*events, blocks[b], self.sums[b]), range(len(blocks)))
        self._products: dict[int, Float64] = {}

    @classmethod
    def of_all_events(cls, data: TrainingSet) -> "SubsampleStatistics":
        return SubsampleStatistics(cls(data, [np.arange(len(data))]), np.arange(1))

    def products(self, column: int, priority: Float64) -> Float64:
        """Σw·x·x' of this column with every column: (n_blocks, n_columns).

        A pass over the events also computes and keeps the products of the columns with the
        highest `priority`, since those are likely to be asked for next.
        """
        if column not in self._products:
            n_columns = len(self.origin)
            size = min(_BATCH_VALUES // (len(self.blocks) * n_columns), 500)
            likely = [
                j for j in top_indices(priority, n_columns).tolist() if j not in self._products
            ]
            batch = sorted({column, *likely[:size]})
            found = np.array(
                parallel(partial(self._block_products, batch), range(len(self.blocks)))
            )
            self._products |= {j: found[:, k] for k, j in enumerate(batch)}
        return self._products[column]

    def _block_products(self, batch: list[int], block: int) -> Float64:
        """The products in one block. float32 is twice as fast, and correlations hold to 1e-6."""
        rows, centre = self.blocks[block], self.origin
        unit = np.sqrt(np.abs(self.sums[block, :, _WX2]).sum(axis=0) / len(rows))
        unit[unit == 0] = 1
        total = np.zeros((len(batch), len(centre)))
        for part in moments.blocks(len(rows), 2 * len(centre)):
            z = _standardised_rows(self.x, rows[part], centre, 1 / unit)
            w = self.w[rows[part]].astype("f4")
            total += moments.gram(z, w) if len(batch) == z.shape[1] else (z[:, batch].T * w) @ z
        return total * np.outer(unit[batch], unit)


class SubsampleStatistics:
    """The statistics of each feature in the events of some blocks."""

    def __init__(self, block_sums: BlockSums, block_indices: Array) -> None:
        self.block_sums, self.block_indices = block_sums, block_indices
        self.by_class = block_sums.sums[block_indices].sum(axis=0)
        self.total, sum_x, sum_x2, self._sum_xy, self._sum_y, self._sum_y2, sum_w2 = (
            self.by_class.sum(axis=0)
        )
        self.n_effective = float(self.total[0] ** 2 / sum_w2[0])
        self.mean = sum_x / self.total
        variance = sum_x2 / self.total - self.mean**2
        self.varies = variance > 1e-12 * np.abs(sum_x2 / self.total)
        self.variance = np.where(self.varies, variance, np.inf)

    @cached_property
    def target_variance(self) -> float:
        return float(self._sum_y2[0] / self.total[0] - (self._sum_y[0] / self.total[0]) ** 2)

    @cached_property
    def covariances(self) -> Float64:
        """The features' covariances with the target (one row) or each class (a row each)."""
        if self.block_sums.n_classes:
            return (self.by_class[:, _WX] - self.by_class[:, _W] * self.mean) / self.total
        return ((self._sum_xy - self._sum_y * self.mean) / self.total)[None]

    @cached_property
    def explained_fraction(self) -> Float64:
        """The fraction of the variance that lies between classes, or r² with the target."""
        class_fractions = self.by_class[:, _W] / self.total
        scale = (
            class_fractions
            if self.block_sums.n_classes
            else np.full_like(class_fractions, self.target_variance)
        )
        between = (self.covariances**2 / np.where(scale > 0, scale, np.inf)).sum(axis=0)
        return np.clip(between / self.variance, 0, 1 - 1e-15)

    @property
    def f_statistic(self) -> Float64:
        n_groups, explained = self.block_sums.n_classes or 2, self.explained_fraction
        return explained / (1 - explained) * max(self.n_effective - n_groups, 1) / (n_groups - 1)

    def correlations(self, column: int) -> Float64:
        by_block = self.block_sums.products(column, self.explained_fraction)
        products = by_block[self.block_indices].sum(axis=0)
        covariances = products / self.total - self.mean[column] * self.mean
        return np.clip(covariances / np.sqrt(self.variance[column] * self.variance), -1, 1)


@kernel
def _accumulate(
    x: Float32,
    origin: Float64,
    labels: Array,
    target: Float64,
    w: Float64,
    rows: Int64,
    sums: Float64,
) -> None:
    """Add the events in `rows` to `sums`, of shape (n_classes or 1, 7, n_columns).

    x : (n_events, n_columns)
    origin : (n_columns,), subtracted from `x` to keep precision
    labels, target, w : (n_events,)
    """
    for row in rows:
        class_sums, weight, y = sums[labels[row]], w[row], target[row]
        for j in range(len(origin)):
            z = x[row, j] - origin[j]
            class_sums[_WX, j] += weight * z
            class_sums[_WX2, j] += weight * z * z
        if y != 0:
            for j in range(len(origin)):
                class_sums[_WXY, j] += weight * (x[row, j] - origin[j]) * y
        class_sums[_W, 0] += weight
        class_sums[_WY, 0] += weight * y
        class_sums[_WY2, 0] += weight * y * y
        class_sums[_W2, 0] += weight * weight
    # Sums without x are the same for every feature, so only the first column has them so far.
    for k in range(len(sums)):
        for quantity in (_W, _WY, _WY2, _W2):
            for j in range(len(origin)):
                sums[k, quantity, j] = sums[k, quantity, 0]


@kernel
def _standardised_rows(x: Float32, rows: Int64, centre: Float64, factor: Float64) -> Float32:
    z = np.empty((len(rows), len(centre)), np.float32)
    for i, row in enumerate(rows):
        for j in range(len(centre)):
            z[i, j] = (x[row, j] - centre[j]) * factor[j]
    return z
