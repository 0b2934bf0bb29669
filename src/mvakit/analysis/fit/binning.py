"""Bins for a fit, and contents that are neither negative nor falsely certain.

The rules are ours. docs/tasks/fit.md states them, and tests/fit/test_bins.py checks them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.runtime import memory
from mvakit.stats import depletion
from mvakit.stats.events import binned_variance, numbered, select
from mvakit.stats.weighted import bin_index, inner_edges

_LEAST_BACKGROUND = 10  # effective events in an automatic bin
_NEGLIGIBLE = 0.02  # a negative yield below this share of its bin's background merges no bins


class Sums(NamedTuple):
    """Both have the shape (n_processes, n_bins)."""

    yields: Float64
    variances: Float64


@dataclass(frozen=True)
class Entries:
    """The rows that fill the histograms of one channel."""

    value: Float64
    weight: Float64
    process: Int64
    cluster: Int64 | None  # equal for the rows of one event
    n_processes: int

    def take(self, rows: Array) -> "Entries":
        if rows.dtype == bool and rows.all():
            return self
        cluster, process = select(self.cluster, rows), self.process[rows]
        value, weight = memory.take(self.value, rows), memory.take(self.weight, rows)
        return replace(self, value=value, weight=weight, process=process, cluster=cluster)

    def sums(self, edges: Float64) -> Sums:
        """The end bins include underflow and overflow."""
        shape = self.n_processes, len(edges) - 1
        cell, size = self.process * shape[1] + bin_index(self.value, edges), shape[0] * shape[1]
        variances = binned_variance(cell, self.weight, size, self.cluster)
        yields = np.bincount(cell, self.weight, size)
        return Sums(*(sums.reshape(shape).astype(float) for sums in (yields, variances)))

    def covariance(self, edges: Float64) -> Float64:
        """Of the total in each bin. Bins that hold rows of the same event are correlated."""
        if self.cluster is None:
            return np.diag(self.sums(edges).variances.sum(axis=0))
        cells = numbered(self.cluster), bin_index(self.value, edges)
        by_event = sparse.coo_array((self.weight, cells), (len(self.value), len(edges) - 1)).tocsr()
        return (by_event.T @ by_event).toarray()


def tail_weights(scored: Entries) -> Float64:
    """For each process, what one more of its events would weigh. The values are scores."""
    parts = (scored.take(scored.process == index) for index in range(scored.n_processes))
    return np.array([depletion.tail_weight(p.value, p.weight, p.cluster) for p in parts])


def equal_yield_edges(entries: Entries, rows: Bool, bins: int, low: float, high: float) -> Float64:
    inner = inner_edges(entries.value[rows], entries.weight[rows], bins)
    return np.unique(np.r_[low, inner[np.isfinite(inner)], high if high > low else low + 1])


def well_filled_edges(background: Entries, edges: Float64, tail_weight: Float64) -> Float64:
    """Merge bins until each has enough background events, counting samples that ran out."""
    yields, covariance = background.sums(edges).yields, background.covariance(edges)

    def has_enough(bins: slice) -> bool:
        each = yields[:, bins].sum(axis=1)
        total = each.sum()
        variance, heaviest = covariance[bins, bins].sum(), tail_weight[each <= 0].max(initial=0)
        variance += heaviest * depletion.unseen_yield(variance, heaviest)
        is_positive = total > 0 and each.min() >= -_NEGLIGIBLE * total
        return is_positive and total**2 >= _LEAST_BACKGROUND * variance

    return _merged(edges, has_enough)


def occupied_edges(background: Entries, edges: Float64) -> Float64:
    """Merge only the bins without any background, where a fit would claim a discovery."""
    yields = background.sums(edges).yields
    return _merged(edges, lambda bins: bool((yields[:, bins].sum(axis=1) > 0).any()))


def _merged(edges: Float64, is_good: Callable[[slice], bool]) -> Float64:
    """From the top, keep each edge that leaves a good bin above it and a good remainder below."""
    kept = [len(edges) - 1]
    for edge in range(len(edges) - 2, 0, -1):
        if is_good(slice(edge, kept[-1])) and is_good(slice(edge)):
            kept.append(edge)
    return edges[[0, *kept[::-1]]]


def usable(sums: Sums, tail_weight: Float64) -> Sums:
    """No yield below zero, and each stretch of empty bins uncertain by one event in all."""
    variances = sums.variances.copy()
    for process, empty in enumerate(sums.yields <= 0):
        stretch = np.cumsum(~empty)[empty]
        shared = tail_weight[process] ** 2 / np.bincount(stretch)[stretch]
        variances[process, empty] = np.maximum(variances[process, empty], shared)
    return Sums(np.maximum(sums.yields, 0), variances)
