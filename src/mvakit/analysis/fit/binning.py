"""Bins for a fit, and contents that are not falsely certain.

The rules are ours. docs/tasks/fit.md states them, and benchmarks/fit_calibration.py checks them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mvakit.analysis.fit.variances import pooled_variances
from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.runtime import memory
from mvakit.stats import depletion
from mvakit.stats.events import binned_variance, numbered, select
from mvakit.stats.weighted import bin_index, inner_edges

_LEAST_BACKGROUND = 10  # effective events in an automatic bin
# The same where the simulation makes up all of the bin's variance in the fit. Its error is skewed,
# which the fit does not know. The number falls with the square of that share.
_LEAST_SKEWED = 30
# A bin's variance ignores weights so rare that it expects fewer events of them than this. With all
# of a long tail, the 68% interval would cover 80%; with less, false discoveries return. The
# bins are chosen with more of the tail.
_RAREST = 0.25


class Sums(NamedTuple):
    """Both have the shape (n_sources, n_bins)."""

    yields: Float64
    variances: Float64


@dataclass(frozen=True)
class Entries:
    """The rows that fill the histograms of one channel."""

    value: Float64  # NaN for the rows that lie outside it
    weight: Float64
    source: Int64  # the sample, or the part of one, that a row is from
    cluster: Int64 | None  # equal for the rows of one event
    n_sources: int

    def take(self, rows: Array) -> "Entries":
        if rows.dtype == bool and rows.all():
            return self
        cluster, source = select(self.cluster, rows), self.source[rows]
        value, weight = memory.take(self.value, rows), memory.take(self.weight, rows)
        return replace(self, value=value, weight=weight, source=source, cluster=cluster)

    def inside(self) -> "Entries":
        return self.take(~np.isnan(self.value))

    def sums(self, edges: Float64) -> Sums:
        """The end bins include underflow and overflow."""
        rows, shape = self.inside(), (self.n_sources, len(edges) - 1)
        cell, size = rows.source * shape[1] + bin_index(rows.value, edges), shape[0] * shape[1]
        variances = binned_variance(cell, rows.weight, size, rows.cluster)
        yields = np.bincount(cell, rows.weight, size)
        return Sums(*(sums.reshape(shape).astype(float) for sums in (yields, variances)))

    def covariance(self, edges: Float64) -> Float64:
        """Of the total in each bin. Bins that hold rows of the same event are correlated."""
        rows = self.inside()
        if rows.cluster is None:
            return np.diag(rows.sums(edges).variances.sum(axis=0))
        cells = numbered(rows.cluster), bin_index(rows.value, edges)
        by_event = sparse.coo_array((rows.weight, cells), (len(rows.value), len(edges) - 1)).tocsr()
        return (by_event.T @ by_event).toarray()

    def pooled_variances(self, edges: Float64, rarest: float) -> Float64:
        """Sources by bins. They are 0 for a source whose weights are even."""
        n_bins, found = len(edges) - 1, []
        for rows in (self.take(self.source == index) for index in range(self.n_sources)):
            bins, weight = bin_index(rows.value, edges), rows.weight
            bins[np.isnan(rows.value)] = n_bins
            if rows.cluster is not None:
                cells, cell = np.unique(numbered(rows.cluster) * (n_bins + 1) + bins, False, True)
                bins, weight = cells % (n_bins + 1), np.bincount(cell, weight).astype(float)
            found.append(pooled_variances(bins, weight, n_bins, rarest))
        return np.array(found)


class Binned(NamedTuple):
    edges: Float64
    sums: Sums  # with the variances that a fit can trust


def tail_weights(scored: Entries) -> Float64:
    """For each source, what one more of its events would weigh. The values are scores."""
    parts = (scored.take(scored.source == index) for index in range(scored.n_sources))
    return np.array([depletion.tail_weight(p.value, p.weight, p.cluster) for p in parts])


def equal_yield_edges(entries: Entries, rows: Bool, bins: int, low: float, high: float) -> Float64:
    inner = inner_edges(entries.value[rows], entries.weight[rows], bins)
    return np.unique(np.r_[low, inner[np.isfinite(inner)], high])


def merged_bins(
    entries: Entries, edges: Float64, is_background: Bool, tail_weight: Float64, automatic: bool
) -> Binned:
    """Merge automatic bins until each has enough background events, and others until it has any.

    `tail_weight` allows for the sources that ran out. Without background a fit would claim a
    discovery.
    """
    sums, pooled = entries.sums(edges), entries.pooled_variances(edges, _RAREST / 25)
    tail_weight = tail_weight * is_background
    yields, least = sums.yields[is_background], pooled[is_background]
    covariance = entries.take(is_background[entries.source]).covariance(edges)

    def is_good(bins: slice) -> bool:
        each = yields[:, bins].sum(axis=1)
        if not automatic or each.sum() <= 0:
            return bool(each.sum() > 0)
        total, variance = each.sum(), covariance[bins, bins].sum()
        heaviest = tail_weight[is_background][each == 0].max(initial=0)
        variance += heaviest * depletion.unseen_yield(variance, heaviest)
        simulated = max(least[:, bins].sum(), variance)
        skewed = simulated * (simulated / (simulated + total)) ** 2
        return bool(total**2 >= max(_LEAST_BACKGROUND * variance, _LEAST_SKEWED * skewed))

    kept = _kept_edges(len(edges) - 1, is_good)
    if len(kept) < len(edges):
        sums = entries.sums(edges[kept])
    variances = sums.variances
    if pooled.any():
        variances = np.maximum(variances, entries.pooled_variances(edges[kept], _RAREST))
    return Binned(edges[kept], with_unseen_events(Sums(sums.yields, variances), tail_weight))


def _kept_edges(n_bins: int, is_good: Callable[[slice], bool]) -> list[int]:
    """From the top, keep each edge that leaves a good bin above it and a good remainder below."""
    kept = [n_bins]
    for edge in range(n_bins - 1, 0, -1):
        if is_good(slice(edge, kept[-1])) and is_good(slice(edge)):
            kept.append(edge)
    return [0, *kept[::-1]]


def with_unseen_events(sums: Sums, tail_weight: Float64) -> Sums:
    """Each stretch of empty bins is uncertain by one event in all."""
    variances = sums.variances.copy()
    for source, empty in enumerate(sums.yields == 0):
        stretch = np.cumsum(~empty)[empty]
        shared = tail_weight[source] ** 2 / np.bincount(stretch)[stretch]
        variances[source, empty] = np.maximum(variances[source, empty], shared)
    return Sums(sums.yields, variances)
