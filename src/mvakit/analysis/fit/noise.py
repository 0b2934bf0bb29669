"""A variation's histograms, and their statistical error given the nominal ones.

Where both hold the same events, only those that change their bin or weight add to it.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.arrays import Array, Float64, Int32, Int64
from mvakit.folds import combined_id
from mvakit.runtime.jit import kernel
from mvakit.stats.events import binned_variance, select


class Rows(NamedTuple):
    """All events, as one channel sees them."""

    process: Int64
    bin: Int64  # −1 outside the channel
    weight: Float64
    cluster: Int64 | None


def partners(nominal: Dataset, varied: Dataset) -> Int64:
    """For each varied row, the nominal one of the same sample and id, or −1.

    Unrelated events that share an id do no harm: the variance of their difference is their sum.
    """
    pairs = (nominal.sample, varied.sample), (nominal.event_id, varied.event_id)
    if all(np.array_equal(*pair) for pair in pairs):
        return np.arange(len(varied))
    # Most rows come from the same entry of the same file, which needs no sorting to see.
    found = _same_entries(nominal.file, nominal.entry, varied.file, varied.entry)
    for of_nominal, of_varied in pairs:
        found[of_nominal[found] != of_varied] = -1
    is_left = np.ones(len(nominal) + 1, bool)
    is_left[found] = False
    left, lacking = np.flatnonzero(is_left[:-1]), np.flatnonzero(found < 0)
    if len(left) and len(lacking):
        known, order = _sorted_keys(nominal, left)
        wanted, own_order = _sorted_keys(varied, lacking)
        places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        found[own_order] = np.where(known[places] == wanted, order[places], -1)
    return found


@kernel
def _same_entries(files: Int32, entries: Int64, other_files: Int32, other_entries: Int64) -> Int64:
    """For each of the other rows, the one with its file and entry, or −1. Both are in order."""
    found, row = np.full(len(other_files), -1), 0
    for k in range(len(found)):
        wanted = other_files[k], other_entries[k]
        while row < len(files) and (files[row], entries[row]) < wanted:
            row += 1
        if row < len(files) and (files[row], entries[row]) == wanted:
            found[k] = row
            row += 1
    return found


def _sorted_keys(events: Dataset, rows: Int64) -> tuple[Array, Int64]:
    """The keys of these rows, rising, and the rows. Those of one id are told apart by order."""
    keys = combined_id([events.sample[rows], events.event_id[rows]])
    order = np.argsort(keys)
    if not np.diff(keys[order]).all():
        order = np.argsort(keys, kind="stable")
        keys[order] += np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return keys[order], rows[order]


class Nominal:
    """The sums over a channel's rows, by process and bin."""

    def __init__(self, rows: Rows, shape: tuple[int, int]) -> None:
        self.rows, self.shape = rows, shape
        self.inside = np.flatnonzero((rows.bin >= 0) & (rows.process >= 0))
        self.cell = (rows.process * shape[1] + rows.bin)[self.inside]
        self.weight = rows.weight[self.inside]
        self.yields, self.squares = self.summed(self.weight), self.summed(self.weight**2)

    @cached_property
    def counts(self) -> Float64:
        return self.summed(None)

    def summed(self, terms: Float64 | None) -> Float64:
        size = self.shape[0] * self.shape[1]
        return np.bincount(self.cell, terms, size).reshape(self.shape).astype(float)


class Varied(Nominal):
    """One side of a systematic."""

    def __init__(self, rows: Rows, nominal: Nominal, partner: Int64) -> None:
        super().__init__(rows, nominal.shape)
        self._nominal, self.variances = nominal, self.squares
        if (cluster := select(rows.cluster, self.inside)) is not None:
            found = binned_variance(self.cell, self.weight, self.yields.size, cluster)
            self.variances = found.reshape(self.shape)
        partner = partner[self.inside]
        self._was_in = np.where(partner >= 0, nominal.rows.bin[partner], -1)
        self._products = self.weight * nominal.rows.weight[partner]
        is_filled = nominal.yields != 0
        self._ratios = np.divide(self.yields, nominal.yields, np.ones(self.shape), where=is_filled)
        stayed = self.summed(self._products * (self._was_in == rows.bin[self.inside]))
        own = self.squares + self._ratios**2 * nominal.squares - 2 * self._ratios * stayed
        # Rows of one event move together.
        totals = self.squares.sum(axis=1)
        self._per_row = self.variances.sum(axis=1) / np.where(totals > 0, totals, np.inf)
        self.noise = own.clip(0) * self._per_row[:, None]  # the variance in each bin

    def covariance(self, process: int) -> Float64:
        """Each bin gets one more event than it shows, so that none is taken as exact."""
        n_bins, nominal = self.shape[1], self._nominal
        squares, counts = nominal.squares[process], nominal.counts[process]
        one_event = np.where(counts > 0, squares / counts.clip(1), squares.sum() / counts.sum())
        own = self.cell // n_bins == process
        paired = np.flatnonzero(own & (self._was_in >= 0))
        was_in, is_in = self._was_in[paired], self.cell[paired] - process * n_bins
        if 2 * len(paired) <= own.sum() or np.mean((is_in - was_in) ** 2) > was_in.var():
            return np.diag(self._of_other_events(process) + one_event)
        shared = np.bincount(was_in * n_bins + is_in, self._products[paired], n_bins**2)
        crossed = self._ratios[process, :, None] * shared.reshape(n_bins, n_bins)
        covariance = -(crossed + crossed.T) * self._per_row[process]
        if (was_in == is_in).all():  # only the weights differ
            one_event *= self.noise[process].sum() / squares.sum() + 1e-12
        np.fill_diagonal(covariance, self.noise[process] + one_event)
        return covariance

    def _of_other_events(self, process: int) -> Float64:
        """What the bins should have. By their own Σw², those that fell low would count most."""
        squares, own = self._nominal.squares[process], self.variances[process]
        ratio = np.abs(self.yields[process]).sum() / np.abs(self._nominal.yields[process]).sum()
        return ratio**2 * squares + np.maximum(squares * own.sum() / squares.sum(), own / 3)
