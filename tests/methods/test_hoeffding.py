import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import xlogy
from workloads import collisions, interfering

from mvakit import Error, HoeffdingTreeClassifier, load
from mvakit.stats import roc_auc

pytestmark = pytest.mark.filterwarnings("ignore:The Hoeffding tree made no cut")


def n_leaves(tree):
    forest = tree._predictor.steps[0]
    return int(np.sum(forest.feature[: forest.starts[1]] < 0))


def stream(size, seed=0, n_classes=2):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=size)
    x = rng.normal(size=(size, 3)) + np.outer(y, [1.5, 1.0, 0.0])
    x[rng.random(x.shape) < 0.05] = np.nan
    return x.astype(np.float32), y, rng.choice([1.0, 2.5, 0.0, -0.3], size)


@settings(max_examples=6)
@given(st.lists(st.integers(0, 14_000), max_size=5), st.sampled_from([2, 3]))
@pytest.mark.slow
def test_neither_chunks_nor_pauses_nor_weight_scale_change_a_bit(edges, n_classes):
    x, y, w = stream(14_000, n_classes=n_classes)
    whole = HoeffdingTreeClassifier().partial_fit(x, y, sample_weight=w)
    tree = HoeffdingTreeClassifier()
    for rows in np.split(np.arange(len(x)), sorted(edges)):
        tree.partial_fit(x[rows], y[rows], range(n_classes), w[rows] * 2.0**-30)
        if len(rows) > 100:
            tree.predict(x[:1])
            tree = pickle.loads(pickle.dumps(tree))
    np.testing.assert_array_equal(tree.predict_proba(x), whole.predict_proba(x))
    np.testing.assert_array_equal(tree.to_model().ranges, whole.to_model().ranges)
    extremes = np.float32([np.nanmin(x[w != 0], axis=0), np.nanmax(x[w != 0], axis=0)])
    np.testing.assert_array_equal(tree.to_model().ranges, extremes)
    assert n_leaves(whole) > 3


def gains(x, y, w, criterion):
    """Of the one cut on each feature of zeros and ones."""

    def impurity(rows):
        p = np.bincount(y[rows], w[rows], 2) / w[rows].sum()
        value = -xlogy(p, p).sum() / np.log(2) if criterion == "entropy" else p @ (1 - p)
        return w[rows].sum() / w.sum() * value

    return [impurity(y >= 0) - impurity(column == 0) - impurity(column == 1) for column in x.T]


