"""Training with `fixed_point`, from Python and through an analysis."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from net_helpers import blobs, tracks
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import mvakit
from mvakit.interop.firmware.parts import FixedPointParts
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.ports import fit_ports, ports_for_cuts
from mvakit.methods.fixed_point.student import OUTPUT_STEP, Student, Wiring

SMALL = {
    "mlp": lambda **more: mvakit.MLPClassifier([12], max_iter=15, **more),
    "bdt": lambda **more: mvakit.GradientBoostingClassifier(n_estimators=40, **more),
    "bnn": lambda **more: mvakit.BinarizedClassifier([32], input_bits=8, max_iter=6, **more),
    "cnn": lambda **more: mvakit.CNNClassifier(width=4, hidden_layer_sizes=[8], **more),
    "fisher": mvakit.FisherDiscriminant,
    "logistic": mvakit.LogisticRegression,
    "perceptron": lambda **more: mvakit.Perceptron(max_iter=5, **more),
}


def auc(estimator, x, y):
    return roc_auc_score(y, estimator.decision_function(x))


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_a_model_keeps_its_budget_and_scores_about_as_in_floating_point(name, tmp_path):
    sample = (lambda **k: tracks(side=5, **k)) if name == "cnn" else blobs
    (x, y), test = sample(size=800), sample(size=3000, seed=1)
    budget = {"luts": 2000, "latency_ns": 30}
    fixed = SMALL[name](fixed_point=budget).fit(x, y)
    assert 0 < fixed.cost_["luts"] <= 2000 and fixed.cost_["latency_ns"] <= 30
    assert auc(fixed, *test) > auc(SMALL[name]().fit(x, y), *test) - 0.025
    fixed.to_model().save(tmp_path / "model.mva")
    model, flat = mvakit.load(tmp_path / "model.mva"), test[0].reshape(3000, -1)
    parts = FixedPointParts.of(model)
    by_integers = expit(parts.units.score(parts.outputs(parts.codes(flat))))[:, 0]
    np.testing.assert_allclose(model.score(flat), by_integers, rtol=1e-14)
    assert (model.score(flat) == fixed.predict_proba(test[0])[:, 1]).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlp", "cnn", "bdt", "bnn", "fisher"])
def test_a_budget_that_cannot_be_met_is_refused_with_one_that_can(name):
    x, y = tracks(200, side=3) if name == "cnn" else blobs(300)
    with pytest.raises(mvakit.Error, match="cannot be met") as refusal:
        SMALL[name](fixed_point={"luts": 3, "latency_ns": 0.5}).fit(x, y)
    smallest = {k: float(v) for k, v in re.findall(r"(\w+): ([\d.]+)", str(refusal.value))}
    fitted = SMALL[name](fixed_point=smallest).fit(x, y)
    assert all(fitted.cost_[key] <= smallest[key] for key in ("luts", "latency_ns"))
    assert auc(fitted, x, y) > 0.6
    for key, value in smallest.items():
        with pytest.raises(mvakit.Error, match=f"has {{{key}: {value:g}}}"):
            SMALL[name](fixed_point=smallest | {key: value - 1}).fit(x, y)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"fixed_point": {"lut": 100}}, "Did you mean 'luts'"),
        ({"fixed_point": {"luts": "5k"}}, "Give a positive number"),
        ({"fixed_point": {"clock_mhz": 2e8}}, "is in MHz"),
        ({"fixed_point": 5000}, "fixed_point"),
        ({"fixed_point": True, "bits": 8}, "does not work with this bits"),
        ({"fixed_point": True, "output": "gaussian_process"}, "does not work with this output"),
    ],
)
def test_bad_options_are_refused(options, said):
    with pytest.raises(mvakit.Error, match=said):
        mvakit.MLPClassifier(**options).fit(*blobs(50))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlp", "bdt"])
def test_missing_values_signed_weights_and_three_classes_are_learned(name):
    x, y = blobs(1200, n_classes=3)
    x[(y == 2) & (x[:, 3] > 0), 1] = np.nan
    # Wrongly labelled copies, which the same copies with negative weights cancel.
    wrong = np.flatnonzero(y == 0)
    more = np.vstack([x, x[wrong], x[wrong]]), np.r_[y, np.ones(2 * len(wrong), int)]
    weights = np.r_[np.ones(len(y)), np.repeat([1, -1], len(wrong))]
    fitted = SMALL[name](fixed_point=True, early_stopping=False).fit(*more, sample_weight=weights)
    assert fitted.predict([[-1, -1, 0, 0], [3, 1, 1, 0], [0, np.nan, 0, 1]]).tolist() == [0, 1, 2]
    far, further = fitted.predict_proba([[1e3, 0, 0, -1e3], [np.inf, 0, 0, -np.inf]])
    assert (far == further).all()


@pytest.mark.slow
def test_the_same_seed_gives_the_same_integers_whatever_the_scale_of_the_weights():
    x, y = blobs(200)
    w = np.random.default_rng(0).lognormal(size=200)
    first, second = (
        SMALL["mlp"](fixed_point={"luts": 200}).fit(x, y, f * w).predict_proba(x) for f in (1, 8)
    )
    assert (first == second).all()


def test_a_linear_regression_keeps_its_resolution():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 4)) @ rng.normal(size=(4, 4)) * [1, 1e3, 1e-3, 1] + 50
    y = (x - 50) @ [1, 2e-3, -500, 0.3] + 1e4 + rng.normal(0, 0.05, 4000)
    line = mvakit.LinearRegression(fixed_point=True).fit(x[:2000], y[:2000])
    assert np.sqrt(np.mean((line.predict(x[2000:]) - y[2000:]) ** 2)) < 0.053


@pytest.mark.slow
def test_a_network_estimates_several_targets():
    x = np.random.default_rng(0).normal(size=(600, 2))
    y = np.column_stack([100 + 10 * abs(x[:, 0]), x[:, 0] - x[:, 1]])
    mlp = mvakit.MLPRegressor([12], max_iter=40, fixed_point={"luts": 800}).fit(x, y)
    assert (np.sqrt(np.mean((mlp.predict(x) - y) ** 2, axis=0)) < 0.2 * y.std(axis=0)).all()
    assert mlp.uncertainty(x[:3]).shape == (3, 2)


def test_trees_stay_monotonic():
    x = np.random.default_rng(0).normal(size=(800, 2))
    y = x[:, 0] + np.sin(4 * x[:, 0]) + x[:, 1]
    options = {"n_estimators": 30, "monotonic_cst": [1, 0], "fixed_point": {"luts": 500}}
    line = np.column_stack([np.linspace(-4, 4, 400), np.zeros(400)])
    rises = np.diff(mvakit.GradientBoostingRegressor(**options).fit(x, y).predict(line))
    assert rises.min() >= 0 and rises.sum() > 3


def test_ports_keep_whole_numbers_and_are_not_misled_by_outliers():
    rng = np.random.default_rng(0)
    columns = rng.integers(3, 9, 2000), rng.integers(0, 60_000, 2000), rng.normal(size=2000)
    x = np.column_stack([*columns, rng.random(2000) < 0.5]).astype(np.float32)
    x[:100, 2], x[:9, 3] = -999, np.nan
    data = TrainingSet(x, np.zeros(2000), np.ones(2000))
    ports = fit_ports(data, 8, 200)
    codes = ports.score(x)
    assert (codes[:, 0] == x[:, 0] - 3).all() and ports.steps[1] == 256
    assert len(np.unique(codes[:, 2])) > 100 and ports.bits.tolist() == [3, 8, 8, 1]
    flags = ports_for_cuts(data, 200).score(x)[:, 3]
    assert (flags == np.nan_to_num(x[:, 3] + 1)).all()


def test_the_students_gradient_is_that_of_pytorch_and_its_integers_follow_it():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(64, 6)).astype(np.uint16)
    wiring = [Wiring(np.array([[0, 1, 2], [2, 3, 4], [4, 5, 6]]), 2), Wiring(np.r_[7:13][None], 1)]
    student = Student(wiring, np.zeros(6, int), np.full(6, 8), codes, rng)
    student.parameters[:] = rng.integers(-8, 9, len(student.parameters)) / 8
    integers = student.as_integers(student.weights).score(codes)
    np.testing.assert_allclose(OUTPUT_STEP * integers, student.outputs(codes), atol=0.04)

    first, last = (
        torch.tensor(b, requires_grad=True) for b in student.by_layer(student.parameters)
    )
    values = torch.tensor(np.pad(codes, [(0, 0), (1, 0)]) * student.steps[0])
    hidden = (values[:, wiring[0].taps] @ first[:-1] + first[-1]).clamp(0, 4 - 1 / 128)
    (hidden.mT.flatten(1) @ last[:-1] + last[-1]).square().mean().div(2).backward()
    student.train([(codes, np.zeros((64, 1)))], lambda outputs: outputs, np.zeros(1))
    expected = np.r_[first.grad.ravel(), last.grad.ravel()]
    np.testing.assert_allclose(10 * student._means, expected, atol=0.05, rtol=0.02)


@pytest.fixture
def table():
    x, y = blobs(900)
    events = pd.DataFrame(x * [1, 100, 1, 1] + [0, 5000, 0, 0], columns=list("abcd"))
    events.loc[(y == 1) & (x[:, 3] > 0), "c"] = np.nan
    return events.assign(kind=np.where(x[:, 0] > 1, "mu", "e"), y=y)


def analysis(table, tmp_path, methods, **keys):
    table.to_parquet(tmp_path / "events.parquet")
    sample = {"files": str(tmp_path / "events.parquet"), "label_from": "y"}
    settings = {"samples": [sample], "folds": 2}
    return mvakit.train(settings | {"methods": methods} | keys, tmp_path / "run")


@pytest.mark.slow
def test_an_analysis_saves_integer_models_and_reports_their_cost(table, tmp_path):
    methods = {
        "logistic": {"fixed_point": True, "calibrate": True},
        "floating": {"method": "logistic"},
        "bdt": {"fixed_point": {"luts": 400}, "n_estimators": 20, "features": ["kind", "b", "c"]},
    }
    analysis(table, tmp_path, methods, features=["a", "b", "c", "kind"], categorical=["kind"])
    found = json.loads((tmp_path / "run/results.json").read_text())["methods"]
    assert found["logistic"]["auc"] == pytest.approx(found["floating"]["auc"], abs=0.01)
    record = found["bdt"]["details"]["fixed_point"]
    assert record["chosen"] in record["curve"] and record["chosen"]["luts"] <= 400
    assert record["chosen"]["loss"] == pytest.approx(
        record["floating_point"] - record["chosen"]["value"]
    )
    assert "Fixed point" in (tmp_path / "run/report.html").read_text()
    ports = FixedPointParts.of(mvakit.load(tmp_path / "run/models/logistic.mva")).port_records()
    assert [port["feature"] for port in ports] == [*"abc", '(kind) == "e"', '(kind) == "mu"', "c"]
    assert 4000 < ports[1]["offset"] < 5000 and (ports[-1]["highest"], ports[-1]["missing"]) == (
        0,
        1,
    )


@pytest.mark.parametrize(
    ("key", "value"), [("transform", ["gaussianise"]), ("decorrelate", "d"), ("construct", True)]
)
def test_steps_that_need_floating_point_are_refused_by_name(table, tmp_path, key, value):
    with pytest.raises(mvakit.Error, match=f"fixed_point does not work with (the )?{key}"):
        analysis(
            table, tmp_path, {"fisher": {"fixed_point": True, key: value}}, features=["a", "b"]
        )
