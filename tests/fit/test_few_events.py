"""Limits and significances from few events, against sums of Poisson's probabilities."""

from itertools import product

import numpy as np
import pytest
from fit_helpers import binned, binned_fit, counting_experiment, rate
from scipy.optimize import brentq
from scipy.stats import norm, poisson

from mvakit.analysis.fit.inference import Fit

pytestmark = pytest.mark.usefixtures("quiet_numpy")


def exact_limit(n, b):
    return brentq(lambda s: poisson.cdf(n, b + s) / poisson.cdf(n, b) - 0.05, 0, 100)


@pytest.mark.parametrize(("b", "n"), [(0.05, 0), (0.05, 2), (1e-4, 1), (0.7, 3), (3, 0), (4, 12)])
def test_one_bin_gives_poissons_own_results(b, n):
    fit = Fit(counting_experiment(2.5, b, n))
    assert fit.observed_limit() == pytest.approx(exact_limit(n, b) / 2.5, rel=1e-3)
    significance = max(norm.isf(poisson.sf(n - 1, b)), 0)
    assert fit.observed_significance() == pytest.approx(significance, abs=1e-3)
    for band in range(-2, 3):
        expected = exact_limit(poisson.ppf(norm.cdf(band), b), b) / 2.5
        assert fit.expected_limit(band) == pytest.approx(expected, rel=1e-3)


def test_several_bins_give_the_sum_over_all_outcomes():
    s, b, seen = np.array([1.0, 2, 1.5]), np.array([2, 0.3, 0.02]), np.array([3, 1, 1])
    outcomes = np.array(list(product(range(25), repeat=3)))

    def cls(mu):
        weights = np.log1p(mu * s / b)
        lower = outcomes[outcomes @ weights <= seen @ weights + 1e-9]
        return poisson.pmf(lower, b + mu * s).prod(1).sum() / poisson.pmf(lower, b).prod(1).sum()

    assert cls(Fit(counting_experiment(s, b, seen)).observed_limit()) == pytest.approx(0.05, 0.03)


def test_uncertainties_are_averaged_over():
    alpha = norm.ppf(np.arange(0.5, 2000) / 2000)
    fit = Fit(counting_experiment(1, 0.01, 0, modifiers=[rate("efficiency", 1.3)]))
    assert np.exp(-fit.observed_limit() * 1.3**alpha).mean() == pytest.approx(0.05, rel=0.15)
    fit = Fit(counting_experiment(1, 2, 9, error=0.3))
    averaged = norm.isf(poisson.sf(8, 2 * (1 + 0.3 * alpha).clip(0)).mean())
    assert fit.observed_significance() == pytest.approx(averaged, abs=0.02)


def test_with_many_events_the_sums_meet_the_asymptotic_formulae():
    spec = counting_experiment([20, 30], [4000, 300], [4050, 345], 0.02, [rate("efficiency", 1.1)])
    summed, asymptotic = (Fit(spec, asymptotic=choice).results() for choice in (False, None))
    assert asymptotic["asymptotic"]
    for key in "expected_limit", "expected_significance", "observed_limit", "observed_significance":
        assert summed[key] == pytest.approx(asymptotic[key], rel=0.08)


@pytest.mark.parametrize("b", [5, 8, 20])
def test_no_limit_lies_below_three_signal_events(b):
    results = Fit(counting_experiment(1, b, 0)).results()
    assert min(results["observed_limit"], *results["expected_limit"]) > 2.995


def test_a_run_chooses_the_sums_itself_and_says_so():
    samples = [binned("signal", [2.5]), binned("rare", [0.05])]
    assert binned_fit(samples)["fit"]["expected_limit"][2] == pytest.approx(1.20, abs=0.01)
    results = binned_fit(samples, [2])
    assert results["fit"]["observed_significance"] == pytest.approx(3.03, abs=0.01)
    assert "sums their probabilities" in results.verdict[1]
    forced = binned_fit(samples, [2], fit={"asymptotic": True})
    assert forced["fit"]["observed_significance"] == pytest.approx(3.29, abs=0.01)
