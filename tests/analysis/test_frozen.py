"""A frozen model gives what its training run gave, and what its own library gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvakit
from mvakit.analysis.training import models

SHIFTS = {"scale": {"up": {"x": "x * 1.1"}}, "weights": {"up": {"w": "w * (1 + 0.1 * y)"}}}


def events(seed, shift, size=1200):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(shift, 1, (2, size))
    return pd.DataFrame({"x": x, "y": y, "w": rng.uniform(0.1, 0.2, size), "event": range(size)})


SIGNAL, BACKGROUND, DATA = events(0, 1), events(1, 0), events(2, 0, 180)
SAMPLES = [
    {"files": SIGNAL, "label": "signal", "weight": "w"},
    {"files": BACKGROUND, "label": "background", "weight": "w"},
]


def train(methods, output=None, **keys):
    defaults = {"samples": SAMPLES, "features": ["x", "y"], "systematics": SHIFTS, "folds": 3}
    return mvakit.train(defaults | {"methods": methods} | keys, output)


def refuse_training(monkeypatch):
    monkeypatch.setattr(models, "fit_fold", None)


def points():
    signals = [
        {
            "name": f"m{m}",
            "files": events(m, m),
            "label": "signal",
            "weight": "w",
            "define": {"m": m},
        }
        for m in (2, 3)
    ]
    return {"samples": [*signals, SAMPLES[1]], "parameters": ["m"], "features": ["x - m", "y * m"]}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"event_id": "event"},
        {"split": True, "folds": None},
        {"define": {"x": "2 * x + 1", "sum": "x + y"}, "features": ["x", "sum"]},
        {"samples": [*SAMPLES, {"files": DATA, "data": True}], "blind": False},
        points(),
    ],
    ids=["hash", "id", "split", "define", "data", "points"],
)
def test_it_gives_the_results_of_its_training(keys, monkeypatch):
    trained = train({"a": "fisher"}, **keys)
    refuse_training(monkeypatch)
    frozen = train({"a": {"model": trained.models["a"]}}, **keys)
    assert frozen.scores.equals(trained.scores)
    assert frozen.methods["a"]["auc"] == trained.methods["a"]["auc"]
    for ours, theirs in zip(
        *(r.get("points", {"": r}).values() for r in (frozen, trained)), strict=True
    ):
        assert ours["fit"] == theirs["fit"]


def test_a_variation_of_an_input_that_is_no_feature_of_the_analysis_counts():
    trained = train({"a": "fisher"}, define={"z": "x"}, features=["z", "y"])
    frozen = train({"a": {"model": trained.models["a"]}}, features=["y"])
    assert frozen["fit"] == trained["fit"]


@pytest.mark.slow
def test_another_librarys_model_takes_the_features_in_order(here):
    import xgboost

    x = np.vstack([events(seed, seed - 7)[["y", "x"]] * [1, 2] for seed in (7, 8)])
    theirs = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(x, np.repeat([0, 1], 1200))
    theirs.save_model("theirs.json")
    methods = {"theirs": {"model": "theirs.json", "features": ["y", "twice"]}, "fisher": {}}
    results = train(methods, "run", define={"twice": "2 * x"})
    both = pd.concat([SIGNAL, BACKGROUND])
    expected = theirs.predict_proba(both[["y", "x"]].to_numpy() * [1, 2])[:, 1]
    assert_allclose(results.scores["theirs"], expected, atol=1e-6)
    assert_allclose(mvakit.open_run("run").models["theirs"].score(both), expected, atol=1e-6)
    assert "../theirs.json" in (here / "run/analysis.yaml").read_text()


def test_classes_are_matched_by_name():
    def samples(*labels):
        return [{"files": events(k, k), "label": name} for k, name in enumerate(labels)]

    keys = {"systematics": {}, "samples": samples("a", "b", "c")}
    trained = train({"m": "fisher"}, **keys)
    frozen = {"m": {"model": trained.models["m"]}}
    assert train(frozen, **keys).scores.equals(trained.scores)
    assert train(frozen, signal="b", **keys).scores["m"].equals(trained.scores["m_b"])
    with pytest.raises(mvakit.Error, match="Give the samples the model's labels"):
        train(frozen, systematics={}, samples=samples("a", "b", "d"))
    with pytest.raises(mvakit.Error, match="scores 'signal', but"):
        train({"m": {"model": train(["fisher"]).models["fisher"]}}, signal="background")


def test_it_never_scores_events_that_it_learned_from():
    of_split = train(["fisher"], split=True, folds=None).models["fisher"]
    for keys in (
        {},
        {"split": [0.3, 0.2, 0.5], "folds": None},
        {"split": True, "folds": None, "seed": 1},
    ):
        with pytest.raises(mvakit.Error, match="trained with a split"):
            train({"a": {"model": of_split}}, **keys)
    of_folds = train(["fisher"]).models["fisher"]
    other = {"generator": {"up": {"samples": {"background": {"files": events(3, 0)}}}}}
    with pytest.raises(mvakit.Error, match="cannot keep their folds"):
        train({"a": {"model": of_folds}}, systematics=other)
    new = [{"files": events(5 + k, 1 - k), "label": s["label"]} for k, s in enumerate(SAMPLES)]
    results = train({"a": {"model": of_split, "unseen": True}}, samples=new, systematics=other)
    assert_allclose(results.scores["a"][:1200], of_split.score(new[0]["files"]))


@pytest.mark.parametrize(
    ("method", "keys", "words"),
    [
        ({"calibrate": True}, {}, "takes no calibrate"),
        ({"max_depth": 3}, {}, "A key of a frozen model"),
        ({"features": ["x"]}, {}, "model takes 2"),
        ({}, {"studies": {"learning_curve": True}}, "trains none"),
        ({}, {"target": "x", "systematics": {}}, "cannot be combined with 'model'"),
        ({"model": "absent.mva"}, {}, "absent.mva"),
    ],
)
def test_a_mistake_is_named(method, keys, words):
    model = train(["fisher"], systematics={}).models["fisher"]
    with pytest.raises(mvakit.Error, match=words):
        train({"a": {"model": model} | method}, **keys)


def test_without_methods_a_variable_is_fitted(monkeypatch):
    refuse_training(monkeypatch)
    edges = [-1, 0, 1, 2]
    results = train([], features=None, fit={"variable": "x", "edges": edges})
    (channel,) = results["fit"]["channels"].values()
    expected = np.histogram(BACKGROUND.x, edges, weights=BACKGROUND.w)[0]
    assert_allclose(channel["samples"]["background"]["yields"], expected)
    assert (results.best, results.models) == (None, {})


def test_without_a_variable_the_events_are_counted():
    (channel,) = train([], fit=True, systematics={})["fit"]["channels"].values()
    assert channel["samples"]["signal"]["yields"] == pytest.approx([SIGNAL.w.sum()])


@pytest.mark.slow
def test_workers_score_with_it_and_resume_notices_another_file(cluster, here):
    keys = {"samples": [], "features": ["x", "y"], "methods": {"a": {"model": "a.mva"}}}
    for sample in SAMPLES:
        sample["files"].to_parquet(name := f"{sample['label']}.parquet")
        keys["samples"].append(sample | {"files": name})
    for method, how in (("fisher", {"scheduler": cluster}), ("bdt", {"resume": True})):
        trained = mvakit.train(keys | {"methods": {"a": method}})
        trained.models["a"].save("a.mva", force=True)
        assert mvakit.train(keys, "run", **how).scores.equals(trained.scores)
