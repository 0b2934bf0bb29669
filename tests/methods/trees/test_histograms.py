import numpy as np
import pytest

from mvakit.methods.trees.histograms import fill_all
from mvakit.methods.trees.intrinsics import STRIDE


@pytest.mark.parametrize("n_features", [1, 5, 14, 33, 61])
@pytest.mark.parametrize("n_lanes", [2, 6])
@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_histograms_equal_naive_sums(n_features, n_lanes, share):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 256, (5000, n_features), np.uint8)
    terms = rng.integers(-(2**48), 2**48, (5000, n_lanes))
    rows = np.flatnonzero(rng.random(5000) < share).astype(np.uint32)
    expected = np.zeros((n_features, STRIDE, n_lanes), np.int64)
    for j in range(n_features):
        np.add.at(expected[j], codes[rows, j], terms[rows])
    cells = np.ones_like(expected)
    fill_all(cells, codes, codes.T.copy(), terms, rows)
    np.testing.assert_array_equal(cells, expected)
