"""Libraries that compare in float64, on float64 values that lie exactly on their cuts."""

import numpy as np
import pytest
import sklearn
from numpy.lib import NumpyVersion
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import mvakit
from mvakit.interop.lightgbm import from_lightgbm

VALUES = {
    "rounded": lambda x: (10 * x).round(1),
    "few rounded": lambda x: (2 * x).round(1),
    "multiples": lambda x: (100 * x).round() * 0.1,
    "bin centres": lambda x: (100 * x).round() * 0.1 + 0.05,
    "logarithms": lambda x: np.log((300 * abs(x)).round() + 1),
    "event numbers": lambda x: (1e8 * abs(x)).round(),
    "continuous": lambda x: x,
    "float32": lambda x: (10 * x).round(1).astype(np.float32),
}


def trained(library, x, y):
    """The imported model, and the library's own `predict`."""
    if library == "sklearn":
        with threadpool_limits(1):
            fitted = HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=1).fit(x, y)
        return mvakit.load(fitted), fitted.predict
    lightgbm = pytest.importorskip("lightgbm")
    options = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 1, "min_data_in_bin": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(x, y), 8)
    return from_lightgbm(booster.model_to_string().encode()), booster.predict


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", ["sklearn", "lightgbm"])
@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.slow
def test_values_on_a_cut_go_the_librarys_way(library, kind, request):
    if (library, kind) == ("sklearn", "rounded") and NumpyVersion(sklearn.__version__) < "1.9.0":
        reason = (
            "Its cuts lie within float32's precision of new values: see docs/models/importing.md."
        )
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    rng = np.random.default_rng(0)
    x = VALUES[kind](rng.normal(size=(2000, 2)))
    model, predict = trained(library, x, rng.normal(size=len(x)))
    if kind in ("rounded", "few rounded"):  # new values, some of them halfway between known ones
        x = np.r_[x, VALUES[kind](1.5 * rng.normal(size=(20_000, 2)))]
    assert_allclose(model.score(x), predict(x), atol=1e-12)


FINE = {
    "time stamp": lambda x: 1.7e9 + 60 * x,
    "whole seconds": lambda x: 1_700_000_000 + (60 * x).round(),
    "days that no two cuts share in float32": lambda x: 60_000 + 3 * x,
    "rounded days": lambda x: (60_000 + x / 5).round(2),
    "just past 2²⁴": lambda x: 20_000_000 + (3 * x).round(),
    "two runs": lambda x: 2.0**31 + (x > 0),
    "zero or NaN for unknown": lambda x: np.select([x > 1, x < -1.5], [0, np.nan], 1.7e9 + 60 * x),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", ["sklearn", "lightgbm"])
@pytest.mark.parametrize("kind", FINE)
def test_cuts_that_float32_cannot_resolve_get_an_offset(library, kind, tmp_path):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(3000, 2))
    x = np.c_[plain[:, 0], FINE[kind](plain[:, 1])]
    model, predict = trained(library, x[:1000], np.sin(9 * plain[:1000, 1]) + plain[:1000].sum(1))
    assert_allclose(model.score(x), predict(x), atol=1e-12)
    model.save(tmp_path / "model.mva")
    table = dict(zip(model.features, x.T, strict=True))
    assert_allclose(mvakit.load(tmp_path / "model.mva").score(table), predict(x), atol=1e-12)
    assert list(model.inputs.shifts) == model.features[1:]


@pytest.mark.parametrize("library", ["sklearn", "lightgbm"])
def test_cuts_that_no_offset_resolves_are_refused_and_the_advice_works(library):
    rng = np.random.default_rng(0)
    night, within = rng.choice([5e4, 6e4], 1000), rng.random(1000) / 100
    with pytest.raises(mvakit.Error, match=r"cuts on '(x|Column_)0' more finely than float32"):
        trained(library, (night + within)[:, None], np.sin(3000 * within))
    model, predict = trained(library, x := np.c_[night, within], np.sin(3000 * within))
    assert_allclose(model.score(x), predict(x), atol=1e-12)
