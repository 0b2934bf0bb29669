"""The likelihood of a model, with its derivatives.

In each bin, the background and the signal have a factor γ with a Gaussian constraint, for the size
of their simulation. Its best value solves a quadratic equation (Conway, arXiv:1103.0354), so
it is found anew in each evaluation, and no minimiser sees it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mvakit.analysis.fit.model import Model, Prediction
from mvakit.arrays import Float64

# No bin is taken as exact. So the deviance stays finite, and steep, where a yield falls below zero.
_LEAST_VARIANCE = 1e-12


class _Bins(NamedTuple):
    """Where there are two rows, they are the background and the signal."""

    rates: Float64  # the expected counts
    pull: Float64  # the derivative of −ln L by the rate
    variance: Float64  # of the rate, from the size of the simulation
    gammas: Float64  # two rows
    centres: Float64  # two rows; like the next, 0 where γ has reached its bound of 0
    relative_variances: Float64  # two rows
    deviance: Float64


@dataclass(frozen=True)
class Likelihood:
    """A model and the data that it is fitted to."""

    model: Model
    counts: Float64  # NaN in the bins that are left out
    centres: Float64  # of each parameter's constraint
    gamma_centres: Float64  # the background and the signal, by bins
    relative_variances: Float64  # of those γ

    @classmethod
    def of(cls, model: Model, counts: Float64) -> "Likelihood":
        variances = model.relative_variances
        return cls(model, counts, model.start, np.ones(variances.shape), variances)

    def at(self, parameters: Float64) -> "Point":
        return Point(self, parameters)

    def expecting(self, parameters: Float64) -> "Likelihood":
        """With the counts that these parameters predict, and constraints centred on them."""
        totals = self.model.sums @ self.model.predict(parameters).yields
        counts = (self.gamma_centres * totals).sum(axis=0).clip(0)
        return replace(self, counts=counts, centres=parameters)

    @cached_property
    def least_variance(self) -> Float64:
        return _LEAST_VARIANCE * (self.model.sums[0] @ self.model.nominal) ** 2 + 1e-200


class Point:
    """The likelihood at one set of parameters."""

    def __init__(self, likelihood: Likelihood, parameters: Float64) -> None:
        model = likelihood.model
        self.likelihood, self.parameters = likelihood, parameters
        self.prediction: Prediction = model.predict(parameters)
        self.totals = model.sums @ self.prediction.yields
        self.bins = _best_gammas(likelihood, self.totals)
        self.pulls = (parameters - likelihood.centres) * model.is_constrained
        # −2 ln L, from that of a model that matches the data exactly
        self.deviance = float(self.bins.deviance.sum() + self.pulls @ self.pulls)

    @cached_property
    def gradient(self) -> Float64:
        """Of −ln L, as are the Hessians."""
        return self.likelihood.model.gradient(self.prediction, self._by_yield) + self.pulls

    @property
    def yields(self) -> Float64:
        """Processes by bins, with the factors γ."""
        return self.prediction.yields * self.gamma_of_process

    @property
    def gamma_of_process(self) -> Float64:
        return self.bins.gammas[self.likelihood.model.is_signal.astype(int)]

    def rate_slopes(self) -> Float64:
        """The derivatives of the rates at fixed γ: parameters by bins."""
        slopes = self.likelihood.model.slopes(self.prediction)
        return np.einsum("kpb,pb->kb", slopes, self.gamma_of_process)

    def information(self) -> Float64:
        """Fisher's: the Hessian if the counts were the expected ones. It is never negative."""
        slopes = self.rate_slopes()
        weights = np.isfinite(self.likelihood.counts) / (self.bins.rates + self.bins.variance)
        return (slopes * weights) @ slopes.T + np.diag(self.likelihood.model.is_constrained)

    def hessian(self) -> Float64:
        model, bins = self.likelihood.model, self.bins
        slopes = (model.sums @ model.slopes(self.prediction)).swapaxes(0, 1)
        joint = np.einsum("gkb,gb->kb", slopes, 2 * bins.gammas - bins.centres)
        hessian = (joint * self.stiffness) @ joint.T + np.diag(model.is_constrained)
        for part, variances in zip(slopes, bins.relative_variances, strict=True):
            hessian -= (part * variances * bins.pull**2) @ part.T
        return hessian + model.curvature(self.prediction, self._by_yield)

    @property
    def stiffness(self) -> Float64:
        """One over the variance of the difference between each bin's count and its prediction."""
        counts, bins = np.nan_to_num(self.likelihood.counts), self.bins
        of_count = np.divide(bins.rates**2, counts, np.full(len(counts), np.inf), where=counts > 0)
        of_count[(self.likelihood.counts == 0) & (bins.rates == 0)] = 0
        return 1 / (of_count + bins.variance)

    def asimov(self) -> Likelihood:
        """The data, and the centres of the constraints, that this point fits exactly."""
        return replace(self.likelihood, gamma_centres=self.bins.gammas).expecting(self.parameters)

    def with_exact_simulation(self) -> "Point":
        """With each γ held where it is."""
        gammas = self.bins.gammas
        held = replace(self.likelihood, gamma_centres=gammas, relative_variances=0 * gammas)
        return held.at(self.parameters)

    @property
    def _by_yield(self) -> Float64:
        return self.bins.pull * self.gamma_of_process


def _best_gammas(likelihood: Likelihood, totals: Float64) -> _Bins:
    centres, variances = likelihood.gamma_centres, likelihood.relative_variances
    bins = _solve(likelihood, totals, centres, variances)
    if not (below := bins.gammas < 0).any():
        return bins
    bins = _solve(likelihood, totals, centres * ~below, variances * ~below)
    cost = np.divide(centres**2, variances, np.zeros(centres.shape), where=below)
    return bins._replace(deviance=bins.deviance + cost.sum(axis=0))


def _solve(likelihood: Likelihood, totals: Float64, centres: Float64, variances: Float64) -> _Bins:
    """The rate ν solves ν² + (V − m)ν − nV = 0, for a prediction m with the variance V."""
    counts, shifts = likelihood.counts, variances * totals
    mean = (centres * totals).sum(axis=0)
    variance = (shifts * totals).sum(axis=0) + likelihood.least_variance
    half, product = (mean - variance) / 2, counts * variance
    larger = np.sqrt(half * half + product) + np.abs(half)
    rates = np.where(half >= 0, larger, product / larger)
    is_filled, excess = counts > 0, rates / counts - 1
    pull = np.where(is_filled, 1 - counts / rates, np.minimum(mean / variance, 1))
    log_ratio = np.where(excess > -0.5, np.log1p(excess), np.log(rates / counts))
    poisson = np.where(is_filled, counts * (excess - log_ratio), rates)
    if (left_out := np.isnan(counts)).any():
        rates[left_out], pull[left_out], poisson[left_out] = mean[left_out].clip(0), 0, 0
    deviance = 2 * poisson + variance * pull * pull
    return _Bins(rates, pull, variance, centres - shifts * pull, centres, variances, deviance)
