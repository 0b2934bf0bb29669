import numpy as np
import pytest

from mvakit.runtime.searching import count_at_or_below
from mvakit.stats.weighted import first_passed


@pytest.mark.parametrize("n_edges", [0, 1, 15, 16, 17, 255, 256, 257, 5000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_search_equals_numpys(n_edges, dtype):
    rng = np.random.default_rng(n_edges)
    special = [-np.inf, -0.0, 0.0, 5e-324, np.inf]
    edges = np.sort(rng.choice(np.r_[special, rng.normal(size=n_edges).round(2)], n_edges))
    values = np.r_[special, np.nan, edges, rng.normal(size=1000)].astype(dtype)
    expected = np.searchsorted(edges, values, side="right")
    np.testing.assert_array_equal(count_at_or_below(edges, values), expected)


@pytest.mark.parametrize("size", [100, 250_000])
def test_a_score_on_a_threshold_passes_it(size):
    scores = np.random.default_rng(0).integers(0, 9, size).astype(float)
    thresholds = np.array([7.0, 4.0, 3.5, 1.0])
    expected = (scores[:, None] < thresholds).sum(axis=1)
    np.testing.assert_array_equal(first_passed(scores, thresholds), expected)


@pytest.mark.parametrize("repeats", [1, 50_000])
def test_a_missing_score_passes_no_threshold(repeats):
    scores = np.tile([np.nan, np.inf, -np.inf, 2.0], repeats)
    found = first_passed(scores, np.array([3.0, 2.0, -np.inf]))
    assert found.tolist() == [3, 0, 2, 1] * repeats
