"""What one fit says of μ, of the other parameters, and of the yields."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mvakit.analysis.fit.likelihood import Point
from mvakit.analysis.fit.limits import rising_root
from mvakit.analysis.fit.minimising import FitFailed, Profile, given, inverted, minimise
from mvakit.analysis.fit.model import MU
from mvakit.analysis.fit.names import SIMULATION_SIZE
from mvakit.arrays import Float64
from mvakit.records.fit import FitResults, Interval, Measured, Scan

_REFITTED_IMPACTS = 300  # the smaller ones are read from the covariance
_IMPACT_TOLERANCE = 1e-8  # in the deviance, which leaves μ uncertain by 0.0001σ
_CORRELATED = 50  # parameters
_SCAN_SIGMAS = np.linspace(-3, 3, 19)


def covariance_at(best: Point) -> Float64:
    """From the Hessian, as MINUIT's is. At a bound or a kink, from Fisher's information."""
    free = np.ones(len(best.parameters), bool)
    if (best.bins.rates > 0).all():
        with suppress(FitFailed):
            return inverted(best.hessian(), free, ridge=0)
    return inverted(best.information(), free)


def interval(profile: Profile, best: Point, error: float) -> Interval:
    """Where −2 ln L has risen by 1. `error` is a guess."""
    value = float(best.parameters[MU])

    def reach(side: int) -> float:
        def rise(distance: float) -> float:
            try:
                deviance = profile.at(mu := value + side * distance).deviance
            except FitFailed:
                if mu >= 0:
                    raise
                return 1.0  # it takes a bin below zero, whatever the other parameters are
            return max(deviance - best.deviance, 0) ** 0.5 - 1

        return rising_root(rise, error, "interval")

    return {"value": value, "low": value - reach(-1), "high": value + reach(1)}


def measure(profile: Profile, best: Point, covariance: Float64, strength: Interval) -> FitResults:
    model, errors = best.likelihood.model, np.sqrt(covariance.diagonal())
    measured: dict[str, Measured] = {
        name: {"value": float(value), "error": float(error)}
        for name, value, error in zip(model.names, best.parameters, errors, strict=True)
    }
    constrained = [name for name, c in zip(model.names, model.is_constrained, strict=True) if c]
    pulls = {name: measured.pop(name) for name in constrained}
    del measured[model.names[MU]]
    impacts = _impacts(best, covariance)
    shown = [model.names[MU], *measured, *(name for name in impacts if name in pulls)][:_CORRELATED]
    places = [model.names.index(name) for name in shown]
    correlations = (covariance / np.outer(errors, errors))[np.ix_(places, places)]
    return {
        "signal_strength_error": (strength["high"] - strength["low"]) / 2,
        "pulls": pulls,
        "constraints": {name: pull["error"] for name, pull in pulls.items()},
        "normalisations": measured,
        "impacts": impacts,
        "correlations": {"names": shown, "matrix": correlations},
        "scan": _scan(profile, best, strength),
    }


def _impacts(best: Point, covariance: Float64) -> dict[str, list[float]]:
    """The simulation's size has many parameters. Its impact is what they add in quadrature."""
    names, errors = best.likelihood.model.names, np.sqrt(covariance.diagonal())
    linear = covariance[MU] / errors
    impacts = {name: [-shift, shift] for name, shift in zip(names, linear.tolist(), strict=True)}
    del impacts[names[MU]]
    for index in 1 + np.argsort(-np.abs(linear[1:]), kind="stable")[:_REFITTED_IMPACTS]:
        with suppress(FitFailed):
            impacts[names[index]] = list(_refitted(best, covariance, index))
    without = covariance_at(best.with_exact_simulation())[MU, MU]
    added = float(max(covariance[MU, MU] - without, 0) ** 0.5)
    impacts[SIMULATION_SIZE] = [-added, added]
    return dict(sorted(impacts.items(), key=lambda item: -max(map(abs, item[1]))))


def _refitted(best: Point, covariance: Float64, index: int) -> Iterator[float]:
    step, hint = covariance[index] / covariance[index, index] ** 0.5, given(covariance, index)
    for side in (-1, 1):
        start = best.parameters + side * step  # where a parabola would put the minimum
        found = minimise(best.likelihood, start, {index: start[index]}, hint, _IMPACT_TOLERANCE)
        yield float(found.point.parameters[MU] - best.parameters[MU])


def _scan(profile: Profile, best: Point, strength: Interval) -> Scan:
    value, model = strength["value"], best.likelihood.model
    widths = np.where(_SCAN_SIGMAS < 0, value - strength["low"], strength["high"] - value)
    held = {int(k): best.parameters[k] for k in np.flatnonzero(model.is_constrained)}
    exact = Profile(best.with_exact_simulation().likelihood, best.parameters, held)
    mu = value + _SCAN_SIGMAS * widths
    curves = np.full((2, len(mu)), np.nan)
    for curve, fits in zip(curves, (profile, exact), strict=True):
        for index in np.argsort(np.abs(_SCAN_SIGMAS), kind="stable"):
            with suppress(FitFailed):
                curve[index] = fits.at(mu[index]).deviance
    curves -= curves[:, [len(mu) // 2]]
    return {"mu": mu, "total": curves[0], "statistical": curves[1]}


class YieldErrors:
    """The errors of sums of the fitted yields, by linear propagation."""

    def __init__(self, best: Point, covariance: Float64) -> None:
        model = best.likelihood.model
        self._best, self._covariance = best, covariance
        self._slopes = model.slopes(best.prediction) * best.gamma_of_process
        self._rate_slopes = self._slopes.sum(axis=1)

    def of_bins(self, processes: Float64) -> Float64:
        """For the sum of the processes that have a 1 here."""
        slopes, own = self._terms(processes, slice(None))
        return np.sqrt(((self._covariance @ slopes) * slopes).sum(axis=0) + own)

    def of_total(self, processes: Float64, bins: slice) -> float:
        slopes, own = (terms.sum(axis=-1) for terms in self._terms(processes, bins))
        return float(np.sqrt(slopes @ self._covariance @ slopes + own))

    def _terms(self, processes: Float64, bins: slice) -> tuple[Float64, Float64]:
        """The slopes, with each γ following the parameters, and the variance that γ then has."""
        best, stiffness = self._best, self._best.stiffness[bins]
        parts = (best.likelihood.model.sums * processes) @ best.prediction.yields[:, bins]
        scaled = parts * best.bins.relative_variances[:, bins]
        with_rate = (scaled * best.totals[:, bins]).sum(axis=0)
        slopes = processes @ self._slopes[:, :, bins]
        slopes -= with_rate * stiffness * self._rate_slopes[:, bins]
        return slopes, ((scaled * parts).sum(axis=0) - with_rate**2 * stiffness).clip(0)
