"""`construct` and `nmf` in an analysis: the results, the report, the model and its exports."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from toys import QUICK_BDT, analyse

import mvakit
from mvakit.analysis.training import construction
from mvakit.expressions import parse
from mvakit.report.sections.construction import sections
from mvakit.runtime import threads

QUICK = {"n_features": 1, "generations": 1}


def ratios(size=2400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(size, 3)), columns=["a", "b", "E (GeV)"])
    inside = np.abs(np.log(table.a / table["E (GeV)"])) < 0.4
    return table.assign(label=inside ^ (rng.random(size) < 0.02))


def check_exports(path, folder):
    """An export compares its own scores with the model's, and fails if they differ."""
    pytest.importorskip("onnxruntime")
    for ending in ("onnx", "hpp") if shutil.which("g++") else ("onnx",):
        mvakit.export(mvakit.load(path), folder / f"exported.{ending}")
        assert (folder / f"exported.{ending}").stat().st_size


@pytest.mark.slow
def test_constructed_features_reach_the_results_the_model_and_define(tmp_path):
    table, run = ratios(), tmp_path / "run"
    methods = {"plain": QUICK_BDT, "new": {**QUICK_BDT, "construct": QUICK}}
    results = analyse(table, run, methods=methods, folds=2)
    new = results.methods["new"]
    assert new["auc"] > results.methods["plain"]["auc"]
    assert set(parse(new["constructed"][0]).columns) == {"a", "E (GeV)"}
    assert new["construction"]["agreement"] == [[2], [2]]
    assert "constructed" not in results.methods["plain"]
    assert "Features constructed for new" in (run / "report.html").read_text()
    model = run / "models" / "new.mva"
    np.testing.assert_array_equal(np.ravel(mvakit.load(model).score(table)), results.scores.new)
    check_exports(model, tmp_path)

    pasted = yaml.safe_load(next(sections(results)).items[-1].text)
    again = analyse(table, methods={"m": QUICK_BDT}, features=["constructed_1"], **pasted)
    assert again.methods["m"]["auc"] == pytest.approx(new["auc"], abs=0.02)


@pytest.mark.slow
def test_one_search_a_fold_serves_selection_tuning_calibration_and_a_blend(monkeypatch):
    sizes, search = [], construction.construct_features

    def counted(data, *options):
        sizes.append(len(data))
        return search(data, *options)

    monkeypatch.setattr(construction, "construct_features", counted)
    keys = {"construct": QUICK, "calibrate": True, "select": {"method": "cfs", "n_features": 1}}
    keys["tune"] = {"trials": 2, "space": {"max_depth": [2, 3]}}
    methods = {"new": QUICK_BDT | keys, "fisher": {}, "blend": {}}
    with threads.limit(1):  # so that the folds are trained in this process
        new = analyse(ratios(), methods=methods, folds=2).methods["new"]
    assert len(sizes) == 2 and sum(sizes) == pytest.approx(0.8 * 2400, rel=0.05)
    assert new["selection"]["folds"][0] == new["constructed"]
    assert new["auc"] > 0.94


@pytest.mark.slow
def test_several_targets_get_features_and_intervals():
    table = ratios().drop(columns="label").assign(t=lambda t: t.a * t.b, u=lambda t: t.b)
    table[["t", "u"]] += np.random.default_rng(1).normal(0, 0.1, (len(table), 2))
    methods = {"linear": {"construct": QUICK, "interval": 0.8}}
    linear = analyse(table, methods=methods, target=["t", "u"], folds=2).methods["linear"]
    assert linear["constructed"] == ["a * b"]
    assert linear["targets"]["t"]["rmse"] == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"methods": {"kmeans": {"construct": True}}, "task": "clustering"},
            "combined with 'construct'",
        ),
        ({"methods": {"bdt": {"construct": True, "monotonic_cst": [1, 0, 0]}}}, "monotonic_cst"),
        ({"methods": {"bdt": {"construct": {"generation": 3}}}}, "Did you mean 'generations'"),
        ({"methods": {"bdt": {"construct": {"n_features": 0}}}}, "construct.n_features"),
    ],
)
def test_what_cannot_work_is_refused_by_name(keys, words):
    with pytest.raises(mvakit.Error, match=words):
        analyse(ratios(200), **keys)


@pytest.mark.slow
def test_nmf_is_reported_and_exported(tmp_path):
    rng = np.random.default_rng(0)
    amounts = rng.exponential(50, (600, 2))
    table = pd.DataFrame(rng.poisson(amounts @ [[3, 2, 1, 0], [0, 1, 2, 3]]), columns=list("abcd"))
    table["label"] = amounts[:, 0] > amounts[:, 1]
    methods = {"fisher": {"transform": "nmf(2)"}}
    fisher = analyse(table, tmp_path / "run", methods=methods, folds=2).methods["fisher"]
    assert fisher["columns"] == ["NMF1", "NMF2"] and fisher["auc"] > 0.97
    assert "Components for fisher" in (tmp_path / "run" / "report.html").read_text()
    check_exports(tmp_path / "run" / "models" / "fisher.mva", tmp_path)
