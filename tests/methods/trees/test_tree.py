import numpy as np
import pytest
from sklearn import tree as sklearn_tree
from tree_helpers import blobs, forest_of

from mvakit import DecisionTreeClassifier, DecisionTreeRegressor


@pytest.mark.parametrize("alpha", [0.0, 0.002, 0.02])
@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 2), ("gini", 3), ("entropy", 3)])
def test_growth_and_pruning_match_scikit_learn(criterion, n_classes, alpha):
    x, y = blobs(3000, n_classes=n_classes)
    x = np.round(20 * x)  # so few values that binning loses nothing
    options = {"criterion": criterion, "max_depth": 4, "min_samples_leaf": 40, "ccp_alpha": alpha}
    ours = DecisionTreeClassifier(**options).fit(x, y)
    theirs = sklearn_tree.DecisionTreeClassifier(**options).fit(x, y)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("alpha", [0.0, 30.0])
def test_weighted_regression_matches_scikit_learn(alpha):
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 50, (2000, 3)), rng.lognormal(size=2000)
    y = 500 + x[:, 0] * x[:, 1] / 10 + rng.normal(size=2000)
    ours = DecisionTreeRegressor(max_depth=5, ccp_alpha=alpha).fit(x, y, w)
    theirs = sklearn_tree.DecisionTreeRegressor(max_depth=5, ccp_alpha=alpha).fit(x, y, w)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
def test_validation_events_prune_a_tree_to_the_true_cuts(criterion):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 10, (4000, 3))
    y = (x[:, 0] > 2) & (x[:, 1] > 2) ^ (rng.random(4000) < 0.1)
    assert DecisionTreeClassifier(criterion=criterion).fit(x, y).n_leaves_ == 3


def test_an_unpruned_tree_solves_xor():
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(x, y).predict(x).tolist() == y


def test_every_leaf_has_the_effective_size_asked_for():
    x, y = blobs(3000)
    w = np.random.default_rng(0).lognormal(0, 1.5, 3000)
    tree = DecisionTreeClassifier(min_samples_leaf=10, ccp_alpha=0).fit(x, y, w)
    leaves = np.unique(forest_of(tree).leaves(x)[:, 0], return_inverse=True)[1]
    sizes = np.bincount(leaves, w) ** 2 / np.bincount(leaves, w**2)
    assert 10 - 1e-6 < sizes.min() < 11


def test_a_cut_lies_midway_across_a_gap():
    tree = DecisionTreeClassifier().fit([[0], [1], [9], [10]], [0, 0, 1, 1])
    assert forest_of(tree).threshold[0] == 5
