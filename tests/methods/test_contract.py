"""What holds for every method. A method listed in methods/table.py is tested automatically.

The files in contract_cases/ give parameters that make an estimator quick, and the checks of
scikit-learn that it is excused from, with reasons.
"""

import runpy
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.estimator_checks import check_estimator

import mvakit
from mvakit.methods.table import ESTIMATORS, METHODS, SELECTORS
from mvakit.runtime import threads
from mvakit.stats import roc_auc

QUICK, EXCUSED = {}, {}
for file in sorted(Path(__file__).with_name("contract_cases").glob("*.py")):
    cases = runpy.run_path(str(file))
    QUICK |= cases.get("QUICK", {})
    EXCUSED |= cases.get("EXCUSED", {})

SELECTOR_NAMES = [name for _, name in SELECTORS.values()]
NOT_SCORING = [*SELECTOR_NAMES, *(entry.generator for entry in METHODS.values())]
learners = pytest.mark.parametrize("name", ESTIMATORS)
methods = pytest.mark.parametrize("name", [n for n in ESTIMATORS if n not in NOT_SCORING])
NETWORK_NAMES = [name for name, module in ESTIMATORS.items() if ".nets." in module]

pytestmark = pytest.mark.slow


def make(name):
    return getattr(mvakit, name)(**QUICK.get(name, {}))


