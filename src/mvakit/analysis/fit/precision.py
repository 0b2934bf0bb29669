"""The expected error of μ, and its parts. It needs no fit, and so is cheap enough to compare with.

Near the expected data, a fit estimates μ by a sum of the counts, each times a coefficient. The
variances that the data, the simulation and each systematic give that sum add up to the whole
(Pinto et al., "Uncertainty components in profile likelihood fits", arXiv:2307.04007).
"""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
from scipy.optimize import brentq

from mvakit.analysis.fit.likelihood import Likelihood, Point
from mvakit.analysis.fit.minimising import FitFailed, inverted
from mvakit.analysis.fit.model import MU, Model
from mvakit.analysis.fit.workspace import workspace
from mvakit.arrays import Bool, Float64, Int64
from mvakit.records.fit import Channel
from mvakit.records.precision import MOST_LUMINOSITY, ErrorParts


def expected_error(point: Point, held: Collection[int] = ()) -> float:
    """From Fisher's information at this point, with the `held` parameters not fitted."""
    free = np.ones(len(point.parameters), bool)
    free[list(held)] = False
    return float(inverted(point.information(), free)[MU, MU] ** 0.5)


class Expected:
    """From Fisher's information, with all parameters free. It may raise `FitFailed`."""

    def __init__(self, channels: dict[str, Channel], mu: float = 1.0) -> None:
        self.model = model = Model(workspace(channels))
        parameters = model.start.copy()
        parameters[MU] = mu
        with np.errstate(all="ignore"):
            likelihood = Likelihood.of(model, model.nominal.sum(axis=0)).expecting(parameters)
            point = likelihood.at(parameters)
            self.rates, self.simulation = point.bins.rates, point.bins.variance
            self.variances = self.rates + self.simulation
            # Parameters by the background and the signal, by bins.
            self.slopes_by_class = model.sums @ model.slopes(point.prediction)
            self.slopes = self.slopes_by_class.sum(axis=1)
            self._of_counts = (self.slopes / self.variances) @ self.slopes.T
            self.covariance = self._covariance(1.0)
        self.error = float(self.covariance[MU, MU] ** 0.5)
        self.coefficients: Float64 = self.covariance[MU] @ self.slopes / self.variances

    def _covariance(self, luminosity: float) -> Float64:
        information = luminosity * self._of_counts + np.diag(self.model.is_constrained)
        return inverted(information, np.ones(len(information), bool))

    def parts(self) -> ErrorParts:
        model, squares = self.model, self.coefficients**2
        shifts, widths = np.abs(self.covariance[MU]), self.covariance.diagonal() ** 0.5
        largest_first = [k for k in np.argsort(-shifts, kind="stable") if model.is_constrained[k]]
        return {
            "statistics": float(squares @ self.rates) ** 0.5,
            "simulation": float(squares @ self.simulation) ** 0.5,
            "systematics": {model.names[k]: float(shifts[k]) for k in largest_first},
            "constraints": {model.names[k]: float(widths[k]) for k in largest_first},
        }

    def costs(self) -> dict[str, float]:
        """By how much the variance of μ would fall if one other parameter were known."""
        found = self.covariance[MU] ** 2 / self.covariance.diagonal()
        return {name: float(found[k]) for k, name in enumerate(self.model.names) if k != MU}

    def event_terms(self, place: Int64, weight: Float64, is_signal: Bool) -> Float64:
        """What each simulated event adds to ln `error`, from its bin or −1.

        Each bin's slopes are taken as proportional to its yield.
        """
        t = np.r_[self.coefficients, 0][place]
        shifts = self.covariance[MU] * self.model.is_constrained
        moved = np.r_[shifts @ self.slopes / self.rates, 0][place]
        terms = weight * t * (t * (1 + weight) / 2 + moved) / self.error**2
        return terms - weight * t * is_signal

    def luminosity_for(self, error: float) -> float:
        """The factor on data and simulation that gives this smaller error, up to a limit."""

        def excess(luminosity: float) -> float:
            return float(self._covariance(luminosity)[MU, MU] ** 0.5 - error)

        if excess(MOST_LUMINOSITY) > 0:
            return MOST_LUMINOSITY
        return float(brentq(excess, 1, MOST_LUMINOSITY, rtol=1e-4))


def expected_fit(channels: dict[str, Channel], mu: float = 1.0) -> Expected | None:
    """None if these channels do not measure μ."""
    samples = (sample for channel in channels.values() for sample in channel["samples"].values())
    if any(sample["signal"] and sample["yields"].any() for sample in samples):
        with suppress(FitFailed), np.errstate(all="ignore"):
            expected = Expected(channels, mu)
            return expected if np.isfinite(expected.coefficients).all() else None
    return None


def precision(channels: dict[str, Channel]) -> float:
    """The error that these templates give at μ = 1."""
    return Expected(channels).error
