"""Our likelihood against pyhf's, its fits against cabinetry's, and both against closed forms."""

import json
from pathlib import Path

import cabinetry
import numpy as np
import pyhf
import pytest
from fit_helpers import assert_cabinetry_agrees, counting_experiment, rate
from fit_speed import random_workspace
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, brentq
from scipy.stats import norm

from mvakit.analysis.fit.inference import Fit
from mvakit.analysis.fit.likelihood import Likelihood
from mvakit.analysis.fit.measurement import YieldErrors
from mvakit.analysis.fit.minimising import FitFailed
from mvakit.analysis.fit.model import Model

pytestmark = pytest.mark.usefixtures("quiet_numpy")


def somewhere(seed, size):
    """A likelihood with every kind of modifier, at parameters both within and beyond ±1σ."""
    spec = random_workspace(4, 3, 3, channels=2, size=size, free=True, seed=seed)
    model, rng = Model(spec), np.random.default_rng(seed)
    counts = np.concatenate([observation["data"] for observation in spec["observations"]])
    parameters = model.start + rng.normal(0, np.where(model.is_constrained, 1, 0.2))
    return spec, Likelihood.of(model, counts).at(parameters)


@pytest.mark.parametrize(("seed", "size"), [(0, 1000), (1, 30), (2, 0.5)])
def test_the_likelihood_is_pyhfs_with_the_best_factors_of_the_bins(seed, size):
    spec, point = somewhere(seed, size)
    model, workspace = point.likelihood.model, pyhf.Workspace(spec)
    theirs = workspace.model()
    parameters = np.array(theirs.config.suggested_init())
    for name, value in zip(model.names, point.parameters, strict=True):
        parameters[theirs.config.par_slice(name)] = value
    for channel, bins in model.bins.items():
        for prefix, gammas in zip(("", "signal_"), point.bins.gammas, strict=True):
            parameters[theirs.config.par_slice(f"{prefix}staterror_{channel}")] = gammas[bins]
    assert_allclose(theirs.expected_actualdata(parameters), point.yields.sum(axis=0), rtol=1e-10)

    def twice_nll(values):
        return -2 * theirs.logpdf(values, workspace.data(theirs))[0]

    saturated = pyhf.probability.Poisson(counts := point.likelihood.counts).log_prob(counts).sum()
    saturated += theirs.constraint_logpdf(
        np.array(theirs.config.auxdata), np.array(theirs.config.suggested_init())
    )
    assert point.deviance == pytest.approx(twice_nll(parameters) + 2 * saturated, abs=1e-6)
    is_gamma = ["staterror" in name for name in theirs.config.par_names]
    assert_allclose(approx_fprime(parameters, twice_nll, 1e-8)[is_gamma], 0, atol=1e-2)


