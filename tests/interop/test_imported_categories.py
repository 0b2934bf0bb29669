"""Models trained on pandas Categoricals score as the library does, or are refused."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvakit
from mvakit.interop.lightgbm import from_lightgbm
from mvakit.interop.xgboost import from_xgboost

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")

PARTICLES = [11, 13, 211]


def frame(seed=0, **columns):
    """A continuous column, and columns that draw from the given values."""
    rng = np.random.default_rng(seed)
    table, y = pd.DataFrame({"x": rng.normal(size=300)}), np.zeros(300)
    for name, values in columns.items():
        drawn = rng.integers(len(values), size=300)
        table[name] = pd.Series(values).iloc[drawn].reset_index(drop=True)
        y += rng.normal(size=len(values))[drawn]
    return table, y + table.x


def plain(table):
    """The values as an event file holds them."""
    return {name: np.asarray(table[name]) for name in table}


def ordered(values):
    return pd.Categorical(values, values, ordered=True)


def with_lightgbm(table, y, declared="auto"):
    options = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "min_data_in_leaf": 5}
    booster = lightgbm.train(options, lightgbm.Dataset(table, y, categorical_feature=declared), 3)
    return booster.model_to_string().encode(), booster.predict(table)


def with_xgboost(table, y, **options):
    events = xgboost.DMatrix(table, y, enable_categorical=True, nthread=1, **options)
    return xgboost.train({"nthread": 1}, events, 3)


def test_an_ordered_categorical_beside_a_declared_integer_is_found_by_its_range():
    table, y = frame(quality=ordered([10, 20, 30]), mode=[0, 1, 2, 5, 10])
    text, expected = with_lightgbm(table, y, ["mode"])
    with warnings.catch_warnings(action="error"):
        assert_allclose(from_lightgbm(text).score(plain(table)), expected)


def test_lightgbm_is_refused_where_two_columns_fit_until_the_user_says_which():
    table, y = frame(quality=ordered([1, 2, 3]), mode=[0, 1, 2])
    text, expected = with_lightgbm(table, y, ["mode"])
    with pytest.raises(mvakit.Error, match=r"'quality' or 'mode'.*categories="):
        from_lightgbm(text)
    model = from_lightgbm(text, {"quality": table.quality.cat.categories, "mode": None})
    assert_allclose(model.score(plain(table)), expected)
    with pytest.raises(mvakit.Error, match=r"\[\[1, 2, 3\]\]"):
        from_lightgbm(text, {"quality": [3, 2, 1]})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_categories_that_are_fractions_are_found(dtype):
    table, y = frame(radius=pd.Categorical(dtype([0.1, 0.4, 1.0])))
    text, expected = with_lightgbm(table, y)
    assert_allclose(from_lightgbm(text).score(plain(table)), expected)


def test_a_flag_beside_a_categorical_is_refused_only_if_a_wrong_guess_could_go_unnoticed():
    table, y = frame(flag=[0, 1], pdg=pd.Categorical(PARTICLES))
    text, expected = with_lightgbm(table, y)
    with pytest.raises(mvakit.Error, match=r"'flag' or 'pdg'.*categories=\{'pdg'"):
        from_lightgbm(text)
    assert_allclose(from_lightgbm(text, {"pdg": PARTICLES}).score(plain(table)), expected)
    table, y = frame(flag=[0, 1], kind=pd.Categorical(["e", "mu"]))
    text, expected = with_lightgbm(table, y)
    with warnings.catch_warnings(action="error"):
        assert_allclose(from_lightgbm(text).score(plain(table)), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning:mvakit")
def test_any_mixture_of_columns_gives_lightgbms_scores_or_an_error():
    rng = np.random.default_rng(0)
    n_right = 0
    for seed in range(60):
        columns, declared = {}, []
        for name in "abc":
            size = rng.integers(1, 5)
            choices = np.arange(size), np.arange(size) + 1, 10 * np.arange(size), [*"uvwz"][:size]
            kind = rng.integers(4)
            wrap = (ordered, pd.Categorical, np.asarray)[rng.integers(2 if kind == 3 else 3)]
            columns[name] = wrap(choices[kind])
            declared += [name] * (rng.random() < (0.8 if wrap is pd.Categorical else 0.3))
        table, y = frame(seed, **columns)
        text, expected = with_lightgbm(table, y, declared)
        try:
            found = from_lightgbm(text).score(plain(table))
        except mvakit.Error:
            given = {name: table[name].cat.categories for name in table.select_dtypes("category")}
            found = from_lightgbm(text, given).score(plain(table))
        else:
            n_right += 1
        assert_allclose(found, expected, err_msg=str((columns, declared)))
    assert n_right > 25


@pytest.mark.parametrize("values", [PARTICLES, ["e", "μ", "π"]], ids=["numbers", "greek"])
def test_xgboost_is_refused_where_the_categories_are_lost_until_the_user_gives_them(values):
    table, y = frame(pdg=pd.Categorical(values))
    sliced = with_xgboost(table, y)[:2]
    content = bytes(sliced.save_raw())
    with pytest.raises(mvakit.Error, match=r"codes of 'pdg'.*categories="):
        from_xgboost(content)
    expected = sliced.inplace_predict(table)
    model = from_xgboost(content, categories={"pdg": table.pdg.cat.categories})
    assert_allclose(model.score(plain(table)), expected, atol=1e-6)
    codes = table.assign(pdg=table.pdg.cat.codes)
    assert_allclose(
        from_xgboost(content, categories={"pdg": None}).score(codes), expected, atol=1e-6
    )


@pytest.mark.parametrize(
    "values",
    [np.int32([-211, 11, 13]), np.uint8(PARTICLES), np.int64([-1, 2, 2**40])],
    ids=str,
)
@pytest.mark.parametrize("form", ["json", "ubj"])
def test_xgboost_keeps_categories_of_any_integer_type(values, form):
    table, y = frame(pdg=pd.Categorical(values))
    booster = with_xgboost(table, y)
    found = from_xgboost(bytes(booster.save_raw(form))).score(plain(table))
    assert_allclose(found, booster.inplace_predict(table), atol=1e-6)


def test_types_that_were_set_by_hand_are_refused_until_the_user_says_that_they_are_codes():
    table, y = frame(pdg=PARTICLES)
    x = table.to_numpy()
    booster = with_xgboost(x, y, feature_names=["x", "pdg"], feature_types=["q", "c"])
    with pytest.raises(mvakit.Error, match=r"codes of 'pdg'.*with None"):
        from_xgboost(bytes(booster.save_raw()))
    model = from_xgboost(bytes(booster.save_raw()), categories={"pdg": None})
    assert_allclose(model.score(table), booster.inplace_predict(x), atol=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"pgd": PARTICLES}, "Did you mean 'pdg'"),
        ({"pdg": [11, 11]}, "each of them once"),
        ({"pdg": {11, 13}}, "must be a list"),
        ({"x": PARTICLES}, "not categorical"),
        (PARTICLES, "must be a dict"),
    ],
)
def test_mistaken_categories_are_refused(given, message):
    content = bytes(with_xgboost(*frame(pdg=pd.Categorical(PARTICLES))).save_raw())
    with pytest.raises(mvakit.Error, match=message):
        from_xgboost(content, categories=given)
