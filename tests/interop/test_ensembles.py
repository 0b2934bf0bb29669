"""XGBoost, LightGBM and scikit-learn models against their own `predict`."""

import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
from commands import mvakit
from hypothesis import given, settings
from hypothesis import strategies as st
from predictors.forests import edge_events
from sklearn import ensemble, linear_model, tree

from mvakit import Error
from mvakit import load as load_model
from mvakit.interop.lightgbm import from_lightgbm
from mvakit.interop.sklearn import from_sklearn
from mvakit.interop.xgboost import from_xgboost
from mvakit.model.reading import read_model
from mvakit.predictors.forest import Forest

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
CODES = [*range(-1, 42), -0.5, 2.5, 1e-35, -1e-35, 2.0**24, 2.0**31, 2.0**32]
few = settings(max_examples=3)
seeds = st.integers(0, 999)


def sample(seed, target="value", missing=True):
    """A plain feature, one with missing values, one with zeros, and a categorical one."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 4)).astype(np.float32)
    x[:, 2] *= rng.random(400) < 0.7
    x[:, 3] = rng.choice([0, 1, 2, 3, 5, 8, 31, 32, 40], 400)
    z = x[:, :3].sum(axis=1) + np.sin(x[:, 3]) + rng.normal() * 2 * (x[:, 2] == 0)
    if missing:
        x[:, [1, 3]] = np.where(rng.random((400, 2)) < 0.1, np.nan, x[:, [1, 3]])
    rank = z.argsort().argsort() / 400
    targets = {"value": z, "positive": rank + 0.1, "two": rank > 0.7, "three": rank // 0.4}
    return x, np.c_[z, rank] if target == "pair" else targets[target].astype(float)


def on_the_cuts(model, seed, finite=False, missing=True):
    forest = next(part for part in model.predictors[0].parts() if isinstance(part, Forest))
    cuts = [np.r_[forest.threshold[forest.feature == j], 1e-35, -1e-35] for j in range(4)]
    cuts[3] = np.r_[cuts[3], CODES]
    x = edge_events(np.random.default_rng(seed), cuts, 3000)
    x = np.clip(x, -1e30, 1e30) if finite else x
    return x if missing else np.nan_to_num(x)


def trained_xgboost(x, y, rounds=4, **options):
    types = None if isinstance(x, pd.DataFrame) else ["q", "q", "q", "c"]
    events = xgboost.DMatrix(x, y, feature_types=types, enable_categorical=True, nthread=1)
    return xgboost.train({"nthread": 1, "max_depth": 4} | options, events, rounds)


def trained_lightgbm(x, y, **options):
    categorical = "auto" if isinstance(x, pd.DataFrame) else [3]
    quick = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 5, "min_data_per_group": 5}
    return lightgbm.train(
        quick | options, lightgbm.Dataset(x, y, categorical_feature=categorical), 4
    )


def imported(booster):
    if isinstance(booster, xgboost.Booster):
        return from_xgboost(bytes(booster.save_raw("json")))
    return from_lightgbm(booster.model_to_string().encode())


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("two", {"objective": "binary:logistic"}),
        ("two", {"objective": "binary:logitraw", "base_score": 0.2}),
        ("two", {"objective": "reg:logistic", "max_cat_to_onehot": 99}),
        ("two", {"objective": "binary:logistic", "booster": "dart", "rate_drop": 0.5}),
        ("three", {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}),
        ("three", {"objective": "multi:softmax", "num_class": 3}),
        ("value", {"tree_method": "approx", "gamma": 5}),
        ("value", {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40}),
        ("value", {"objective": "reg:quantileerror", "quantile_alpha": 0.2}),
        ("value", {"objective": "reg:absoluteerror"}),
        ("pair", {"objective": "reg:pseudohubererror"}),
        ("positive", {"objective": "reg:squaredlogerror"}),
        ("positive", {"objective": "reg:gamma"}),
        ("positive", {"objective": "reg:tweedie"}),
        ("positive", {"objective": "count:poisson"}),
    ],
    ids=str,
)
@few
@given(seed=seeds)
@pytest.mark.slow
def test_xgboost_is_matched_on_and_beside_every_cut(target, options, seed):
    booster = trained_xgboost(*sample(seed, target), seed=seed, **options)
    x = on_the_cuts(model := imported(booster), seed, finite=True)
    expected = booster.predict(xgboost.DMatrix(x, nthread=1))
    np.testing.assert_allclose(model.score(x), expected, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize(
    "options",
    [{"multi_strategy": "multi_output_tree"}, {"tree_method": "exact", "gamma": 3}],
    ids=["vector leaves", "pruned nodes"],
)
def test_xgboost_trees_of_other_shapes_are_matched(options):
    options |= {"objective": "multi:softprob", "num_class": 3, "nthread": 1}
    booster = xgboost.train(options, xgboost.DMatrix(*sample(0, "three")), 4)
    x = on_the_cuts(model := imported(booster), 0)
    np.testing.assert_allclose(model.score(x), booster.inplace_predict(x), atol=1e-6)
    assert model.classes == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("classes", "spelling"),
    [(2, "0.2"), (2, "[0.2]"), (2, "2E-1"), (3, "0.2"), (3, "[0.2,-1,3E-1]")],
)
def test_every_spelling_of_the_base_score_matches_xgboost(classes, spelling):
    x, y = sample(0, "two" if classes == 2 else "three")
    task = {"objective": "multi:softprob", "num_class": 3}
    task = {"objective": "binary:logistic"} if classes == 2 else task
    document = json.loads(trained_xgboost(x, y, **task).save_raw("json"))
    document["learner"]["learner_model_param"]["base_score"] = spelling
    text = json.dumps(document).encode()
    expected = xgboost.Booster(model_file=bytearray(text)).predict(xgboost.DMatrix(x))
    np.testing.assert_allclose(from_xgboost(text).score(x), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("two", {"objective": "binary", "sigmoid": 0.7}),
        ("two", {"objective": "cross_entropy", "max_cat_to_onehot": 99}),
        ("two", {"objective": "binary", "boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        ("two", {"objective": "binary", "boosting": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ("three", {"objective": "multiclass", "num_class": 3}),
        ("three", {"objective": "multiclassova", "num_class": 3, "sigmoid": 2}),
        ("value", {"zero_as_missing": True}),
        ("value", {"use_missing": False}),
        ("value", {"min_gain_to_split": 1e9}),
        ("value", {"objective": lambda z, events: (z - events.get_label(), np.ones(len(z)))}),
        *[("value", {"objective": name}) for name in ("l1", "huber", "fair", "quantile", "mape")],
        *[("positive", {"objective": name}) for name in ("poisson", "gamma", "tweedie")],
    ],
    ids=lambda value: re.sub("<.*>", "function", str(value)),
)
@few
@given(seed=seeds)
@pytest.mark.slow
def test_lightgbm_is_matched_on_and_beside_every_cut(target, options, seed):
    booster = trained_lightgbm(*sample(seed, target), seed=seed, **options)
    x = on_the_cuts(model := imported(booster), seed)
    expected = booster.predict(x, num_threads=1)
    np.testing.assert_allclose(model.score(x), expected, rtol=1e-12, atol=1e-14)


QUICK = {"n_estimators": 5}


@pytest.mark.parametrize(
    ("target", "estimator"),
    [
        ("three", tree.DecisionTreeClassifier()),
        ("value", tree.ExtraTreeRegressor()),
        ("two", ensemble.RandomForestClassifier(**QUICK)),
        ("three", ensemble.ExtraTreesClassifier(**QUICK)),
        ("pair", ensemble.RandomForestRegressor(**QUICK)),
        ("two", ensemble.AdaBoostClassifier(**QUICK)),
        ("three", ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=3), **QUICK)),
        ("two", ensemble.GradientBoostingClassifier(loss="exponential", **QUICK)),
        ("three", ensemble.GradientBoostingClassifier(**QUICK)),
        ("value", ensemble.GradientBoostingRegressor(loss="huber", init="zero", **QUICK)),
        ("two", ensemble.HistGradientBoostingClassifier(max_iter=4)),
        ("three", ensemble.HistGradientBoostingClassifier(max_iter=4, categorical_features=[3])),
        ("positive", ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=4)),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
@pytest.mark.slow
def test_scikit_learn_is_matched_on_and_beside_every_cut(target, estimator):
    missing = estimator.__sklearn_tags__().input_tags.allow_nan
    estimator.set_params(random_state=0).fit(*sample(0, target, missing))
    x = on_the_cuts(model := from_sklearn(estimator), 0, finite=True, missing=missing)
    expected = getattr(estimator, "predict_proba", estimator.predict)(x)
    expected = expected[:, 1] if target == "two" else expected
    np.testing.assert_allclose(model.score(x), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "sklearn"])
def test_names_and_categories_of_a_dataframe_survive(library, tmp_path):
    x, y = sample(0, missing=False)
    table = pd.DataFrame({"p-T": x[:, 0], "eta": x[:, 1], "n": pd.Categorical(x[:, 3].astype(int))})
    table["kind"] = pd.Categorical(np.where(x[:, 2] > 0, "muon", "electron"))
    if library == "xgboost":
        model = imported(booster := trained_xgboost(table, y))
        expected = booster.inplace_predict(table)
    elif library == "lightgbm":
        model = imported(booster := trained_lightgbm(table, y))
        expected = booster.predict(table)
    else:
        fitted = ensemble.HistGradientBoostingRegressor(max_iter=4).fit(table, y)
        model, expected = from_sklearn(fitted), fitted.predict(table)
    model.save(tmp_path / "model.mva")
    columns = {name: np.asarray(table[name]) for name in reversed(table.columns)}
    np.testing.assert_allclose(
        read_model(tmp_path / "model.mva").score(columns), expected, atol=1e-6
    )
    assert (model.features, model.score_kind) == (["`p-T`", "eta", "n", "kind"], "foreign")


def test_what_is_not_supported_is_refused_by_name():
    x, y = sample(0, "two", missing=False)
    cases = {
        "binary:hinge": lambda: imported(trained_xgboost(x, y, objective="binary:hinge")),
        "gblinear": lambda: imported(xgboost.train({"booster": "gblinear"}, xgboost.DMatrix(x, y))),
        "linear_tree": lambda: imported(trained_lightgbm(x, y, linear_tree=True)),
        "sqrt": lambda: imported(trained_lightgbm(x, y, reg_sqrt=True)),
        "cross_entropy_lambda": lambda: imported(trained_lightgbm(x, y, objective="xentlambda")),
        "Ridge": lambda: from_sklearn(linear_model.Ridge().fit(x, y)),
        "not fitted": lambda: from_sklearn(ensemble.RandomForestClassifier()),
        "several labels": lambda: from_sklearn(tree.DecisionTreeClassifier().fit(x, np.c_[y, y])),
        "init=Ridge": lambda: from_sklearn(
            ensemble.GradientBoostingRegressor(init=linear_model.Ridge(), **QUICK).fit(x, y)
        ),
    }
    for name, load in cases.items():
        with pytest.raises(Error, match=name):
            load()


@pytest.fixture(scope="module", params=["xgboost", "lightgbm"])
def saved(request):
    if request.param == "xgboost":
        return from_xgboost, bytes(trained_xgboost(*sample(0), 2, max_depth=3).save_raw("json"))
    text = trained_lightgbm(*sample(0), num_leaves=6).model_to_string()
    return from_lightgbm, text[: text.index("feature_importances")].rstrip().encode()


def test_a_truncated_file_is_refused(saved):
    load, text = saved
    for size in range(0, len(text), 37):
        with pytest.raises(Error, match="not a whole"):
            load(text[:size])


@pytest.mark.slow
def test_a_damaged_file_is_scored_or_refused(saved):
    load, text = saved
    rng = np.random.default_rng(0)
    spans = [found.span() for found in re.finditer(rb"[\w.-]+", text)]
    junk = [
        b"",
        b"0",
        b"-1",
        b"-7",
        b"3",
        b"4294967296",
        b"1e999",
        b"NaN",
        b"null",
        b"[]",
        b"9" * 30,
    ]
    refused = 0
    for start, stop in rng.choice(spans, 600):
        try:
            model = load(text[:start] + junk[rng.integers(len(junk))] + text[stop:])
        except Error:
            refused += 1
        else:
            assert np.isfinite(model.score(np.zeros((2, len(model.features))))).all()
    assert 100 < refused < 600


def test_extreme_nesting_is_refused():
    with pytest.raises(Error, match="not a whole"):
        from_xgboost(b'{"learner":' + b"[" * 100_000)


@pytest.mark.parametrize("line_end", ["\r\n", "\r", " \t\n"])
def test_lightgbm_text_that_an_editor_saved_gives_the_same_scores(tmp_path, line_end):
    x, y = sample(0, "two")
    options = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(x, y, categorical_feature=[3]), 3)
    text = booster.model_to_string().replace("\n", line_end)
    (path := tmp_path / "model.txt").write_bytes(text.encode("utf-8-sig"))
    np.testing.assert_allclose(load_model(path).score(x), booster.predict(x), 1e-6)
    (path := tmp_path / "model.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert "model.txt.gz: a model" in mvakit(f"inspect {path}")
