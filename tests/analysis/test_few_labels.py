"""`pretrain` and `self_training` in an analysis."""

import numpy as np
import pytest
from sklearn.datasets import make_moons

import mvakit
from mvakit.analysis.training import models, unlabelled
from mvakit.methods.nets import encoder_options


@pytest.fixture(autouse=True)
def brief_pretraining(monkeypatch):
    monkeypatch.setattr(encoder_options, "_AUTO_STEPS", 30)


def moons(size, seed):
    x, y = make_moons(size, noise=0.08, random_state=seed)
    return {"a": x[:, 0], "b": x[:, 1], "label": y}


def analysis(methods, labelled=None, more=None, **keys):
    more = more or {name: moons(600, 1)[name] for name in "ab"}
    first = {"files": labelled or moons(60, 0)}
    first |= {} if "target" in keys else {"label_from": "label"}
    samples = [first, {"files": more, "unlabelled": True}]
    return {"samples": samples, "methods": methods, "folds": 2, **keys}


def test_self_training_follows_the_clusters_and_is_reported():
    methods = {"plain": {"method": "knn"}, "helped": {"method": "knn", "self_training": True}}
    methods = {name: keys | {"n_neighbors": 9} for name, keys in methods.items()}
    results = mvakit.train(analysis(methods))
    for (trial,) in results.methods["helped"]["unlabelled"]:
        assert trial["kept"] == (trial["after"] - trial["before"] > trial["error"])
    assert "unlabelled" not in results.methods["plain"]
    assert results.methods["helped"]["auc"] > results.methods["plain"]["auc"]


def test_misleading_events_are_dropped_and_change_no_score():
    rng = np.random.default_rng(0)
    label = np.arange(400) % 2
    labelled = {"a": rng.normal(2 * label), "b": rng.normal(size=400), "label": label}
    along_b = rng.normal(size=300)  # here `a` hardly varies, so pseudo-labels can only follow `b`
    more = {"a": 1 + 0.01 * along_b, "b": 0.3 * along_b}
    methods = {"plain": {"method": "likelihood"}}
    methods["helped"] = methods["plain"] | {"self_training": True}
    results = mvakit.train(analysis(methods, labelled, more))
    assert not any(trial["kept"] for (trial,) in results.methods["helped"]["unlabelled"])
    np.testing.assert_array_equal(results.scores["helped"], results.scores["plain"])


def test_no_fold_learns_from_a_copy_of_a_labelled_event(monkeypatch):
    seen, fit = [], unlabelled.SelfTraining
    monkeypatch.setattr(unlabelled, "SelfTraining", lambda *a: seen.append(a[1].x) or fit(*a))
    labelled, others = moons(60, 0) | {"id": np.arange(60)}, moons(100, 1)
    more = {name: np.append(labelled[name], others[name]) for name in "ab"}
    more["id"] = np.arange(160) + 1  # so each copy lies in the other fold
    mvakit.train(analysis({"fisher": {"self_training": True}}, labelled, more, event_id="id"))
    for fold, x in enumerate(seen):
        expected = others["a"][more["id"][60:] % 2 != fold]
        np.testing.assert_array_equal(x[:, 0], expected.astype(np.float32))
    assert len(seen) == 2


@pytest.mark.slow
def test_a_run_is_reported_and_exported_and_resumes_by_the_unlabelled_events(tmp_path, monkeypatch):
    monkeypatch.setattr(unlabelled, "_SIGMAS_TO_KEEP", -np.inf)
    methods = {
        "fisher": {},
        "logistic": {"pretrain": True, "self_training": True},
        "prototypes": {"pretrain": True, "space": "features", "calibrate": True},
        "blend": {},
    }
    labelled, run = moons(200, 0), tmp_path / "run"
    results = mvakit.train(analysis(methods, labelled), run)
    page = (run / "report.html").read_text()
    assert "Events without labels" in page
    assert "a space learned without labels" in page
    assert "was kept in 2 of 2 fold(s) for logistic" in page
    assert results.methods["logistic"]["auc"] > results.methods["fisher"]["auc"]
    mvakit.export(results.models["blend"], tmp_path / "blend.onnx")

    trained, fit = [], models.fit_fold
    monkeypatch.setattr(models, "fit_fold", lambda *a: trained.append(a[1].name) or fit(*a))
    monkeypatch.setattr("mvakit.analysis.output.folder.write_run", lambda *_: None)
    more = {name: moons(300, 2)[name] for name in "ab"}
    mvakit.train(analysis(methods, labelled, more), run, resume=True)
    assert set(trained) == {"logistic", "prototypes"}


@pytest.mark.slow
def test_a_regression_with_intervals_gains_from_pretraining():
    labelled = moons(400, 0)
    methods = {"plain": {"method": "linear"}}
    methods["helped"] = {"method": "linear", "pretrain": True, "interval": 0.7}
    results = mvakit.train(analysis(methods, labelled, target="label"))
    assert results.methods["helped"]["unlabelled"][0][0]["metric"] == "RMSE"
    assert results.methods["helped"]["rmse"] < results.methods["plain"]["rmse"]


@pytest.mark.parametrize(
    ("methods", "keys", "message"),
    [
        ({"cuts": {"pretrain": True}}, {}, "cuts cannot take the features"),
        ({"linear": {"self_training": True}}, {"target": "label"}, "needs class probabilities"),
        ({"mahalanobis": {"pretrain": True}}, {"task": "anomaly"}, "task anomaly cannot be"),
        ({"fisher": {"pretrain": True}}, {"studies": {"learning_curve": True}}, "learning_curve"),
        ({"fisher": {"pretrain": True}}, {"more": moons(60, 0)}, "but fold 0 has 0"),
        (
            {"fisher": {"self_training": True}},
            {"samples": [{"files": moons(60, 0), "label_from": "label"}]},
            "needs a sample with unlabelled: true",
        ),
    ],
)
def test_what_cannot_work_is_refused_by_name(methods, keys, message):
    with pytest.raises(mvakit.Error, match=message):
        mvakit.train(analysis(methods, **keys))
