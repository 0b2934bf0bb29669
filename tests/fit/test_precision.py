"""The expected error of μ, its parts, and the bins that are placed by it."""

import fit_calibration
import numpy as np
import pytest
from fit_helpers import binned, binned_fit
from scipy.optimize import minimize
from scipy.special import ndtr

import mvakit
from mvakit.analysis.fit.precision import Expected
from mvakit.analysis.fit.unmeasured import add_unmeasured


def channel(signal, background, variances, rates=()):
    def sample(is_signal, yields, variances, rates):
        sums = {"yields": np.array(yields, float), "variances": np.array(variances, float)}
        return sums | {"signal": is_signal, "variations": {}, "rates": dict(rates)}

    samples = {
        "s": sample(True, signal, np.zeros(len(signal)), ()),
        "b": sample(False, background, variances, rates),
    }
    return {"c": {"edges": np.arange(len(signal) + 1), "samples": samples, "recorded": None}}


def test_the_parts_of_a_counting_experiment_are_the_textbooks():
    expected = Expected(channel([50], [400], [100], {"rate": np.exp(0.05)}))
    parts = expected.parts()
    assert parts["statistics"] == pytest.approx(450**0.5 / 50)
    assert parts["simulation"] == pytest.approx(10 / 50)
    assert parts["systematics"]["rate"] == pytest.approx(20 / 50, rel=1e-4)
    assert parts["constraints"]["rate"] == pytest.approx(1)
    assert expected.error == pytest.approx(950**0.5 / 50, rel=1e-4)
    # With four times the events, the first two are halved.
    assert expected.luminosity_for((550 / 4 + 400) ** 0.5 / 50) == pytest.approx(4, rel=1e-2)
    assert expected.luminosity_for(19 / 50) == 100


def test_an_unmeasured_systematic_costs_what_it_would_without_a_sideband():
    channels = channel([0, 50], [1e6, 400], [1, 1e-6], {"rate": np.exp(0.05)})
    assert Expected(channels).error == pytest.approx(450**0.5 / 50, rel=1e-3)
    add_unmeasured(channels, ["rate"])
    assert Expected(channels).error == pytest.approx(850**0.5 / 50, rel=1e-3)


@pytest.mark.slow
def test_the_parts_add_up_to_the_error_of_the_fit():
    samples = [binned("signal", [20, 100, 200]), binned("main", [5000, 1000, 200], up=[1, 1, 1.2])]
    systematics = {"shape": {"up": {"w": "up"}, "samples": "main"}, "lumi": {"rate": 0.03}}
    results = binned_fit(samples, systematics=systematics)
    (method,) = results.methods.values()
    parts = method["error_parts"]
    sizes = [parts["statistics"], parts["simulation"], *parts["systematics"].values()]
    assert np.linalg.norm(sizes) == pytest.approx(method["precision"])
    assert method["precision"] == pytest.approx(results["fit"]["signal_strength_error"], rel=0.02)
    assert parts["constraints"] == pytest.approx(results["fit"]["constraints"], rel=0.02)


def true_error(edges, signal, background, rate=0.0):
    s, b = (size * np.diff(ndtr(edges - mean)) for size, mean in ((signal, 2.5), (background, 0)))
    slopes = np.array([s, rate * b])
    return np.linalg.inv(slopes / (s + b) @ slopes.T + np.diag([0, 1]))[0, 0] ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1e-6, 0.3])
def test_automatic_bins_nearly_match_the_best_that_a_search_finds(rate):
    rng = np.random.default_rng(0)
    samples = [
        {"files": {"x": rng.normal(2.5, 1, 5000)}, "label": "signal", "total": 30},
        {"files": {"x": rng.normal(0, 1, 100_000)}, "label": "background", "total": 3000},
    ]
    keys = {"methods": ["fisher"], "folds": 2, "cut": False, "fit": {"variable": "x", "bins": 6}}
    keys["features"] = ["x"]
    keys["systematics"] = {"rate": {"rate": rate, "samples": "background"}}
    (found,) = mvakit.train({"samples": samples, **keys})["fit"]["channels"].values()
    edges = np.r_[-99, found["edges"][1:-1], 99]
    assert len(edges) == 7
    best = minimize(
        lambda inner: true_error(np.r_[-99, np.sort(inner), 99], 30, 3000, rate), np.arange(5.0)
    )
    assert true_error(edges, 30, 3000, rate) < 1.01 * best.fun


@pytest.mark.slow
def test_the_bins_do_not_follow_the_noise_of_a_small_simulation():
    """If they did, their backgrounds would be too low where the signal is."""
    shifts = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        events = rng.normal(2.5, 1, 1000), rng.normal(size=2000), np.full(2000, 10.0)
        found = fit_calibration.channel_of(*events, 200)
        expected, background = Expected({"c": found}), found["samples"]["b"]["yields"]
        missing = 20_000 * np.diff(ndtr(found["edges"])) - background
        shifts.append(expected.coefficients @ missing / expected.error)
    assert abs(np.mean(shifts)) < 0.3
    assert np.std(shifts) < 1.1
