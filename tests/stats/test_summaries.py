import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score

import mvakit
from mvakit import stats
from mvakit.stats import information, weighted


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 4)), min_size=1, max_size=20))
def test_quantiles_count_a_weight_as_copies_and_cancel_opposite_ones(events):
    values, copies = np.array(events).T
    shares = np.arange(9) / 8
    expected = np.quantile(np.repeat(values, copies), shares, method="inverted_cdf")
    padded = np.r_[values, values[0], values[0], np.nan, 99], np.r_[copies, 5.0, -5, 1, 0]
    np.testing.assert_array_equal(weighted.quantiles(*padded, shares), expected)


def test_correlation_is_that_of_pandas_with_missing_values_and_copies():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 4)) @ rng.normal(size=(4, 4)) + 1e6
    x[rng.random(x.shape) < 0.2] = np.nan
    x[:, 3] = 7
    copies = rng.integers(0, 3, 500)
    expected = pd.DataFrame(np.repeat(x, copies, axis=0)).corr()
    np.testing.assert_allclose(weighted.correlation(x, copies.astype(float)), expected, atol=1e-8)


def test_a_histogram_loses_no_weight_at_its_ends():
    values, weight = np.array([-np.inf, 0, 1, 2, 9, np.nan]), np.array([1, 2, 3, -1, 1, 5.0])
    sums, variances = weighted.histogram(values, weight, [0, 1, 2])
    assert (sums.tolist(), variances.tolist()) == ([3, 3], [5, 11])


def test_the_error_of_an_unweighted_mean_is_the_usual_one():
    values = np.arange(10.0)
    expected = 4.5, values.std(ddof=1) / 10**0.5
    assert weighted.mean_with_error(values, np.full(10, 3.0)) == pytest.approx(expected)


def test_information_measures_are_scikit_learns():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=800), np.ones(800)
    a, b = information.discretise(x, w, 8), (x + rng.normal(size=800) > 0).astype(int)
    assert information.entropy(a, w) == pytest.approx(3)
    assert information.mutual_information(a, b, w) == pytest.approx(
        mutual_info_score(a, b) / np.log(2)
    )
    assert information.symmetrical_uncertainty(a, b, w) == pytest.approx(
        normalized_mutual_info_score(a, b)
    )


def test_bounds_give_their_known_values_and_keep_to_their_conditions():
    assert stats.examples_necessary(3, 0.1, 0.005) == 53  # 10·ln 200
    assert stats.examples_sufficient(3**10, 0.1, 0.05) == 140  # conjunctions of ten literals
    assert stats.network_complexity([np.eye(4), np.ones((4, 1))], 3, 8) == pytest.approx(6)
    for arguments in ((1, 0.1, 0.005), (3, 0.2, 0.005), (3, 0.1, 0.05)):
        with pytest.raises(mvakit.Error, match="cannot be"):
            stats.examples_necessary(*arguments)
