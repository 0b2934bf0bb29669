from itertools import combinations

import numpy as np
import pytest
from tree_helpers import all_rows, binned, blobs, signed_weights

from mvakit.methods.trees.growing import grow
from mvakit.methods.trees.nodes import ENTROPY, GINI, MISCLASSIFICATION, SQUARED_ERROR, GrowthParams


def weighted_impurity(y, w, criterion, n_classes):
    if criterion == SQUARED_ERROR:
        return -((w @ y) ** 2) / (w.sum() + 2)
    p = np.clip(np.bincount(y, w, n_classes) / w.sum(), 0, 1)
    logs = np.log2(np.where(p > 0, p, 1))
    return (
        w.sum() * {GINI: p @ (1 - p), ENTROPY: -p @ logs, MISCLASSIFICATION: 1 - p.max()}[criterion]
    )


def naive_gain(splits, y, w, criterion, n_classes, min_leaf):
    def allowed(side):
        total = w[side].sum()
        return side.sum() >= min_leaf and total > 0 and total**2 >= min_leaf * np.sum(w[side] ** 2)

    after = [
        sum(weighted_impurity(y[side], w[side], criterion, n_classes) for side in (left, ~left))
        for left in splits
        if allowed(left) and allowed(~left)
    ]
    return weighted_impurity(y, w, criterion, n_classes) - min(after)


def stump(x, y, w, criterion, n_classes, min_leaf, **options):
    _, events, units = binned(x, y, w, n_classes, with_squared_weights=True, **options)
    params = GrowthParams(
        criterion, 1, min_leaf, x.shape[1], l2_regularization=2.0 * (criterion == SQUARED_ERROR)
    )
    return grow(events, all_rows(x), units, params, 0).nodes[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [(SQUARED_ERROR, 2), *[(c, n) for c in (GINI, ENTROPY, MISCLASSIFICATION) for n in (2, 3)]],
)
@pytest.mark.slow
def test_the_cut_is_the_best_of_all(criterion, n_classes, seed):
    x, y = blobs(80, 3, n_classes, seed, missing=0.15)
    w, min_leaf = signed_weights(80, seed), 1 + 3 * seed
    splits = [
        (column <= cut) | (np.isnan(column) & missing_left)
        for column in x.T
        for cut in [-np.inf, *column]
        for missing_left in (False, True)
    ]
    expected = naive_gain(splits, y, w, criterion, n_classes, min_leaf)
    assert stump(x, y, w, criterion, n_classes, min_leaf)["gain"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_the_set_of_categories_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    kind, w = rng.integers(0, 7, 300), rng.lognormal(size=300)
    y = 1 * (rng.random(300) < rng.random(7)[kind])
    x = np.array([np.nan, -211, -13, 11, 22, 211, 2212], np.float32)[kind, None]
    sets = [np.isin(kind, chosen) for n in range(1, 4) for chosen in combinations(range(7), n)]
    gain = stump(x, y, w, GINI, 2, 1, categorical=(0,))["gain"]
    assert gain == pytest.approx(naive_gain(sets, y, w, GINI, 2, 1))
