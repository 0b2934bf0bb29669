import numpy as np
import pandas as pd
import pytest

import mvakit
from mvakit.stats import roc_auc

pytestmark = pytest.mark.slow


def showers(seed, size=4000, sign=1):
    rng = np.random.default_rng(seed)
    is_gamma = rng.random(size) < 0.5
    x = rng.normal(size=(size, 2)) + sign * np.outer(is_gamma - 0.5, [2, 1])
    events = pd.DataFrame(x, columns=["width", "length"])
    return events.assign(kind=np.where(is_gamma, "gamma", "proton"))


def learn(tables, model, folder, label="kind"):
    keys = {"source": tables, "models": {"score": model}, "learn": label}
    mvakit.watch(keys, folder)
    return pd.read_parquet(folder / "scores").score.to_numpy()


@pytest.fixture(scope="module")
def tree():
    events = showers(0)
    return mvakit.HoeffdingTreeClassifier().fit(events[["width", "length"]], events.kind).to_model()


def test_the_model_of_an_analysis_goes_on_and_adapts_across_a_restart(tmp_path):
    sample = {"files": showers(0, 6000), "label_from": "kind"}
    methods = {"tree": {"method": "hoeffding", "transform": "pca"}}
    mvakit.train(
        {"samples": [sample], "signal": "gamma", "methods": methods, "folds": 2}, tmp_path / "run"
    )
    path, out = tmp_path / "run/models/tree.mva", tmp_path / "out"
    same, changed, later = showers(1, 200), showers(2, sign=-1), showers(3, 200, sign=-1)
    model = mvakit.load(path)
    first_fold = model.predictors[0].score(np.float32(same[model.features]))[:, 0]
    np.testing.assert_allclose(learn([same, changed], path, out)[:200], first_fold, atol=1e-5)
    learned = mvakit.load(out / "learned.mva").score(later)
    np.testing.assert_allclose(learn([later], path, out)[-200:], learned, atol=1e-5)
    assert roc_auc(later.kind == "gamma", learned).value > 0.9
    assert roc_auc(later.kind == "gamma", model.score(later)).value < 0.1


def test_no_event_is_scored_by_a_tree_that_knows_its_label(tmp_path, tree):
    events = showers(1)
    flipped = events.assign(kind=events.kind.mask(events.index >= 2100, "gamma"))
    scores, other = learn(events, tree, tmp_path / "a"), learn(flipped, tree, tmp_path / "b")
    np.testing.assert_array_equal(scores[:2250], other[:2250])
    assert (scores != other).any()


def test_labels_may_be_missing_or_a_condition_but_not_unknown(tmp_path, tree):
    events = showers(1, sign=-1)
    unlabelled = learn(events.assign(kind=None), tree, tmp_path / "none")
    np.testing.assert_allclose(unlabelled, tree.score(events), atol=1e-5)
    by_name = learn(events.assign(kind=events.kind.str.title()), tree, tmp_path / "name")
    np.testing.assert_array_equal(learn(events, tree, tmp_path / "c", 'kind == "proton"'), by_name)
    with pytest.raises(mvakit.Error, match="is 'muon', but the model's classes are 'gamma'"):
        learn(events.assign(kind="muon"), tree, tmp_path / "unknown")


def test_nothing_is_learned_from_a_table_that_fails(tmp_path, tree):
    bad = showers(1, 70_000, sign=-1)
    bad.loc[69_000, "kind"] = "muon"
    good = [showers(2, 1000), showers(3, 1000)]
    scores = learn([good[0], bad, good[1]], tree, tmp_path / "a")
    np.testing.assert_allclose(scores, learn(good, tree, tmp_path / "b"), atol=0.01)


def test_learning_is_not_taken_for_a_drift(tmp_path, tree):
    tables = [showers(1), showers(2), showers(3).assign(kind=lambda events: events.width > 1)]
    keys = {
        "source": tables,
        "models": {"score": tree},
        "learn": "kind",
        "selection": "score > 0.5",
    }
    assert mvakit.watch(keys | {"monitor": {"events": 2000}}, tmp_path)["drift"] == 0
