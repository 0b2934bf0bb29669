"""The probabilities of counts that are too small for the asymptotic formulae.

The test statistic is the likelihood ratio of two fixed hypotheses, which is a weighted sum of the
counts (Junk, arXiv:hep-ex/9902006). One hypothesis is the fit that comes closest to the other, so
that the weights allow for the systematics. With the weights rounded to a lattice, the sum's
distribution follows exactly from its characteristic function.

The rates are averaged over the constraints, as Cousins and Highland did, along the one direction
in which these move the sum. This combination is ours. For one bin without uncertainties it gives
Poisson's own probabilities, and benchmarks/fit_calibration.py checks it in pseudo-experiments.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft

from mvakit.analysis.fit.likelihood import Point
from mvakit.arrays import Bool, Float64

_LATTICE = 2048
_LEAST_STEPS = 6  # the counts of bins with a smaller weight add up to a Gaussian
_REACH = 9  # standard deviations on each side that the lattice covers
_NODES = np.linspace(-7.5, 7.5, 31)  # of the average over the constraints
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


def log_ratio(with_signal: Point, without: Point) -> Float64:
    """Each bin's weight in the test of these two hypotheses."""
    least = 1e-9 * with_signal.bins.rates.sum()
    return np.log((with_signal.bins.rates + least) / (without.bins.rates + least))


def effective_count(weights: Float64, rates: Float64) -> float:
    """The mean of the Poisson number that is as skewed as the weighted sum of the counts."""
    return float((weights**2 @ rates) ** 3 / (np.abs(weights) ** 3 @ rates) ** 2)


class Distribution(NamedTuple):
    first: int  # the value to which the first probability belongs
    probabilities: Float64

    def at_most(self, value: int) -> float:
        return float(self.probabilities[: max(value - self.first + 1, 0)].sum())

    def at_least(self, value: int) -> float:
        return float(self.probabilities[max(value - self.first, 0) :].sum())

    def quantile(self, share: float) -> int:
        return self.first + int(np.argmax(self.probabilities.cumsum() >= share))


class Statistic:
    """A weighted sum of the counts, in whole steps, and its distribution at each of the points."""

    def __init__(self, weights: Float64, points: list[Point], is_varied: Bool) -> None:
        rates = [_rates_at_nodes(point, weights, is_varied) for point in points]
        step = max(np.ptp(_range(weights, one)) for one in rates) / (0.9 * _LATTICE)
        self._is_counted = np.abs(weights) >= _LEAST_STEPS * step
        self._weights = np.where(self._is_counted, np.round(weights / step), weights / step)
        self._gaussian = self._weights * ~self._is_counted
        self._origin = self._gaussian @ points[0].bins.rates
        self.distributions = [self._distribution(one) for one in rates]

    def of(self, counts: Float64) -> int:
        return round(self._weights @ counts - self._origin)

    def _distribution(self, rates: Float64) -> Distribution:
        """A Gaussian is a walk of single steps, which go both ways."""
        jumps = np.zeros((len(rates), _LATTICE))
        places = self._weights[self._is_counted].astype(int) % _LATTICE
        np.add.at(jumps.T, places, rates.T[self._is_counted])
        jumps[:, [1, -1]] += (rates @ self._gaussian**2)[:, None] / 2
        first = round(_range(self._weights, rates)[0] - self._origin - 0.05 * _LATTICE)
        shifts = np.round(rates @ self._gaussian - self._origin) - first
        exponent = rfft(jumps) - jumps.sum(axis=1, keepdims=True)
        exponent -= np.outer(2j * np.pi / _LATTICE * shifts, np.arange(_LATTICE // 2 + 1))
        weights = _NODE_WEIGHTS if len(rates) > 1 else np.ones(1)
        return Distribution(first, irfft(weights @ np.exp(exponent)))


def _rates_at_nodes(point: Point, weights: Float64, is_varied: Bool) -> Float64:
    """Nodes by bins. The model is taken as linear around the point, where it matters most."""
    bins = point.bins
    slopes = point.rate_slopes()[is_varied]
    response = slopes @ weights
    shift = response @ slopes + bins.variance * weights  # of the rates, times the sum's error
    error = np.sqrt(weights @ shift)
    # Where the constraints are centred, seen from the point.
    centre = (weights @ (bins.variance * bins.pull) - response @ point.pulls[is_varied]) / error
    nodes = _NODES if error**2 > 1e-5 * weights**2 @ bins.rates else np.zeros(1)
    return (bins.rates + np.outer(nodes + centre, shift / error)).clip(0)


def _range(weights: Float64, rates: Float64) -> tuple[float, float]:
    """The least and the greatest sum that is at all likely."""
    mean, deviation = rates @ weights, np.sqrt(rates @ weights**2)
    nodes = _NODES if len(rates) > 1 else 0
    reach = np.sqrt(_REACH**2 - nodes**2) * deviation
    low = (mean - reach).min() + _REACH * min(weights.min(), 0)
    high = (mean + reach).max() + _REACH * max(weights.max(), 0)
    return (max(low, 0) if weights.min() >= 0 else low), high
