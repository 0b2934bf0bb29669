"""Upper limits and significances.

With many events, the formulae are the asymptotic ones of Cowan, Cranmer, Gross and Vitells
(arXiv:1007.1727), for the test statistics q̃_μ and q₀, as in pyhf. With few, `few_events` sums the
probabilities of the counts. Those sums take the systematics as linear, so they may only weaken an
observed limit or a significance.
"""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from mvakit.analysis.fit import few_events
from mvakit.analysis.fit.likelihood import Point
from mvakit.analysis.fit.minimising import FitFailed, Profile
from mvakit.analysis.fit.model import MU
from mvakit.analysis.fit.precision import expected_error

BANDS = (-2, -1, 0, 1, 2)
_CLS = 0.05
_FEW_EVENTS = 5  # effective background events, below which the asymptotic formulae fail
_SUMMED_SIGMAS = 7.0  # beyond these, rounding spoils the sums


def rising_root(function: Callable[[float], float], guess: float, what: str) -> float:
    """The positive value at which a rising function crosses zero."""
    function = cache(function)
    is_below = function(guess) < 0
    factor = 1.1 if is_below else 1 / 1.1
    for _ in range(8):  # the steps grow, and cover ten powers of ten
        if (function(guess * factor) < 0) != is_below:
            return float(brentq(function, guess, guess * factor, xtol=1e-9 * guess, rtol=3e-5))
        guess, factor = guess * factor, factor**2
    raise FitFailed(f"it found no {what}")


class Limits:
    """At 95% CLs, over this background. `held` parameters are not fitted."""

    def __init__(self, background: Point, held: dict[int, float] | None = None) -> None:
        self._asimov = Profile(background.asimov(), background.parameters, held)
        self._background = self._asimov.likelihood.at(background.parameters)
        self._is_varied = background.likelihood.model.is_constrained.copy()
        self._is_varied[list(held or ())] = False
        self._guess = 2 * expected_error(self._background, held or ())
        self._summed = cache(self._summed_at)

    @cached_property
    def median(self) -> float:
        """The asymptotic one. It sets the scale of μ."""
        return self._asymptotic_expected(0, self._guess)

    @cached_property
    def has_few_events(self) -> bool:
        rates = self._background.bins.rates
        weights = few_events.log_ratio(self._asimov.at(self.median), self._background)
        return few_events.effective_count(weights, rates) < _FEW_EVENTS

    @cached_property
    def _least(self) -> float:
        """Even without any event, CLs is e⁻ˢ. So no limit lies below three signal events."""
        parameters = np.r_[1.0, self._background.parameters[MU + 1 :]]
        signal = self._asimov.likelihood.at(parameters).totals[1]
        return float(-np.log(_CLS) / signal.clip(0).sum())

    def expected(self, band: int, summed: bool) -> float:
        guess = self.median * _root_q_at_limit(band) / _root_q_at_limit(0)
        if not summed:
            return max(self._asymptotic_expected(band, guess) if band else self.median, self._least)

        def excess(mu: float) -> float:
            without, with_signal = self._summed(mu)
            return _past_cls(without.quantile(ndtr(band)), without, with_signal)

        return rising_root(excess, max(1.1 * guess, self._least), "limit")

    def observed(self, data: Profile, best: Point, summed: bool) -> float:
        """`best` is the best fit at which μ is not negative."""
        strength = float(best.parameters[MU])

        def asymptotic(mu: float) -> float:
            q = max(data.at(mu).deviance - best.deviance, 0) if mu > strength else 0.0
            expected = self._asimov.at(mu).deviance
            distance = q**0.5 if q <= expected else (q + expected) / (2 * expected**0.5)
            return float(np.log(_CLS) - log_ndtr(-distance) + log_ndtr(expected**0.5 - distance))

        def exact(mu: float) -> float:
            weights = few_events.log_ratio(self._asimov.at(mu), self._background)
            statistic = few_events.Statistic(weights, [data.at(0), data.at(mu)], self._is_varied)
            return _past_cls(statistic.of(data.likelihood.counts), *statistic.distributions)

        limit = max(rising_root(asymptotic, strength + self.median, "limit"), self._least)
        return rising_root(exact, limit, "limit") if summed and exact(limit) < 0 else limit

    def significance(self, no_signal: Point, best: Point, summed: bool, median: bool) -> float:
        """Of the data that both points were fitted to, or of the `median` experiment at `best`."""
        asymptotic = float(max(no_signal.deviance - best.deviance, 0) ** 0.5)
        if not summed or best.parameters[MU] <= 0:
            return asymptotic
        points = [no_signal, best] if median else [no_signal]
        statistic = few_events.Statistic(self._discovery_weights, points, self._is_varied)
        without, *others = statistic.distributions
        seen = others[0].quantile(0.5) if median else statistic.of(best.likelihood.counts)
        if (p_value := without.at_least(seen)) < ndtr(-_SUMMED_SIGMAS):
            return asymptotic
        return min(float(-ndtri(p_value)), asymptotic) if p_value < 0.5 else 0.0

    @cached_property
    def _discovery_weights(self) -> np.ndarray:
        """For a signal that could just be found. The fitted one would tune the test to the data."""
        parameters = self._background.parameters.copy()
        parameters[MU] = 1.5 * self.median
        likelihood = self._asimov.likelihood.expecting(parameters)
        return few_events.log_ratio(
            likelihood.at(parameters), Profile(likelihood, parameters).at(0)
        )

    def _asymptotic_expected(self, band: int, guess: float) -> float:
        target = _root_q_at_limit(band)
        return rising_root(lambda mu: self._asimov.at(mu).deviance ** 0.5 - target, guess, "limit")

    def _summed_at(self, mu: float) -> list[few_events.Distribution]:
        points = [self._background, self._asimov.at(mu)]
        weights = few_events.log_ratio(*points[::-1])
        return few_events.Statistic(weights, points, self._is_varied).distributions


def _root_q_at_limit(band: int) -> float:
    return float(ndtri(1 - _CLS * ndtr(band)) + band)


def _past_cls(
    seen: int, without: few_events.Distribution, with_signal: few_events.Distribution
) -> float:
    """ln(0.05 / CLs). A deficit too rare for the sums counts as the rarest that they can tell."""
    seen = max(seen, without.quantile(1e-9))
    return float(np.log(_CLS * without.at_most(seen) / max(with_signal.at_most(seen), 1e-300)))
