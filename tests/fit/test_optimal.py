"""The method `optimal`, against closed forms and a measurement whose best error is known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from measurement import Measurement
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize
from scipy.stats import norm, spearmanr

import mvakit
from mvakit.analysis.training import models, recipes
from mvakit.methods.optimal import network
from mvakit.methods.optimal.observable import best_coefficients

SIGNAL, BACKGROUND, TILT = 150, 5000, 0.3


def table(n, mean, seed, **more):
    """`x` separates the classes. `y` is 0 on average for both, and is what the tilt is in."""
    rng = np.random.default_rng(seed)
    columns = {"x": rng.normal(mean, 1, n), "y": rng.normal(size=n), "w": np.ones(n)}
    return pd.DataFrame(columns | more).assign(event=np.arange(n))


def tilted(background=None, tilt=(), **keys):
    """The tilt makes the background look like signal in x, and only y gives it away."""
    background = table(12_000, 0, 1) if background is None else background
    sides = {
        side: {"w": f"w * exp({sign * TILT} * (x + 3 * y) / 10)"}
        for side, sign in (("up", 1), ("down", -1))
    }
    return {
        "samples": [
            {"files": table(4000, 1, 0), "label": "signal", "weight": "w", "total": SIGNAL},
            {"files": background, "label": "background", "weight": "w", "total": BACKGROUND},
        ],
        "features": ["x", "y"],
        "event_id": "event",
        "folds": 2,
        "cut": False,
        "methods": ["logistic", "optimal"],
        "systematics": {"tilt": {**sides, "samples": "background", **dict(tilt)}},
    } | keys


def least_error(knows_y=True, simulated=12_000):
    """The Cramér-Rao bound of `tilted`, with the size of the simulation."""
    x, y = np.meshgrid(grid := np.linspace(-6, 6, 121), grid)
    area = 0.01 * norm.pdf(y)
    signal, background = SIGNAL * norm.pdf(x, 1) * area, BACKGROUND * norm.pdf(x) * area
    slopes = np.array([signal, background * TILT * (x + 3 * y * knows_y) / 10]).reshape(2, -1)
    variance = (signal + background * (1 + BACKGROUND / simulated)).ravel()
    return np.linalg.inv(slopes / variance @ slopes.T + np.diag([0, 1]))[0, 0] ** 0.5


def errors(results):
    return {name: method["precision"] for name, method in results.methods.items()}


@pytest.fixture(scope="module")
def results():
    return mvakit.train(tilted(), threads=1)


@pytest.mark.parametrize("power", [0, 0.5])
def test_the_networks_gradients_are_those_of_its_loss(power):
    rng = np.random.default_rng(0)
    layers = [rng.normal(0, 0.5, shape) for shape in ((3, 4), (5, 4), (5, 3))]
    events = rng.normal(size=(20, 2)), rng.integers(0, 3, 20), rng.normal(1, 1, 20), power
    for index, found in enumerate(network.gradients(layers, *events)):

        def loss(flat, index=index):
            changed = [*layers[:index], flat.reshape(layers[index].shape), *layers[index + 1 :]]
            return network.loss(changed, *events)

        assert_allclose(found.ravel(), approx_fprime(layers[index].ravel(), loss), atol=1e-4)


def test_the_coefficients_minimise_the_variance():
    rng = np.random.default_rng(0)
    values, slopes = rng.normal(size=(50, 5)), rng.normal(0, 5, (2, 5))
    products, covariance = values.T @ values, np.array([[1, 0.3], [0.3, 2]])

    def variance(beta):
        shifts = slopes @ beta
        return (beta @ products @ beta + shifts @ covariance @ shifts) / (products[0] @ beta) ** 2

    exact_parts = np.stack([slopes / 2] * 2, axis=1)
    found = best_coefficients(products, exact_parts, covariance, [1, 4])
    assert variance(found) == pytest.approx(minimize(variance, np.eye(5)[0], tol=1e-12).fun, 1e-4)


def test_slopes_that_are_all_noise_leave_the_classifier_nearly_alone():
    noise = np.random.default_rng(0).normal(0, 10, (1, 12, 201))
    found = best_coefficients(
        np.eye(201), noise - noise[..., :1] * np.eye(201)[0], np.eye(1), [1, 200]
    )
    assert_allclose(found, np.eye(201)[0], atol=1e-3)


@pytest.mark.slow
def test_it_reaches_the_bound_that_a_classifier_misses(results):
    assert least_error(knows_y=False) > 1.14 * least_error()
    assert errors(results)["optimal"] == pytest.approx(least_error(), rel=0.05)
    assert errors(results)["logistic"] == pytest.approx(least_error(knows_y=False), rel=0.07)
    assert results.best == results["fit"]["method"] == "optimal"
    assert results.methods["optimal"]["auc"] < results.methods["logistic"]["auc"]
    assert results["gain"]["over"] == "logistic"
    assert results["gain"]["rests_on"] == ["tilt"]
    assert "times the luminosity" in results.verdict[2]
    assert 0 <= results.scores["optimal"].min() < results.scores["optimal"].max() <= 1


@pytest.mark.slow
def test_its_model_is_saved_applied_and_exported(results, tmp_path):
    results.models["optimal"].save(tmp_path / "optimal.mva")
    model = mvakit.load(tmp_path / "optimal.mva")
    assert_array_equal(model.score(table(4000, 1, 0)), results.scores["optimal"][:4000])
    for name in "optimal.onnx", "optimal.hpp":  # each is compared with the model as it is written
        assert "unchecked" not in mvakit.export(model, tmp_path / name)[-1]


@pytest.mark.slow
def test_it_is_a_default_with_systematics_and_needs_no_pytorch(monkeypatch):
    measurement = Measurement(1)
    monkeypatch.setattr(recipes, "installed", lambda name: name != "torch")
    results = mvakit.train(measurement.analysis(15_000) | {"folds": 2, "cut": False}, threads=1)
    assert list(results.methods) == ["bdt", "fisher", "blend", "optimal"]
    edges, model = results["histograms"]["optimal"]["edges"][1:-1], results.models["optimal"]
    error = measurement.precision(lambda t: np.searchsorted(edges, model.score(t)), 60_000)[1]
    assert (measurement.bound(50_000)[1] / error) ** 2 > 0.75  # a classifier uses half


@pytest.mark.slow
def test_without_systematics_it_is_as_good_as_a_classifier():
    results = mvakit.train(tilted(systematics={}, fit=True, methods=["optimal"]), threads=1)
    assert list(results.methods) == ["optimal_bdt", "optimal"]
    assert errors(results)["optimal"] < 1.01 * errors(results)["optimal_bdt"]
    assert results.methods["optimal"]["auc"] > norm.cdf(0.5**0.5) - 0.01


@pytest.mark.slow
def test_negative_weights_subtract():
    """A block of events near the signal, and another that cancels it."""
    blocks = [table(12_000, 0, 1), table(3000, 1, 2), table(3000, 1, 3, w=-np.ones(3000))]
    background = pd.concat(blocks).assign(event=np.arange(18_000))
    model = mvakit.train(tilted(background), threads=1).models["optimal"]
    events = table(3000, 0.5, 4)
    ideal = np.exp(events.x - 0.5) - 0.1 * (events.x + 3 * events.y)
    assert spearmanr(model.score(events), ideal).statistic > 0.9


@pytest.mark.slow
def test_a_shift_under_split_is_learned_from_the_training_events():
    shift = {"up": {"x": "x + 0.03", "y": "y + 0.09"}, "samples": "background"}
    keys = tilted(
        systematics={"shift": shift}, split={"train": 0.4, "validation": 0.1, "test": 0.5}
    )
    del keys["folds"]
    found = errors(mvakit.train(keys, threads=1))
    assert found["optimal"] == pytest.approx(least_error(simulated=6000), rel=0.1)


@pytest.mark.slow
def test_other_events_of_the_same_kind_teach_it_nothing():
    other = {"up": {"samples": {"background": {"files": table(12_000, 0, 9)}}}}
    results = mvakit.train(tilted(systematics={"other": other}), threads=1)
    assert results.methods["optimal"]["auc"] > results.methods["logistic"]["auc"] - 0.01


@pytest.mark.slow
def test_a_free_factor_is_avoided_unless_a_control_region_measures_it():
    def run(**categories):
        keys = tilted(systematics={}, fit={"free": {"k": "near"}, **categories})
        near = table(6000, 0.8, 5).assign(y=lambda t: t.y + 1.5)
        keys["samples"].append({"name": "near", "files": near, "label": "background", "total": 800})
        region = table(20_000, 0, 6).assign(event=lambda t: t.event + 10**6, y=100.0)
        if categories:
            files = {"files": pd.concat([near, region]), "total": 800 * 26 / 6}
            keys["samples"][-1] |= files
        return mvakit.train(keys, threads=1).models["optimal"]

    control = {"SR": "y < 50", "CR": {"selection": "y > 50", "control": True}}
    events = table(3000, 1, 7)
    free, measured = (m.score(events) for m in (run(), run(categories=control)))
    assert spearmanr(free, events.y).statistic < spearmanr(measured, events.y).statistic - 0.02


@pytest.mark.slow
def test_each_mass_point_has_its_own_observable(tmp_path):
    keys = tilted(parameters=["m"], methods=["optimal"])
    first, background = keys["samples"]
    mirrored = first | {"files": table(4000, -1, 2), "name": "low", "define": {"m": -1}}
    keys["samples"] = [first | {"define": {"m": 1}}, mirrored, background]
    results = mvakit.train(keys, threads=1)
    for point in results["points"].values():
        assert point["methods"]["optimal"]["precision"] == pytest.approx(least_error(), rel=0.07)
        assert point["fit"]["method"] == "optimal"
    assert "unchecked" not in mvakit.export(results.models["optimal"], tmp_path / "m.onnx")[-1]


@pytest.mark.slow
def test_a_systematic_that_is_not_to_be_exploited_gains_nothing(results):
    marked = mvakit.train(tilted(tilt={"exploit": False}), threads=1)
    assert errors(marked)["optimal"] > least_error(knows_y=False)
    assert marked.methods["optimal"]["auc"] > marked.methods["logistic"]["auc"] - 0.005
    assert marked["fit"]["constraints"]["tilt_unmeasured"] == pytest.approx(1, abs=0.01)
    assert marked["fit"]["expected_limit"][2] > 1.2 * results["fit"]["expected_limit"][2]


@pytest.mark.slow
def test_a_worker_that_is_sent_the_events_finds_the_same_bits(results, monkeypatch):
    fit = models.fit_optimal
    monkeypatch.setattr(models, "fit_optimal", lambda *job: fit(*pickle.loads(pickle.dumps(job))))
    assert_array_equal(
        mvakit.train(tilted(), threads=2).scores["optimal"], results.scores["optimal"]
    )


@pytest.mark.slow
def test_resuming_trains_it_again_only_for_other_systematics(here, monkeypatch):
    keys, trained = tilted(table(3000, 0, 1)), []
    for sample in keys["samples"]:
        sample["files"].to_parquet(path := f"{sample['label']}.parquet")
        sample["files"] = path
    fit = models.fit_optimal
    monkeypatch.setattr(models, "fit_optimal", lambda *job: trained.append(0) or fit(*job))
    mvakit.train(keys, "run", threads=1)
    assert "Expected precision" in (here / "run" / "report.html").read_text()
    mvakit.train(keys | {"fit": {"bins": 5}}, "run", threads=1, resume=True)
    assert len(trained) == 2
    keys["systematics"]["rate"] = {"rate": 0.1}
    mvakit.train(keys, "run", threads=1, resume=True)
    assert len(trained) == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": {"optimal": {"max_depth": 3}}}, "takes only `of"),
        ({"methods": {"cuts": {}, "optimal": {"of": ["cuts"]}}}, "A member"),
        ({"methods": {"optimal": {"of": []}}}, "needs another method"),
        ({"task": "anomaly", "methods": ["optimal"]}, "optimal does not do anomaly"),
        ({"group": True}, "cannot be combined with 'group'"),
    ],
)
def test_what_it_cannot_do_is_refused(keys, message):
    with pytest.raises(mvakit.Error, match=message):
        mvakit.train(tilted(table(500, 0, 1), **keys))


@pytest.mark.slow
def test_several_classes_are_refused_with_a_remedy_that_works():
    keys = tilted(table(1000, 0, 1), fit={"signal": "signal"})
    keys["samples"].append({"files": table(1000, -1, 2), "label": "other"})
    with pytest.raises(mvakit.Error, match="top-level key signal"):
        mvakit.train(keys)
    assert errors(mvakit.train(keys | {"signal": "signal"}, threads=1))["optimal"]