def events(name, size=600, seed=0):
    """Three useful features with some missing values, and log-normal weights."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, size)
    x = (rng.normal(size=(size, 3)) + np.outer(y, [1.6, 1.0, 0.5])).astype(np.float32)
    target = x @ [1.0, 0.5, -0.5] + 0.1 * rng.normal(size=size)
    x[rng.random(size) < 0.05, 2] = np.nan
    estimator = make(name)
    w = rng.lognormal(0, 0.5, size)
    if estimator._subtracts:
        w[rng.random(size) < 0.08] *= -0.5
    return x, target if is_regressor(estimator) else y, w


def output(estimator, x):
    if hasattr(estimator, "sample"):
        return estimator.sample(len(x)).to_numpy()
    return (
        np.array(estimator.selected_)
        if hasattr(estimator, "selected_")
        else estimator.to_model().score(x)
    )


@cache
def fitted(name):
    return make(name).fit(*events(name))


def unseen_events(name):
    return events(name, 300, seed=1)[0]


@learners
def test_it_follows_scikit_learns_conventions(name):
    excused = EXCUSED.get(name, {})
    assert all(len(reason) > 10 for reason in excused.values())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        outcomes = check_estimator(make(name), expected_failed_checks=excused, on_fail=None)
    failed = {
        o["check_name"]: repr(o["exception"])[:400] for o in outcomes if o["status"] == "failed"
    }
    assert not failed


@learners
@pytest.mark.parametrize("factor", [2.0**-30, 2.0**40])
def test_the_scale_of_the_weights_changes_no_bit(name, factor):
    x, y, w = events(name)
    scaled = make(name).fit(x, y, w * factor)
    np.testing.assert_array_equal(
        output(scaled, unseen_events(name)), output(fitted(name), unseen_events(name))
    )


@learners
def test_far_outliers_of_weight_zero_change_no_bit(name):
    x, y, w = events(name)
    places = np.linspace(0, len(x), 50).astype(int)
    padded = make(name).fit(
        np.insert(x, places, 1e6, axis=0), np.insert(y, places, y[:50]), np.insert(w, places, 0)
    )
    np.testing.assert_array_equal(
        output(padded, unseen_events(name)), output(fitted(name), unseen_events(name))
    )


@methods
def test_a_negative_weight_counts_or_is_refused_with_the_remedy(name):
    x, y, w = events(name)
    if not make(name)._subtracts:
        with pytest.raises(mvakit.Error, match=r"negative_weights: ignore \| absolute"):
            make(name).fit(x, y, np.where(np.arange(len(w)) < 5, -w, w))
        return
    # A block of misleading events, and the same again at negative weight to cancel it.
    block = x[:400] + (0 if make(name).__sklearn_tags__().target_tags.required else 5)
    wrong = 1 - y[:400] if is_classifier(make(name)) else y[:400] + 5
    both = np.vstack([x, block, block]), np.concatenate([y, wrong, wrong])
    signed = np.concatenate([w, np.full(400, 0.5), np.full(400, -0.5)])
    clean = output(fitted(name), unseen_events(name))

    def distance(weights):
        scores = output(make(name).fit(*both, weights), unseen_events(name))
        if fitted(name).to_model().score_kind == "label":  # clusters may be numbered otherwise
            return np.mean((scores == scores[:, None]) != (clean == clean[:, None]))
        return np.mean(np.abs(scores - clean))

    assert distance(signed) < distance(np.abs(signed))


@learners
def test_bad_weights_are_refused(name):
    x, y, w = events(name)
    with pytest.raises(mvakit.Error, match="NaN"):
        make(name).fit(x, y, np.where(np.arange(len(w)) == 3, np.nan, w))
    if is_classifier(make(name)):
        with pytest.raises(mvakit.Error, match="class '1'"):
            make(name).fit(x, y, np.where(y == 1, -np.abs(w), w))


@methods
def test_it_learns_and_scores_missing_and_infinite_values(name):
    estimator = fitted(name)
    x, y, _ = events(name, 1000, seed=2)
    model = estimator.to_model()
    if is_classifier(estimator):
        assert roc_auc(y, model.score(x)).value > 0.75
    if is_regressor(estimator):
        assert np.corrcoef(y, model.score(x))[0, 1] > 0.75
    x[:3], x[3:6, 0], x[6:9, 1] = np.nan, np.inf, -np.inf
    scores = model.score(x)
    assert np.isfinite(scores).all()
    if is_classifier(estimator):
        assert 0 <= scores.min() <= scores.max() <= 1


@learners
def test_features_are_float32(name):
    x, y, w = events(name)
    nudged = x.astype(np.float64) * (1 + 1e-10)
    again = make(name).fit(np.asfortranarray(nudged), y, w)
    np.testing.assert_array_equal(
        output(again, unseen_events(name)), output(fitted(name), unseen_events(name))
    )


@learners
def test_training_gives_the_same_bits_on_any_number_of_threads(name):
    # Work is divided among threads only above some size: 2,048 events a thread for most kernels,
    # and 16,384 for trees, which must still have that many after subsampling.
    has_trees = ESTIMATORS[name].startswith(("mvakit.methods.trees", "mvakit.methods.xgboost"))
    x, y, w = events(name, 65_536 if has_trees else 8192)
    # Networks this small keep PyTorch on one thread, while our kernels around it use all three.
    options = {"max_iter": 1} if name in NETWORK_NAMES else {}
    outputs = []
    for count in (1, 3):
        with threads.limit(count):
            estimator = make(name).set_params(**options).fit(x, y, w)
            outputs.append(output(estimator, x[:2000]))
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_a_network_gives_the_same_bits_twice_on_two_of_pytorchs_threads(name):
    x, y, w = events(name, 7000)
    large = {"hidden_layer_sizes": (64,), "batch_size": 3000, "max_iter": 2, "n_jobs": 2}
    counts = set()
    with torch.nn.modules.module.register_module_forward_pre_hook(
        lambda *_: counts.add(torch.get_num_threads())
    ):
        first, second = (output(make(name).set_params(**large).fit(x, y, w), x) for _ in range(2))
    assert counts == {2}
    np.testing.assert_array_equal(first, second)


@methods
def test_a_score_depends_on_neither_batch_nor_threads(name):
    model, x = fitted(name).to_model(), events(name, 5000, seed=3)[0]
    whole = model.score(x, n_jobs=2)
    parts = [model.score(part, n_jobs=1) for part in np.split(x, [1, 2, 67, 700])]
    np.testing.assert_array_equal(np.concatenate(parts), whole)
    np.testing.assert_array_equal(model.score(x[::-1])[::-1], whole)
    assert model.score(x[:0]).shape == (0,)


@methods
def test_a_saved_model_scores_as_the_estimator_does(name, tmp_path):
    estimator, x = fitted(name), unseen_events(name)
    estimator.to_model().save(tmp_path / "model.mva")
    scores = mvakit.load(tmp_path / "model.mva").score(x)
    np.testing.assert_array_equal(scores, estimator.to_model().score(x))
    if is_classifier(estimator):
        np.testing.assert_array_equal(scores, estimator.predict_proba(x)[:, 1])
    if is_regressor(estimator):
        np.testing.assert_array_equal(scores, estimator.predict(x))


@methods
def test_its_search_space_holds_valid_options(name):
    estimator = make(name)
    for option, span in estimator._search_space.items():
        for value in (span["low"], span["high"]) if isinstance(span, dict) else span:
            make(name).set_params(**{option: value})._check_options()
    assert estimator._search_space.keys() <= estimator.get_params().keys()
