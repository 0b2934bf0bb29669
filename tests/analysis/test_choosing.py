"""Blending, tuning, users' own estimators and the studies."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from toys import QUICK_BDT, analyse, gaussians

import mvakit
from mvakit.analysis.studies.curves import power_law
from mvakit.analysis.training import recipes
from mvakit.analysis.training.blend import blend_weights

pytestmark = pytest.mark.slow


def test_blend_weights_are_the_inverse_variances_of_independent_errors():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200_000)
    scores = [y[:, None] + rng.normal(0, sigma, (len(y), 1)) for sigma in (1, 2, 30)]
    weights = blend_weights(scores, y, rng.normal(1, 1, len(y)), 0)
    np.testing.assert_allclose(weights, [0.8, 0.2, 0], atol=0.01)


def test_a_blend_beats_members_that_each_see_part_of_the_event():
    methods = {name: {"method": "fisher", "features": [name]} for name in "abc"} | {"blend": {}}
    results = analyse(gaussians(6000), methods=methods)
    assert results.best == "blend"
    assert results.methods["blend"]["auc"] > results.methods["a"]["auc"] + 0.01


def test_tuning_finds_the_depth_that_the_problem_needs():
    table = gaussians(1500).assign(label=lambda t: (t.a > 0.6) ^ (t.c > 0.3))
    tuned = {"method": "bdt", "n_estimators": 20, "learning_rate": 0.3, "max_depth": 1}
    tuned["tune"] = {"trials": 6, "space": {"max_depth": [1, 3]}}
    figures = analyse(table, methods={"tuned": tuned}).methods["tuned"]
    assert [fold["chosen"] for fold in figures["tuning"]] == [{"max_depth": 3}] * 3
    assert all(len(fold["trials"]) == 6 for fold in figures["tuning"])
    assert figures["auc"] > 0.97


def test_a_users_own_estimator_is_compared_but_is_never_best(tmp_path):
    own = make_pipeline(StandardScaler(), LogisticRegression())
    methods = {"weak": {"method": "fisher", "features": ["b"]}, "own": own}
    table = gaussians().assign(w=np.resize([1.0, 3.0], 2000))
    results = analyse(table, tmp_path / "run", methods=methods, sample={"weight": "w"})
    assert results.methods["own"]["auc"] > results.methods["weak"]["auc"] + 0.05
    assert results.best == "weak"
    assert [path.name for path in (tmp_path / "run" / "models").iterdir()] == ["weak.mva"]
    with pytest.raises(mvakit.Error, match="negative_weights"):
        analyse(table, methods=methods, sample={"weight": "w - 1.5"})
    with pytest.raises(mvakit.Error, match="takes no weights"):
        analyse(table, methods={"own": QuadraticDiscriminantAnalysis()}, sample={"weight": "w"})


def test_one_of_our_estimators_is_a_method_like_any_other():
    given = analyse(gaussians(), methods={"m": mvakit.FisherDiscriminant()})
    np.testing.assert_array_equal(given.scores.m, analyse(gaussians()).scores.fisher)
    assert given.best == "m"


def test_without_pytorch_the_verdict_says_that_the_network_was_left_out(monkeypatch):
    monkeypatch.setattr(recipes, "installed", lambda package: False)
    results = analyse(gaussians(300), methods=None)
    assert "mlp" not in results.methods
    assert "blend" in results.methods
    assert "[nets]" in results.verdict[-1]


def test_a_power_law_is_extrapolated():
    sizes = 1000.0 * 2 ** np.arange(5)
    noise = np.random.default_rng(0).normal(size=5) * 0.02 / np.sqrt(sizes)
    value, error = power_law(sizes, 0.9 - 2 / np.sqrt(sizes) + noise, 0.0, np.array([64_000.0]))
    assert abs(value[0] - (0.9 - 2 / np.sqrt(64_000))) < 3 * error[0] < 0.005


def test_the_studies_show_what_limits_a_method(tmp_path):
    studies = {
        "learning_curve": True,
        "complexity": {"option": "max_depth", "values": [1, 8]},
        "shuffled_labels": True,
        "boundary": ["a", "b"],
    }
    methods = {"bdt": QUICK_BDT | {"early_stopping": False}}
    found = analyse(gaussians(3000), tmp_path / "run", methods=methods, studies=studies)["studies"]
    curve = found["learning_curve"]["points"]
    assert (
        curve[0]["held_out"] < curve[-1]["held_out"] < curve[-1]["training"] < curve[0]["training"]
    )
    shallow, deep = (p["training"] - p["held_out"] for p in found["complexity"]["points"])
    assert deep > shallow + 0.03
    assert abs(found["shuffled_labels"]["value"] - 0.5) < 3 * found["shuffled_labels"]["error"]
    plane = np.array(found["boundary"]["scores"])
    assert plane[0, 0] < 0.2 < 0.8 < plane[-1, -1]
    assert {"learning_curve", "complexity", "boundary"} <= {
        p.stem for p in (tmp_path / "run" / "plots").iterdir()
    }
