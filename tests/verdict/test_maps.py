import numpy as np
import pytest
from scipy.special import expit, softmax

import mvakit
from mvakit.analysis.training.calibration import calibrated
from mvakit.analysis.training.decorrelation import decorrelated
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import with_probabilities

INNER = with_probabilities(Linear(np.ones((1, 1)), np.zeros(1)))

pytestmark = pytest.mark.slow


def peaked(n, seed):
    """Background whose score has a peak in a falling mass, and negative weights that cancel."""
    rng = np.random.default_rng(seed)
    mass = 50 + rng.exponential(60, n)
    peak = np.exp(-0.5 * ((mass - 110) / 20) ** 2)
    raw = 3 * peak + rng.normal(size=n) * (1 + peak) - 2
    fake = rng.random(n) < 0.2
    raw[fake] = rng.normal(0, 0.5, fake.sum())
    weight = np.where(fake, rng.choice([1.0, -1.0], n), 1.0)
    return np.column_stack([raw, mass]).astype(np.float32), np.zeros(n, np.int32), weight


@pytest.fixture(scope="module")
def flat():
    return decorrelated(INNER, *peaked(60_000, 0), {0: [0]})


@pytest.mark.parametrize(("efficiency", "tolerance"), [(0.5, 0.05), (0.1, 0.2), (0.01, 0.35)])
def test_a_cut_passes_the_same_share_in_every_mass_bin(flat, efficiency, tolerance):
    """The tolerances are three standard errors, which the cancelling weights dominate."""
    x, _, w = peaked(400_000, 1)
    index = np.searchsorted(np.quantile(x[:, 1], np.arange(1, 10) / 10), x[:, 1])
    passes = flat.score(x)[:, 0] >= 1 - efficiency
    found = np.bincount(index, w * passes) / np.bincount(index, w)
    np.testing.assert_allclose(found, efficiency, rtol=tolerance)


def test_at_one_mass_the_order_is_kept_beyond_all_background(flat):
    for mass in (0, 110, 1e6, np.inf, np.nan):
        score = flat.score(np.column_stack([np.linspace(-20, 20, 400), np.full(400, mass)]))[:, 0]
        assert (np.diff(score) > 0).all()
        assert 0 <= score[0] < score[-1] <= 1


def test_flatten_interpolates_its_quantiles_and_passes_nan_on():
    identity = Linear(np.ones((1, 1)), np.zeros(1))
    flatten = Decorrelate(identity, [0, 10], [0, 0.5, 1], [[0, 1, 2], [2, 3, 8], [0, 2, 4]])
    x = np.array([[2, 5], [3.5, 5], [9, 5], [0.5, -1], [1, np.nan], [np.nan, 5]])
    np.testing.assert_array_equal(flatten.score(x)[:, 0], [0.5, 0.75, 1, 0.25, 0.25, np.nan])
    with pytest.raises(mvakit.Error, match="one row per knot"):
        Decorrelate(identity, [0, 10], [0, 1], [[0, 1], [0, 1]])


def test_the_scale_of_the_weights_changes_no_bit():
    x, y, w = peaked(3000, 0)
    a, b = (decorrelated(INNER, x, y, w * scale, {0: [0]}).score(x) for scale in (1, 2.0**-30))
    np.testing.assert_array_equal(a, b)
    y = (x[:, 0] + x[:, 1] / 50 > 1).astype(np.int32)
    a, b = (calibrated(INNER, x[:, :1], y, w * scale).score(x[:, :1]) for scale in (1, 2.0**-30))
    np.testing.assert_array_equal(a, b)


def test_too_little_background_to_decorrelate_is_an_error():
    with pytest.raises(mvakit.Error, match="needs 20 effective background events"):
        decorrelated(INNER, *peaked(10, 0), {0: [0]})


def test_calibration_recovers_a_bent_probability_with_signed_weights():
    rng = np.random.default_rng(0)
    raw = rng.normal(size=40_000)

    def truth(z):
        return expit(np.where(z > 0, 2.5 * z, 0.7 * z) - 0.5)

    y = (rng.random(len(raw)) < truth(raw)).astype(np.int32)
    fake = rng.normal(-1, 0.3, 8000)  # signal that its own negative weights cancel
    x, w = np.r_[raw, fake][:, None], np.r_[np.ones(len(raw)), np.resize([1.0, -1.0], 8000)]
    predictor = calibrated(INNER, x.astype(np.float32), np.r_[y, np.ones(8000, np.int32)], w)
    grid = np.linspace(-2, 2, 41)
    np.testing.assert_allclose(predictor.score(grid[:, None])[:, 0], truth(grid), atol=0.03)
    assert (np.diff(predictor.score(np.linspace(-30, 30, 999)[:, None])[:, 0]) > 0).all()


def test_calibration_cools_several_overconfident_classes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 3)).astype(np.float32)
    y = np.argmax(x + rng.gumbel(size=x.shape), axis=1)
    sharp = with_probabilities(Linear(3 * np.eye(3), np.array([1.0, 0, 0])))
    found = calibrated(sharp, x, y, np.ones(len(x))).score(x)
    np.testing.assert_allclose(found, softmax(x, axis=1), atol=0.03)