@pytest.mark.parametrize(("seed", "size"), [(0, 1000), (1, 30), (2, 0.5)])
def test_the_derivatives_are_those_of_the_values(seed, size):
    point = somewhere(seed, size)[1]
    steps = 1e-5 * np.eye(len(point.parameters))
    pairs = [[point.likelihood.at(point.parameters + k * step) for k in (1, -1)] for step in steps]
    slopes = [(up.deviance - down.deviance) / 4e-5 for up, down in pairs]
    assert_allclose(point.gradient, slopes, rtol=1e-5, atol=1e-6)
    curvatures = [(up.gradient - down.gradient) / 2e-5 for up, down in pairs]
    assert_allclose(point.hessian(), curvatures, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_cabinetry_finds_the_same_results():
    spec = random_workspace(3, 3, 3, channels=2, size=300, free=True)
    spec["measurements"][0]["config"]["parameters"] = [{"name": "mu", "bounds": [[-5, 10]]}]
    fit = Fit(spec)
    results = fit.results()
    model, data, theirs = assert_cabinetry_agrees(spec, results)
    assert results["goodness"] == pytest.approx(theirs.goodness_of_fit, abs=2e-3)
    places = [theirs.labels.index(name) for name in results["correlations"]["names"]]
    assert_allclose(
        results["correlations"]["matrix"], theirs.corr_mat[places][:, places], atol=0.01
    )

    prediction = cabinetry.model_utils.prediction(model, fit_results=theirs)
    errors, everything = YieldErrors(fit.best, fit.covariance), np.ones(len(fit.model.processes))
    assert_allclose(fit.best.yields.sum(axis=0), np.sum(prediction.model_yields, 1).ravel(), 1e-3)
    of_bins = np.array(prediction.total_stdev_model_bins)[:, -1].ravel()
    assert_allclose(errors.of_bins(everything), of_bins, rtol=0.05)
    for bins, expected in zip(
        fit.model.bins.values(), prediction.total_stdev_model_channels, strict=True
    ):
        assert errors.of_total(everything, bins) == pytest.approx(expected[-1], rel=0.05)

    for name, pull in results["pulls"].items():
        index, shifts = theirs.labels.index(name), []
        for side in -1, 1:
            start, fixed = list(theirs.bestfit), model.config.suggested_fixed()
            start[index], fixed[index] = pull["value"] + side * pull["error"], True
            refitted = cabinetry.fit.fit(model, data, init_pars=start, fix_pars=fixed).bestfit
            shifts.append((refitted - theirs.bestfit)[model.config.poi_index])
        assert_allclose(
            results["impacts"][name], shifts, atol=0.02 * results["signal_strength_error"]
        )


def test_a_second_minimum_does_not_catch_the_fit():
    spec = json.loads((Path(__file__).parent / "local_minimum.json").read_text())
    fit = Fit(spec)
    assert fit.signal_strength["value"] == pytest.approx(0.40, abs=0.005)
    assert fit.observed_limit() == pytest.approx(1.008, abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize("size", [0.03, 1, 30])
def test_every_fit_ends_below_its_whole_profile(size):
    for seed in range(5):
        results = Fit(random_workspace(3, 3, 4, size=size, change=0.3, seed=seed)).results()
        strength = results["signal_strength"]
        assert strength["low"] < strength["value"] < strength["high"]
        assert np.nanmin(results["scan"]["total"]) > -1e-3
        assert np.isfinite(results["expected_limit"]).all()


@pytest.mark.parametrize(("s", "b"), [(10, 100), (1e-4, 3), (5e4, 0.5), (3, 1e5), (1e3, 1e9)])
def test_a_counting_experiment_gives_the_closed_forms_at_any_scale(s, b):
    fit = Fit(counting_experiment(s, b, error=0), asymptotic=True)
    significance = np.sqrt(2 * ((s + b) * np.log1p(s / b) - s))
    assert fit.expected_significance() == pytest.approx(significance, rel=1e-3)
    excluded = brentq(lambda n: 2 * (n - b * np.log1p(n / b)) - norm.isf(0.025) ** 2, 1e-3, 1e6)
    assert fit.expected_limit() == pytest.approx(max(excluded, -np.log(0.05)) / s, rel=1e-3)


def test_a_deficit_gives_a_negative_strength_with_poissons_interval():
    strength = Fit(counting_experiment(10, 100, 80)).signal_strength
    assert strength["value"] == pytest.approx(-2, abs=1e-4)
    for rate_at_end in (100 + 10 * strength[end] for end in ("low", "high")):
        assert 2 * (rate_at_end - 80 + 80 * np.log(80 / rate_at_end)) == pytest.approx(1, abs=1e-3)


def test_the_impact_of_the_simulations_size_is_its_error():
    results = Fit(counting_experiment(50, 1e4, error=0.02), blind=frozenset("c")).results()
    assert results["impacts"]["simulation_size"] == pytest.approx([-4, 4], rel=1e-3)


def test_a_rate_of_the_signal_shifts_mu_by_its_inverse_also_among_many_systematics():
    rates = {f"rate{k}": 1 + 0.0005 * k for k in range(1, 321)}
    spec = counting_experiment(50, 100, modifiers=[rate(*item) for item in rates.items()])
    impacts = Fit(spec, blind=frozenset("c")).results()["impacts"]
    assert [name for name in impacts if name in rates] == list(rates)[::-1]
    for name, factor in rates.items():
        assert impacts[name] == pytest.approx([factor - 1, 1 / factor - 1], abs=1e-3)


def test_a_free_factor_that_acts_like_the_signal_is_named():
    spec = counting_experiment([5, 10], [50, 100])
    spec["channels"][0]["samples"][1]["modifiers"].append(
        {"name": "k", "type": "normfactor", "data": None}
    )
    with pytest.raises(FitFailed, match="cannot tell 'mu', 'k' apart"):
        Fit(spec).results()
