"""Quick versions of the pseudo-experiments of benchmarks/fit_calibration.py."""

from functools import partial

import fit_calibration as benchmark
import numpy as np
import pytest
from fit_helpers import binned, binned_fit, counting_experiment
from scipy.stats import binom

import mvakit
from mvakit.analysis.fit.inference import Fit

pytestmark = pytest.mark.slow


def assert_within(share, low, high, runs):
    """As far as this many runs can tell."""
    assert binom.ppf(0.005, runs, low) <= share * runs <= binom.isf(0.005, runs, high)


@pytest.mark.parametrize(
    ("kind", "background", "methods", "runs"),
    [
        ("unit", 0.05, 1, 80),
        ("log-normal", 3, 3, 80),
        ("log-normal", 1e5, 1, 300),
        ("heavy-tailed", 5000, 3, 200),
        ("sliced", 5000, 1, 150),
        ("signed", 1e5, 3, 150),
    ],
)
def test_discoveries_limits_and_intervals_are_calibrated(kind, background, methods, runs):
    experiment = partial(benchmark.experiment, kind, background, methods)
    beyond_2, beyond_3, limits, intervals, called_bad = benchmark.rates(experiment, runs)
    assert_within(beyond_2, 0, 0.035, runs)
    assert_within(beyond_3, 0, 0.003, runs)
    assert_within(limits, 0.93, 1, runs)
    assert_within(intervals, 0.63, 0.75, runs)
    assert_within(called_bad, 0, 0.002, runs)


def test_a_fit_past_a_chosen_cut_is_calibrated():
    experiment = partial(benchmark.mass_experiment, "log-normal", 1e5, True)
    beyond_2, _, limits, intervals, _ = benchmark.rates(experiment, 100)
    assert_within(beyond_2, 0, 0.035, 100)
    assert_within(limits, 0.93, 1, 100)
    assert_within(intervals, 0.63, 0.75, 100)


@pytest.mark.parametrize("kind", benchmark.WEIGHTS)
def test_a_well_filled_analysis_keeps_its_sensitivity(kind):
    assert np.mean([benchmark.loss(kind, seed) for seed in range(3)]) < 0.03


@pytest.mark.usefixtures("quiet_numpy")
@pytest.mark.parametrize("rate", [0.1, 2, 300])
def test_the_goodness_of_a_true_model_is_seldom_low(rate):
    rng, background = np.random.default_rng(0), np.full(40, float(rate))
    signal = np.linspace(0, rate, 40)
    specs = (counting_experiment(signal, background, rng.poisson(background)) for _ in range(150))
    assert_within(np.mean([Fit(spec).goodness < 0.1 for spec in specs]), 0.03, 0.1, 150)


def test_data_twice_the_prediction_are_no_discovery():
    samples = [binned("signal", [2, 10, 20]), binned("main", [500, 100, 20])]
    results = binned_fit(samples, [1000, 200, 40])
    fit = results["fit"]
    assert fit["goodness"] < 1e-3
    assert fit["observed_significance"] is fit["observed_limit"] is None
    assert results.verdict[0].startswith("The fit does not describe the data")
    (warning,) = (w["message"] for w in results.warnings if w["code"] == "bad_fit")
    assert "1,240 events are seen" in warning
    assert "fit.free" in warning
    advised = binned_fit(samples, [1000, 200, 40], fit={"free": {"k": "main"}})["fit"]
    assert advised["normalisations"]["k"]["value"] == pytest.approx(2, abs=1e-3)
    assert advised["observed_significance"] < 0.01


def test_a_chance_lead_does_not_choose_the_method_but_a_clear_one_does():
    def fitted(seed, noises):
        rng = np.random.default_rng(seed)
        samples = []
        for label, mean in ("signal", 1.5), ("background", 0):
            x = rng.normal(mean, 1, 2000)
            table = {f"x{k}": x + rng.normal(0, noise, 2000) for k, noise in enumerate(noises)}
            samples.append({"files": table, "label": label})
        methods = {f"m{k}": {"method": "fisher", "features": [f"x{k}"]} for k in range(3)}
        results = mvakit.train({"samples": samples, "methods": methods, "folds": 2, "fit": True})
        assert results.best == results["fit"]["method"]
        return results.best, max(methods, key=lambda name: results.methods[name]["auc"])

    chosen, ahead = zip(*(fitted(seed, [0.5] * 3) for seed in range(3)), strict=True)
    assert set(chosen) == {"m0"} != set(ahead)
    assert fitted(0, [1.5, 0.5, 1.5])[0] == "m1"


@pytest.mark.parametrize("factor", [1, 2])
def test_a_blind_run_compares_the_yields_too(factor):
    rng = np.random.default_rng(0)
    samples = [
        {"files": {"x": rng.normal(2, 1, 2000)}, "label": "signal", "total": 30},
        {"files": {"x": rng.normal(0, 1, 5000)}, "label": "background", "total": 1000},
        {"files": {"x": rng.normal(0, 1, 1000 * factor)}, "data": True},
    ]
    results = mvakit.train({"samples": samples, "methods": ["fisher"], "blind": "x > 1"})
    assert ("agree with the simulation" in " ".join(results.verdict)) == (factor == 1)
    assert ("the simulation predicts" in str(results.warnings)) == (factor == 2)
