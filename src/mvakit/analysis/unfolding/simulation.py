"""The binned simulation, and the response that it gives for a spectrum of another shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from scipy.interpolate import CubicSpline

from mvakit.analysis.unfolding.binning import Counts, TrueBins
from mvakit.arrays import Float64, Int64

_SMOOTHING = 1.0  # a bin with fewer events than a few times this follows its neighbours
_STEEPEST = 3.0  # the most that the logarithm of a factor may differ from that of its bin


class Shaped(NamedTuple):
    """The simulation with each slice reweighted."""

    shares: Float64  # for each slice, the factor on its weights that gives its bin one event
    response: Float64  # cells by bins; each column sums to 1
    to_spectrum: Float64  # the user's bins by all bins: the result for one observed event


@dataclass(frozen=True)
class Simulation:
    bins: TrueBins
    counts: Counts  # by cell and slice, flattened
    generated: Float64 | None = None  # in the user's bins, before any event was lost
    misses: Counts | None = None  # by slice
    fakes: Counts | None = None  # by cell
    thrown: Float64 | None = None  # by slice: the expected events, which are known exactly

    @classmethod
    def of(
        cls,
        bins: TrueBins,
        true: Float64,
        cell: Int64,
        weight: Float64,
        cluster: Int64 | None = None,
        generated: Float64 | None = None,
    ) -> "Simulation":
        n_slices = len(bins.positions)
        index = cell * n_slices + bins.slice_of(true)
        return cls(bins, Counts.of(index, weight, (cell.max() + 1) * n_slices, cluster), generated)

    @cached_property
    def table(self) -> Float64:
        """Cells by slices."""
        return self.counts.sums.reshape(-1, len(self.bins.positions))

    @cached_property
    def in_slices(self) -> Float64:
        return self.table.sum(axis=0)

    @cached_property
    def in_bins(self) -> Float64:
        return self.in_slices @ self.bins.membership

    @cached_property
    def lost(self) -> Float64:
        """The weight in each slice that was generated, but not observed."""
        bins, lost = self.bins, np.zeros(len(self.in_slices))
        if self.thrown is not None:
            return (self.thrown - self.in_slices) * bins.inside
        if self.generated is None:
            return self.misses.sums * bins.inside if self.misses else lost
        seen = self.in_slices[bins.inside].reshape(len(self.generated), -1)
        # Only each bin's total is known, so the slope within it comes from its neighbours.
        widths = np.diff(bins.edges)
        density, middles = np.log(self.generated / widths), bins.edges[:-1] + widths / 2
        slopes = np.gradient(density, middles) if len(widths) > 1 else np.zeros(1)
        shape = np.exp(np.outer(slopes * widths, np.arange(seen.shape[1]) / seen.shape[1]))
        generated = shape * (self.generated / shape.sum(axis=1))[:, None]
        missing = np.maximum(generated - seen, 1e-12 * generated)
        totals = np.maximum(self.generated - seen.sum(axis=1), 0)
        lost[bins.inside] = (missing * (totals / missing.sum(axis=1))[:, None]).ravel()
        return lost

    @cached_property
    def lost_variances(self) -> Float64:
        if self.thrown is not None:
            return np.zeros(len(self.thrown))
        if self.generated is None and self.misses:
            return self.misses.variances
        # The lost events are taken to have the weights of their bin's observed ones.
        variances = self.counts.variances.reshape(self.table.shape).sum(axis=0)
        typical_weight = variances @ self.bins.membership / self.in_bins
        return typical_weight[self.bins.bin_of_slice] * self.lost

    @cached_property
    def fake_shares(self) -> Float64:
        """The fakes in each cell, as a share of all reconstructed events."""
        fakes = self.fakes.sums if self.fakes else np.zeros(len(self.table))
        return np.maximum(fakes, 0) / (fakes.sum() + self.in_slices.sum())

    def spectrum(self, factors: Float64 | float = 1.0) -> Float64:
        """The true counts in the user's bins, with these factors on the slices' weights."""
        return self.bins.slices_to_users @ ((self.in_slices + self.lost) * factors)

    @cached_property
    def curvature(self) -> Float64:
        """Second differences over the bins, which may be unevenly spaced.

        A smooth curve bends less over halves, so their squares count twice.
        """
        gaps, to_users = np.diff(self._middles), self.bins.to_users
        parts = np.maximum(to_users.sum(axis=1) @ to_users, 1)[1:-1]
        slopes = np.diff(np.eye(len(gaps) + 1), axis=0) / gaps[:, None]
        return np.diff(slopes, axis=0) * ((gaps[1:] + gaps[:-1]) / 2 * np.sqrt(parts))[:, None]

    @cached_property
    def straight(self) -> Float64:
        """The curvature of log(observed counts) where the true density has none.

        Bins outside the edges have no width or acceptance, so there the simulation's stands in.
        """
        bins, inner = self.bins, self._widths > 0
        acceptance = self.in_bins / ((self.in_slices + self.lost) @ bins.membership)
        flat = np.log(np.where(inner, self._widths * acceptance, 1))
        reaches_out = self.curvature[:, ~inner].any(axis=1)
        simulated = np.log(self.in_bins / self.in_bins.sum())
        return np.where(reaches_out, self.curvature @ simulated, self.curvature @ flat)

    def shaped(self, counts: Float64 | None = None) -> Shaped:
        """Reweighted within each bin to follow a smooth curve through `counts`, if given."""
        bins = self.bins
        factors = np.ones(len(self.in_slices))
        if counts is not None:
            counts = np.maximum(counts, 1e-9)
            penalty = _SMOOTHING * self.curvature.T @ self.curvature
            ratios = np.log(counts / self.in_bins * (self.in_bins.sum() / counts.sum()))
            smooth = np.linalg.solve(np.diag(counts + 1e-6) + penalty, counts * ratios)
            factors = np.exp((self._within_bins @ smooth).clip(-_STEEPEST, _STEEPEST))
        totals = (self.in_slices * factors) @ bins.membership
        # With negative weights, a steep factor could cancel the total of a poorly filled bin.
        factors = np.where((totals > 0)[bins.bin_of_slice], factors, 1.0)
        shares = factors / np.where(totals > 0, totals, self.in_bins)[bins.bin_of_slice]
        response = np.maximum((self.table * shares) @ bins.membership, 0)
        generated = bins.slices_to_users * ((self.in_slices + self.lost) * shares)
        return Shaped(shares, response / response.sum(axis=0), generated @ bins.membership)

    @cached_property
    def _widths(self) -> Float64:
        """Of each bin's part within the user's edges."""
        return (np.diff(self.bins.slice_edges) * self.bins.inside) @ self.bins.membership

    @cached_property
    def _middles(self) -> Float64:
        """A bin outside the edges is placed at the mean of its events."""
        bins, sizes = self.bins, np.abs(self.in_slices)
        means = (sizes * bins.positions) @ bins.membership / (sizes @ bins.membership)
        middles = bins.edges[0] + self._widths.cumsum() - self._widths / 2
        return np.where(self._widths > 0, middles, means)

    @cached_property
    def _within_bins(self) -> Float64:
        """Slices by bins: from each bin's mean of a smooth curve to its deviations from those."""
        bins, n_bins = self.bins, len(self.in_bins)
        if n_bins == 1:
            return np.zeros((len(bins.positions), 1))
        spline = CubicSpline(self._middles, np.eye(n_bins), bc_type="natural")
        nearest = bins.positions.clip(self._middles[0], self._middles[-1])
        basis = spline(nearest) + spline(nearest, 1) * (bins.positions - nearest)[:, None]
        means = bins.membership.T * np.abs(self.in_slices)
        means /= means.sum(axis=1, keepdims=True)
        return basis @ np.linalg.pinv(means @ basis, rcond=1e-6) - bins.membership


