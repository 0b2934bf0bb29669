"""A fit must not measure a systematic by the noise of its histograms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mvakit
from mvakit.analysis.fit.noise import Nominal, Rows, Varied
from mvakit.analysis.fit.smoothing import Noisy, smoothed


def events(n, mean, seed):
    return {"x": np.random.default_rng(seed).normal(mean, 1, n)}


def fitted(up, **fit):
    samples = [
        {"files": events(5000, 1, 0), "label": "signal", "total": 300},
        {"files": events(100_000, 0, 1), "label": "background", "total": 20_000},
    ]
    systematics = {"shower": {"up": up, "samples": "background"}}
    keys = {"methods": ["fisher"], "folds": 2, "cut": False, "systematics": systematics}
    return mvakit.train({"samples": samples, "fit": fit, **keys})


@pytest.mark.slow
def test_a_variation_from_few_other_events_keeps_the_uncertainty_of_a_precise_one():
    precise = fitted({"x": "x + 0.1"})["fit"]["expected_limit"][2]
    for seed in 10, 11, 12:
        up = {"samples": {"background": {"files": events(2000, 0.1, seed)}}}
        results = fitted(up)
        assert results["fit"]["expected_limit"][2] == pytest.approx(precise, rel=0.07)
        assert "'shower on background' is smoothed" in " ".join(results["notes"])
    as_it_is = fitted(up, smooth=False, edges=np.linspace(0, 1, 41).tolist())["fit"]
    assert as_it_is["expected_limit"][2] < 0.92 * precise
    assert not as_it_is["smoothing"]


@pytest.mark.slow
def test_a_shape_that_too_few_events_may_hide_is_named():
    def said(n):
        results = fitted({"samples": {"background": {"files": events(n, 0.03, 16)}}})
        return " ".join(w["message"] for w in results.warnings if w["code"] == "few_events")

    assert "'shower on background' is lost in its noise" in said(500)
    assert not said(100_000)


def one_side(before, after, weight, partner):
    def rows(values, weights):
        bins = np.searchsorted([-1, 0, 0.5, 1, 2], values) - 1
        return Rows(np.zeros(len(values), int), np.where(bins < 4, bins, -1), weights, None)

    nominal = Nominal(rows(before, np.ones(len(before))), (1, 4))
    return nominal, Varied(rows(after, weight), nominal, partner)


@pytest.mark.parametrize("kind", ["shift", "weights", "other events", "others of the same ids"])
def test_the_noise_is_the_spread_of_the_relative_change(kind):
    rng, n, changes, covariances = np.random.default_rng(0), 3000, [], []
    for _ in range(500):
        x, weight, partner = rng.normal(size=n), np.ones(n), np.arange(n)
        after = x + 0.1 * (kind == "shift") if "other" not in kind else rng.normal(size=n)
        if kind == "weights":
            weight = 1.5 + 0.2 * x + rng.normal(0, 0.1, n)
        nominal, varied = one_side(
            x, after, weight, 0 * partner - 1 if kind == "other events" else partner
        )
        changes.append(varied.yields[0] / nominal.yields[0])
        covariances.append(varied.covariance(0) / np.outer(nominal.yields, nominal.yields))
    seen, stated = np.cov(np.transpose(changes)), np.mean(covariances, axis=0)
    if "other" in kind:  # a fixed number of events has a little less spread than Poisson's
        assert_allclose(seen.diagonal(), stated.diagonal(), rtol=0.45)
    else:
        assert_allclose(seen, stated, atol=0.15 * seen.max())


NOMINAL = np.linspace(2000, 200, 20)


def smoothed_with_noise(change, seed):
    varied = NOMINAL * (1 + change + np.random.default_rng(seed).normal(0, 0.02, 20))
    (result,), degree = smoothed(NOMINAL, [Noisy(varied, np.diag((0.02 * NOMINAL) ** 2))])
    assert result.sum() == pytest.approx(varied.sum())
    return result / NOMINAL - 1, degree


def test_a_shape_of_pure_noise_is_mostly_dropped_and_its_rate_kept():
    found = [smoothed_with_noise(0.1, seed) for seed in range(100)]
    dropped = [change for change, degree in found if degree == 0]
    assert 70 < len(dropped) < 90
    assert np.ptp(dropped, axis=1).max() < 1e-12


@pytest.mark.parametrize(
    "change", [np.linspace(-0.1, 0.1, 20), 0.1 * np.cos(np.arange(20) / 3), np.arange(20) == 7]
)
def test_a_real_shape_survives_with_no_more_noise(change):
    found = np.array([smoothed_with_noise(change, seed)[0] for seed in range(50)])
    assert np.sqrt(np.mean((found - change) ** 2)) < 0.0205
    assert_allclose(found.mean(axis=0), change, atol=0.025)