@pytest.mark.parametrize(("criterion", "span"), [("entropy", 1.0), ("gini", 0.5)])
def test_the_root_splits_exactly_where_hoeffdings_bound_says(criterion, span):
    rng = np.random.default_rng(0)
    y, w = (
        rng.integers(2, size=1000),
        rng.lognormal(0, 0.7, 1000) * rng.choice([1, 1, 1, -0.3], 1000),
    )
    x = (rng.random((1000, 3)) < 0.5 + np.outer(y - 0.5, [0.3, 0.45, 0.0])) * 1.0
    second, best = sorted(gains(x, y, w, criterion))[-2:]
    effective = w.sum() ** 2 / np.sum(w**2)
    critical = np.exp(-2 * effective * ((best - second) / span) ** 2)
    for delta, leaves in ((critical * 1.01, 2), (critical / 1.01, 1)):
        options = {"criterion": criterion, "delta": delta, "tie_threshold": 0, "grace_period": 1000}
        assert n_leaves(tree := HoeffdingTreeClassifier(**options).fit(x, y, w)) == leaves
        assert tree._predictor.steps[0].feature[0] == (1 if leaves == 2 else -1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_naive_bayes_multiplies_the_purity_by_damped_likelihood_ratios(n_classes):
    rng = np.random.default_rng(0)
    y, w = rng.integers(n_classes, size=6150), rng.choice([1.0, 2.0, -0.3], 6150)
    x = rng.binomial(4, 0.4 + np.outer(y, [0.1, -0.05, 0.02])).astype(float)
    x[rng.random(x.shape) < 0.1 + 0.1 * y[:, None]] = np.nan
    one_leaf = {"delta": 1e-300, "tie_threshold": 0, "smoothing": 1.0}
    tree = HoeffdingTreeClassifier(**one_leaf).fit(x, y, w)
    purity = np.bincount(y, w) / w.sum()
    expected = np.tile(purity, (len(y), 1))
    for column in np.nan_to_num(x, nan=-1).T:
        for rows in (column == value for value in np.unique(column)):
            expected[rows] *= (np.bincount(y[rows], w[rows]) / w[rows].sum() / purity) ** 0.6
    expected /= expected.sum(axis=1, keepdims=True)
    assert n_leaves(tree) == 1
    np.testing.assert_allclose(tree.predict_proba(x), expected, atol=0.01)  # the smoothing
    plain = HoeffdingTreeClassifier(leaf_prediction="purity", **one_leaf).fit(x, y, w)
    np.testing.assert_allclose(plain.predict_proba(x[:1])[0], purity)


def test_equally_good_features_split_only_by_the_tie_threshold():
    x = np.random.default_rng(0).normal(size=(3000, 1)).repeat(2, axis=1)
    assert n_leaves(HoeffdingTreeClassifier(tie_threshold=0).fit(x, x[:, 0] > 0)) == 1
    assert n_leaves(HoeffdingTreeClassifier().fit(x, x[:, 0] > 0)) > 1


@pytest.mark.slow
def test_a_negative_weight_subtracts():
    tree = HoeffdingTreeClassifier().fit(np.zeros((3, 1)), [1, 1, 0], [3.0, -1.0, 2.0])
    assert tree.predict_proba([[0.0]])[0, 1] == pytest.approx(0.5)
    (x, y, _), w = interfering(40_000, 16)
    test = collisions(10_000, 16, seed=5)
    signed, absolute = (
        roc_auc(test.y, HoeffdingTreeClassifier().fit(x, y, v).predict_proba(test.x)[:, 1]).value
        for v in (w, np.abs(w))
    )
    assert signed > absolute + 0.01


@pytest.mark.parametrize("with_high_values", [False, True])
def test_missing_values_go_the_way_that_they_should(with_high_values):
    x = np.random.default_rng(0).choice([-np.inf, -1, 1, np.inf, np.nan], (3000, 1))
    y = np.isnan(x[:, 0]) | (with_high_values & (x[:, 0] > 0))
    tree = HoeffdingTreeClassifier().fit(x, y)
    assert (tree.predict(x) == y).all() and n_leaves(tree) == 2


def test_memory_is_bounded_and_purities_go_on_improving():
    tree, sizes = HoeffdingTreeClassifier(max_megabytes=0.05), []
    for seed in range(6):
        x, y, _ = stream(20_000, seed)
        sizes.append(len(pickle.dumps(tree.partial_fit(x, y)._stream)))
    assert sizes[1] == sizes[-1] < 55_000
    before = tree.predict_proba(x)[:, 1].mean()
    assert tree.partial_fit(x, np.ones_like(y)).predict_proba(x)[:, 1].mean() > before + 0.05
    assert n_leaves(HoeffdingTreeClassifier(max_depth=2).fit(x, y)) == 4


def test_fit_shuffles_and_partial_fit_goes_on_at_the_same_weight_scale():
    x, y, _ = stream(20_000)
    ordered = np.argsort(y)
    assert HoeffdingTreeClassifier().fit(x[ordered], y[ordered]).score(x, y) > 0.77
    tree = HoeffdingTreeClassifier().fit(np.zeros((2, 1)), [0, 1], [1e-9, 1e-9])
    tree.partial_fit([[0.0]], [1], sample_weight=[2e-9])
    assert tree.predict_proba([[0.0]])[0, 1] == pytest.approx(0.75)


def test_mistakes_in_a_stream_are_named():
    x = np.zeros((2, 1))
    tree = HoeffdingTreeClassifier().partial_fit(x, ["b", "b"], classes=["b", "s"])
    assert tree.predict(x).tolist() == ["b", "b"]
    with pytest.raises(Error, match="'t' is none of the classes"):
        tree.partial_fit(x, ["b", "t"])
    with pytest.raises(Error, match="classes are 'b', 's'"):
        tree.partial_fit(x, ["b", "b"], classes=["b", "t"])
    with pytest.raises(Error, match="features"):
        tree.partial_fit(np.zeros((2, 3)), ["b", "b"])
    with pytest.raises(Error, match="class 's' sum to -2"):
        tree.partial_fit(x, ["s", "s"], sample_weight=[-1, -1]).predict(x)
    with pytest.raises(Error, match="max_megabytes"):
        HoeffdingTreeClassifier(max_megabytes=1e-6).partial_fit(x, [0, 1])


def test_a_fit_without_a_cut_says_so():
    x, y, _ = stream(3000)
    with pytest.warns(UserWarning, match="no cut in 100 effective events"):
        HoeffdingTreeClassifier().fit(x[:100], y[:100])
    assert HoeffdingTreeClassifier().fit(x, y).feature_importances_.argmax() == 0


@pytest.mark.filterwarnings("error")
def test_many_declared_classes_are_not_taken_for_a_target():
    tree = HoeffdingTreeClassifier().partial_fit([[0.0]], [3], classes=range(25))
    assert tree.predict([[0.0]]).tolist() == [3]


def drifted(change, size=30_000):
    x, y, _ = collisions(size, 16)
    x[size // 3 :], y[size // 3 :] = change(x[size // 3 :].copy(), y[size // 3 :].copy())
    return x, y


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [lambda x, y: (x, 1 - y), lambda x, y: (x + 8 * x.std(axis=0), y)]
)
def test_an_adaptive_tree_regains_what_a_fresh_one_reaches(change):
    x, y = drifted(change)
    learned, tested = slice(16_000), slice(16_000, None)

    def auc(rows, **options):
        tree = HoeffdingTreeClassifier(**options).partial_fit(x[rows], y[rows])
        return roc_auc(y[tested], tree.predict_proba(x[tested])[:, 1]).value

    fresh = auc(slice(10_000, 16_000))
    assert auc(learned) < fresh - 0.05 < fresh - 0.02 < auc(learned, adaptive=True)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_chunks_and_weight_scale_change_no_bit_of_an_adaptive_tree(n_classes):
    x, y, w = stream(9000, n_classes=n_classes)
    x[5000:], y[3000:] = x[5000:] + 20, (y[3000:] + 1) % n_classes
    whole = HoeffdingTreeClassifier(adaptive=True).partial_fit(x, y, sample_weight=w)
    tree = HoeffdingTreeClassifier(adaptive=True)
    for rows in np.split(np.arange(len(x)), [7, 1999, 2600, 5100, 5101]):
        tree.partial_fit(x[rows], y[rows], range(n_classes), w[rows] * 2.0**-30)
    assert whole._stream.n_renewals
    np.testing.assert_array_equal(tree.predict_proba(x), whole.predict_proba(x))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"adaptive": True}, {"leaf_prediction": "purity"}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_saved_tree_goes_on_from_its_own_predictions(tmp_path, options, n_classes):
    x, y, w = stream(12_000, n_classes=n_classes)
    tree = HoeffdingTreeClassifier(**options).partial_fit(x, y, sample_weight=w)
    tree._stream = tree._stream.settled()
    tree.to_model().save(tmp_path / "tree.mva")
    growth = load(tmp_path / "tree.mva").growth
    continued = HoeffdingTreeClassifier._continued(growth, n_classes)
    np.testing.assert_allclose(continued.probabilities(x), tree.predict_proba(x), atol=1e-5)
    for column in range(6):  # each is an index that a kernel would follow
        nodes = growth.nodes.copy()
        nodes[:, column] += 1000
        with pytest.raises(Error, match="growth is damaged"):
            HoeffdingTreeClassifier._continued(replace(growth, nodes=nodes), n_classes)
