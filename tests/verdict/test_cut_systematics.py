"""The cut and its significance allow for every declared uncertainty of the background, once."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import kl_div
from verdict.toys import analysis, gaussians

import mvakit
from mvakit import stats
from mvakit.stats.merit import shared_significance

FIXED = {"merit": "background_efficiency", "efficiency": 0.05}


@pytest.mark.parametrize("uncertainty", [0, 0.02, 0.3, 2])
def test_bins_of_equal_purity_are_worth_as_much_as_their_sum(uncertainty):
    b = np.array([3.0, 40, 700])
    shifts = np.outer([0.6, 0.8], np.full(3, uncertainty))
    expected = stats.asimov_significance(0.4 * b.sum(), b.sum(), uncertainty)
    assert shared_significance(0.4 * b, b, shifts) == pytest.approx(expected)


def test_small_shared_nuisances_are_profiled_as_scipy_does():
    s, b = np.array([30.0, 20, 5]), np.array([400.0, 900, 3000])
    shifts = np.array([[0.03, 0.03, 0.03], [0.04, 0, -0.02], [0, 0.01, 0]])
    found = minimize(lambda t: 2 * kl_div(s + b, b * (1 + t @ shifts)).sum() + t @ t, np.zeros(3))
    assert shared_significance(s, b, shifts) == pytest.approx(found.fun**0.5, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "systematics",
    [
        {"norm": {"rate": 0.2, "samples": ["bkg"]}},
        {"one": {"rate": 0.12}, "two": {"rate": 0.16}, "sig": {"rate": 0.5, "samples": ["sig"]}},
        {"both": {"up": {"w": "1.2 * w"}, "down": {"w": "0.8 * w"}}},
        {"mirrored": {"down": {"w": "0.8 * w"}}},
    ],
)
def test_declared_systematics_act_like_the_same_background_uncertainty(systematics):
    samples = gaussians(3000, 1.5, 1).assign(w=1.0), gaussians(6000, 0, 2).assign(w=1.0)
    keys = {"weight": "w", "fit": {"bins": 2}}
    typed = analysis(*samples, cut={"background_uncertainty": 0.2}, weight="w")["cut"]
    results = analysis(*samples, systematics=systematics, **keys)
    for key in "threshold", "significance", "error", "plain_significance", "without_cut":
        assert results["cut"][key] == pytest.approx(typed[key])
    assert "known to 20% by the systematics" in " ".join(results.verdict)


@pytest.mark.slow
def test_a_shifted_feature_counts_by_the_background_that_it_moves_past_the_cut():
    results = analysis(
        systematics={"scale": {"up": {"a": "a + 0.1"}}},
        cut=FIXED,
        event_id="n",
        define={"n": "floor(mass * 1e6)"},
    )
    cut, background = results["cut"], gaussians(6000, 0, 2)
    shifted = results.models["fisher"].score(background.eval("a = a + 0.1"))
    moved = np.sum(shifted >= cut["threshold"]) * 5000 / 6000 / cut["background"] - 1
    assert cut["systematic_uncertainty"] == pytest.approx(moved)
    expected = stats.asimov_significance(cut["signal"], cut["background"], moved)
    assert cut["significance"] == pytest.approx(expected)


@pytest.mark.slow
def test_the_cut_for_one_of_three_classes_knows_the_systematics():
    samples = [
        {"name": name, "files": gaussians(900, k, k).assign(w=1.0), "label": name, "weight": "w"}
        for k, name in enumerate("xyz")
    ]
    systematics = {"tilt": {"up": {"w": "1.3 * w"}}, "null": {"up": {"a": "a + 1e-6"}}}
    keys = {"methods": ["fisher"], "fit": {"signal": "z", "bins": 2}, "systematics": systematics}
    results = mvakit.train({"samples": samples, "folds": 2, **keys})
    assert results["cut"]["systematic_uncertainty"] == pytest.approx(0.3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cut", "keys"),
    [
        ({"background_uncertainty": 0.2}, {}),
        ({"background_uncertainty": 0.2, **FIXED}, {}),
        ({}, {"systematics": {"norm": {"rate": 0.2}}, "fit": {"bins": 2}}),
    ],
)
def test_bins_of_a_random_number_gain_nothing(cut, keys):
    rng = np.random.default_rng(0)
    samples = [
        {"files": pd.DataFrame({"x": rng.normal(mean, 1, n), "u": rng.random(n)}), **own}
        for n, mean, own in [
            (20_000, 1, {"label": "signal", "total": 1000}),
            (200_000, 0, {"label": "background", "total": 20_000}),
        ]
    ]
    keys = keys | {"features": ["x"], "methods": ["fisher"], "cut": cut | {"spectator": "u"}}
    found = mvakit.train({"samples": samples, "folds": 2, **keys})["cut"]
    assert found["binned"]["significance"] == pytest.approx(found["significance"], rel=0.1)