@dataclass(frozen=True)
class Problem:
    """`observed` is a Poisson draw from `response @ counts + background`."""

    response: Float64  # cells by bins; each column sums to 1
    observed: Float64
    background: Float64
    simulated: Float64  # the simulation's counts in the bins, to any scale
    curvature: Float64  # rows of second differences over the bins
    straight: Float64  # `curvature @ log(counts)` of a spectrum that has none

    def expected(self, counts: Float64) -> Float64:
        return np.maximum(self.response @ counts + self.background, 1e-200)

    @property
    def start(self) -> Float64:
        """The simulated spectrum, with as many events as were observed."""
        return self.simulated * (self.observed.sum() / self.simulated.sum())


@dataclass(frozen=True)
class ErrorLimit:
    """The errors that the regularisation must not exceed, judged at a smooth first result."""

    counts: Float64  # that result
    cell_variances: Float64
    counting_errors: Float64  # what each bin's error would be without any migration
    to_users: Float64  # adds up the bins to the user's
    limits: Float64  # for the user's bins

    def errors(self, jacobian: Float64) -> Float64:
        return np.sqrt(jacobian**2 @ self.cell_variances)

    def allows(self, jacobian: Float64) -> bool:
        return bool((self.errors(self.to_users @ jacobian) <= self.limits).all())


class Solution(NamedTuple):
    counts: Float64
    jacobian: Float64  # bins by cells: the derivatives of `counts` by `observed`
    regularisation: float  # the strength of the penalty, or the number of iterations


class Solver(Protocol):
    # Of the smooth first result: a bin that has emptied below this would distort the response.
    least_share: ClassVar[float]

    def solve(self, problem: Problem, limit: ErrorLimit) -> Solution: ...

    def for_errors(self, problem: Problem, solution: Solution, smooth: Float64) -> Solution:
        """The counts at which errors are propagated, and the derivatives there."""
