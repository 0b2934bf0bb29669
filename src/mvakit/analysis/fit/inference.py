"""Limits, significances and impacts from a workspace.

The formulae are the asymptotic ones of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727), with
the test statistics q̃_μ and q₀, as in pyhf. The tests compare the results with pyhf's own.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from mvakit.analysis.fit.likelihood import (
    Data,
    FitFailed,
    Likelihood,
    Minimum,
    numpy_pyhf,
)
from mvakit.analysis.fit.workspace import Workspace
from mvakit.arrays import Float64
from mvakit.records.fit import FitResults

_CLS = 0.05
_BANDS = (-2, -1, 0, 1, 2)
_REFITTED_IMPACTS = 15  # the smaller ones are read from the covariance


def fit_workspace(spec: Workspace, unblinded: bool) -> FitResults:
    with numpy_pyhf() as pyhf:
        likelihood = Likelihood(pyhf, spec)
        return _limits(likelihood, unblinded) | _expected_signal(likelihood)


def _limits(likelihood: Likelihood, unblinded: bool) -> FitResults:
    """As in pyhf and Combine, the expected limit takes its background from a fit to the data."""
    no_signal = likelihood.minimise(likelihood.observed, likelihood.at(0), {likelihood.mu: 0})
    background = no_signal.parameters if unblinded else likelihood.at(0)
    asimov = likelihood.asimov(background)
    scale = float(np.sqrt(likelihood.covariance(background)[likelihood.mu, likelihood.mu]))
    expected_q = _profile(likelihood, asimov, Minimum(background, 0.0), {})
    limits: list[float] = []
    for band in _BANDS:
        limits.append(_expected_limit(expected_q, band, scale))
        scale = limits[-1] / _root_q_at_limit(band)
    results: FitResults = {"expected_limit": limits}
    if likelihood.systematics:
        held = {index: background[index] for index in likelihood.systematics.values()}
        q = _profile(likelihood, asimov, Minimum(background, 0.0), held)
        results["expected_limit_without_systematics"] = _expected_limit(q, 0, scale)
    if unblinded:
        results |= _observed(likelihood, no_signal, expected_q, limits[_BANDS.index(0)])
    return results


def _profile(
    likelihood: Likelihood, data: Data, best: Minimum, held: dict[int, float]
) -> Callable[[float], float]:
    """−2 ln of the profile likelihood ratio against μ. Each fit starts where the last ended."""
    latest = best

    @cache
    def q(mu: float) -> float:
        nonlocal latest
        latest = likelihood.minimise(data, latest.parameters, {likelihood.mu: mu, **held})
        return max(latest.deviance - best.deviance, 0.0)

    return q


def _root_q_at_limit(band: int) -> float:
    return float(ndtri(1 - _CLS * ndtr(band)) + band)


def _expected_limit(q: Callable[[float], float], band: int, error_of_mu: float) -> float:
    target = _root_q_at_limit(band)
    return _rising_root(lambda mu: q(mu) ** 0.5 - target, target * error_of_mu)


def _rising_root(function: Callable[[float], float], guess: float) -> float:
    """The positive value at which a rising function crosses zero."""
    is_below = function(guess) < 0
    factor = 1.15 if is_below else 1 / 1.15
    for _ in range(9):  # the steps grow, and cover 30 powers of ten
        if (function(guess * factor) < 0) != is_below:
            return brentq(function, guess, guess * factor, xtol=1e-5 * guess, rtol=1e-5)
        guess, factor = guess * factor, factor**2
    raise FitFailed("no signal strength is excluded")


def _observed(
    likelihood: Likelihood, no_signal: Minimum, expected_q: Callable[[float], float], median: float
) -> FitResults:
    start = likelihood.at(median / 2, no_signal.parameters)
    best = likelihood.minimise(likelihood.observed, start, {}, lowest_mu=0.0)
    best = min(no_signal, best, key=lambda minimum: minimum.deviance)
    strength = float(best.parameters[likelihood.mu])
    profile = _profile(likelihood, likelihood.observed, best, {})

    def log_cls(mu: float) -> float:
        q, q_asimov = profile(mu) if mu > strength else 0.0, expected_q(mu)
        distance = q**0.5 if q <= q_asimov else (q + q_asimov) / (2 * q_asimov**0.5)
        return float(log_ndtr(-distance) - log_ndtr(q_asimov**0.5 - distance))

    return {
        "observed_limit": _rising_root(lambda mu: np.log(_CLS) - log_cls(mu), strength + median),
        "observed_significance": (no_signal.deviance - best.deviance) ** 0.5,
        "observed_signal_strength": strength,
    }


def _expected_signal(likelihood: Likelihood) -> FitResults:
    """From the Asimov data of the nominal signal and background, so it never depends on data."""
    truth, mu = likelihood.at(1), likelihood.mu
    asimov, covariance = likelihood.asimov(truth), likelihood.covariance(truth)
    errors = np.sqrt(np.diag(covariance))
    slopes = {name: covariance[k] / errors[k] for name, k in likelihood.systematics.items()}
    impacts = {name: [-slope[mu], slope[mu]] for name, slope in slopes.items()}

    def refitted(index: int, step: Float64) -> float:
        start = truth + step  # where a parabola would put the minimum
        return likelihood.minimise(asimov, start, {index: start[index]}).parameters[mu] - 1

    for name in list(_largest_first(impacts))[:_REFITTED_IMPACTS]:
        index = likelihood.systematics[name]
        impacts[name] = [refitted(index, side * slopes[name]) for side in (-1, 1)]
    return {
        "expected_significance": likelihood.minimise(asimov, truth, {mu: 0}).deviance ** 0.5,
        "impacts": _largest_first(impacts),
        "constraints": {name: errors[k] for name, k in likelihood.systematics.items()},
        "signal_strength_error": errors[mu],
    }


def _largest_first(impacts: dict[str, list[float]]) -> dict[str, list[float]]:
    return dict(sorted(impacts.items(), key=lambda item: -max(map(abs, item[1]))))
