"""What the two generators learn, against the distributions that their events came from."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import ks_2samp

import mvakit
from mvakit.methods.generation.flow_training import FlowOptions, ValueStack
from mvakit.predictors.densities import _from_noise

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("method", ["flow", "mixture"])


def make(method, n_steps=150, **options):
    if method == "mixture":
        return mvakit.MixtureGenerator(4, **options)
    return mvakit.NormalisingFlow(n_steps=n_steps, n_units=16, n_layers=2, n_bins=6, **options)


def awkward_events(size, seed):
    rng = np.random.default_rng(seed)
    jets, eta = rng.choice(4, size, p=[0.3, 0.4, 0.2, 0.1]), rng.uniform(0, 2.3, size)
    length = rng.gamma(4, 5, size)
    columns = {
        "jets": jets,
        "jet_pt": np.where(jets > 0, 30 + rng.exponential(20 * jets), np.nan),
        "tracks": rng.negative_binomial(3, 0.01, size),
        "even": 2 * rng.integers(0, 30, size),
        "leakage": np.where(rng.random(size) < 0.4, 0, rng.beta(1, 5, size)),
        "eta": np.where(eta > 1.4, eta + 0.2, eta),
        "rounded": np.cos(rng.uniform(0, np.pi, size)).round(3),
        "length": length,
        "width": length * rng.beta(5, 1, size),
        "constant": np.full(size, 0.1),
    }
    return pd.DataFrame(columns)


@cache
def awkward_model(method):
    return make(method).fit(awkward_events(3000, 0)).to_model()


@both
def test_integers_spikes_missing_values_and_edges_come_out_as_they_went_in(method):
    drawn, fresh = awkward_model(method).sample(20_000), awkward_events(20_000, 1)
    assert {drawn[name].dtype.kind for name in ("jets", "tracks", "even")} == {"i"}
    assert set(drawn.jets) == {0, 1, 2, 3} and set(drawn.even) == set(range(0, 60, 2))
    assert (drawn.jet_pt.isna() == (drawn.jets == 0)).all()
    assert drawn.jet_pt.min() > 30 and drawn.leakage.min() == 0 and (drawn.constant == 0.1).all()
    assert (drawn.leakage == 0).mean() == pytest.approx(0.4, abs=0.03)
    assert drawn.eta.between(1.4, 1.6).mean() < 2e-4
    assert_allclose(drawn.rounded, drawn.rounded.astype(float).round(3), atol=1e-7)
    assert (drawn.width <= drawn.length).all()
    for name in fresh:
        real = fresh[name].dropna().astype(drawn[name].dtype)
        assert ks_2samp(drawn[name].dropna(), real).statistic < 0.04, name
    above_cut = drawn.groupby("jets").jet_pt.mean()[1:] - 30
    assert_allclose(above_cut, [20, 40, 60], rtol=0.15)
    assert drawn.width.corr(drawn.length) == pytest.approx(fresh.width.corr(fresh.length), abs=0.02)


@both
def test_a_draw_depends_on_the_seed_and_the_row_alone(method, tmp_path):
    model = awkward_model(method)
    drawn = model.sample(5000, seed=3, n_jobs=2)
    model.save(tmp_path / "model.mva")
    assert_frame_equal(mvakit.load(tmp_path / "model.mva").sample(7, 3, n_jobs=1), drawn[:7])
    for seed in 2, 4:
        assert abs(model.sample(5000, seed).eta.corr(drawn.eta)) < 0.05
    assert list(model.sample(0)) == list(drawn)


@both
def test_conditions_shift_and_widen_the_features(method):
    rng = np.random.default_rng(0)
    energy = rng.lognormal(4, 0.7, 4000)
    events = pd.DataFrame({"seen": rng.normal(energy, np.sqrt(energy)), "energy": energy})
    fitted = make(method, 300, given=["energy"]).fit(events)
    for true in 25, 100:
        seen = fitted.sample({"energy": np.full(4000, true)}).seen
        assert seen.mean() == pytest.approx(true, rel=0.03)
        assert seen.std() == pytest.approx(np.sqrt(true), rel=0.2)
    with pytest.warns(UserWarning, match="2 of the 3 events .* outside the training range"):
        fitted.sample({"energy": [1e-3, 50, np.nan]})
    with pytest.raises(mvakit.Error, match="needs a table of conditions, with 'energy'"):
        fitted.sample(10)


@both
def test_between_two_mass_points_the_peak_moves_and_does_not_split(method):
    rng = np.random.default_rng(0)
    mass = rng.choice([200.0, 400.0, 800.0], 1500)
    events = pd.DataFrame({"mass": mass, "peak": rng.normal(mass, 0.02 * mass)})
    peak = make(method, given=["mass"]).fit(events).sample({"mass": np.full(3000, 250.0)}).peak
    low, median, high = peak.quantile([0.1587, 0.5, 0.8413])
    assert median == pytest.approx(250, abs=1.5)
    assert (high - low) / 2 == pytest.approx(5, rel=0.2)


@both
def test_negative_weights_subtract(method):
    rng = np.random.default_rng(0)
    signal = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000)
    background = rng.multivariate_normal([1, 0], [[1, -0.8], [-0.8, 1]], 3000)
    weight = np.repeat([1, 1, -0.5], [4000, 1000, 2000])
    drawn = make(method, 300).fit(np.vstack([signal, background]), None, weight).sample(20_000)
    assert drawn.x0.mean() == pytest.approx(0, abs=0.06)  # 0.33 with the sizes of the weights
    assert drawn.x0.corr(drawn.x1) == pytest.approx(0.8, abs=0.07)  # and 0.24


@both
@pytest.mark.parametrize("size", [1, 2, 20])
def test_a_tiny_sample_gives_events_within_its_range(method, size):
    events = awkward_events(size, 0).assign(absent=np.nan, huge=np.inf)
    drawn = make(method, 5).fit(events).sample(50)
    assert drawn.length.between(events.length.min() - 1e-4, events.length.max() + 1e-4).all()
    assert drawn.absent.isna().all() and np.isposinf(drawn.huge).all()


def test_drawing_inverts_the_splines_of_zuko():
    torch.manual_seed(0)
    stack = ValueStack([3], FlowOptions(8, 2, 5, None, 1, 0.1, 0))
    stack.last.data.normal_(0, 0.3)
    stack.trend.data.normal_()
    known, z = torch.randn(500, 3), 2 * torch.randn(1, 500)
    noise = stack.transformed(known, z)[0].detach().numpy()[0].astype(float)
    parameters = stack.network(0).score(known.numpy())
    parameters[:, :1] += stack.trend_of(0).score(known.numpy())
    assert (np.abs(noise) > 3.5).any()
    assert_allclose(_from_noise(parameters, noise), z[0], atol=2e-4)


@both
def test_a_stored_generator_keeps_its_events(method):
    stem = Path(__file__).parents[1] / "model/fixtures/generators" / method
    expected = pd.read_csv(stem.with_suffix(".csv"))
    drawn = mvakit.load(stem.with_suffix(".mva")).sample(expected[["mass"]], seed=1)
    assert_frame_equal(drawn, expected, check_dtype=False, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.sample(-1), "whole number of events"),
        (lambda model: model.sample(1e3), "whole number of events"),
        (lambda model: model.sample(10**12), "past the limit"),
        (lambda model: model.sample(5, seed=-1), "The seed must"),
        (lambda model: model.score(awkward_events(5, 0)), "Call its `sample`"),
        (lambda _: mvakit.KMeans(1).fit([[0], [1]]).to_model().sample(5), "gives scores"),
        (lambda _: mvakit.MixtureGenerator(given=["y"]).fit([[0, 1]]), "'y' is not a feature"),
        (lambda _: mvakit.MixtureGenerator(given=[0]).fit([[0]]), "none to generate"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(mvakit.Error, match=message):
        call(awkward_model("mixture"))
