"""The quoted results against pyhf's own fits."""

import json

import pandas as pd
import pyhf
import pytest
from fit_helpers import SYSTEMATICS, assert_card_matches_workspace, events, pyhf_cls, search
from scipy.stats import norm

from mvakit.analysis.fit import fitting
from mvakit.analysis.fit.inference import Fit

EDGES = [0, 0.5, 0.8, 0.9, 1]


@pytest.fixture(scope="module")
def blind_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit") / "run"
    keys = {"cut": {"background_uncertainty": 0.02}, "fit": {"edges": EDGES}}
    return search(folder, events(2000, 0, 9), systematics=SYSTEMATICS, **keys), folder


@pytest.mark.slow
def test_pyhf_cls_reproduces_the_expected_limit_and_its_bands(blind_run):
    results, folder = blind_run
    for band in (0, 2, 4):
        found = pyhf_cls(folder / "workspace.json", results["fit"]["expected_limit"][band])
        assert found["CLs_exp"][band] == pytest.approx(0.05, abs=2e-4)
    assert f"μ < {results['fit']['expected_limit'][2]:.3g}" in results.verdict[0]
    assert not [key for key in results["fit"] if key.startswith("observed")]


@pytest.mark.slow
def test_significance_and_impacts_are_those_of_pyhfs_own_fits(blind_run):
    results, folder = blind_run
    fit = results["fit"]
    model = pyhf.Workspace(json.loads((folder / "workspace.json").read_text())).model()
    asimov = model.expected_data(model.config.suggested_init())
    p_value = pyhf.infer.hypotest(0, asimov, model, test_stat="q0")
    assert fit["expected_significance"] == pytest.approx(norm.isf(p_value), rel=1e-3)
    index = model.config.par_slice("scale").start
    for sign, impact in zip((-1, 1), fit["impacts"]["scale"], strict=True):
        start, fixed = model.config.suggested_init(), model.config.suggested_fixed()
        start[index], fixed[index] = sign * fit["constraints"]["scale"], True
        best = pyhf.infer.mle.fit(asimov, model, start, fixed_params=fixed)
        assert impact == pytest.approx(best[model.config.poi_index] - 1, abs=2e-3)


@pytest.mark.slow
def test_the_datacard_and_the_workspace_hold_the_same_yields(blind_run):
    results, folder = blind_run
    names = [*SYSTEMATICS, "background_uncertainty"]
    assert set(results["fit"]["impacts"]) == {*names, "simulation_size"}
    assert_card_matches_workspace(folder / "datacard.txt", folder / "workspace.json", names)
    assert {"impacts", "systematics", "score_histograms"} <= {
        p.stem for p in folder.glob("plots/*")
    }


@pytest.mark.slow
@pytest.mark.parametrize("signal_events", [0, 80])
def test_unblinded_results_are_those_of_pyhf(signal_events, fit_files):
    parts = events(560, 0.4, 5), events(1500, -0.2, 6), events(signal_events, 1.5, 7)
    keys = {"systematics": SYSTEMATICS, "fit": {"edges": EDGES}, "blind": False}
    fit = search(recorded=pd.concat(parts), **keys)["fit"]
    path = fit_files / "workspace.json"
    assert pyhf_cls(path, fit["observed_limit"])["CLs_obs"] == pytest.approx(0.05, abs=3e-4)
    assert pyhf_cls(path, fit["expected_limit"][2])["CLs_exp"][2] == pytest.approx(0.05, abs=3e-4)
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    model = workspace.model()
    assert sum(workspace.observations["fisher"]) == sum(map(len, parts))
    p_value = pyhf.infer.hypotest(0, workspace.data(model), model, test_stat="q0")
    assert fit["observed_significance"] == pytest.approx(norm.isf(p_value), abs=0.01)
    assert_card_matches_workspace(fit_files / "datacard.txt", path, [])


def test_the_range_of_mu_holds_a_weak_limit(fit_files):
    results = search(totals={"sig": 0.05, "top": 600, "jets": 1500}, fit={"edges": EDGES})
    limit = results["fit"]["expected_limit"][2]
    assert limit > 100
    assert pyhf_cls(fit_files / "workspace.json", limit)["CLs_exp"][2] == pytest.approx(0.05, 0.01)


@pytest.mark.parametrize("failure", [MemoryError, FloatingPointError])
def test_a_fit_that_fails_leaves_the_run_and_its_files(failure, fit_files, monkeypatch):
    def fail(self):
        raise failure

    monkeypatch.setattr(Fit, "results", fail)
    results = search(systematics=SYSTEMATICS)
    assert "expected_limit" not in results["fit"]
    assert "The fit failed" in " ".join(w["message"] for w in results.warnings)
    card, workspace = fit_files / "datacard.txt", fit_files / "workspace.json"
    assert_card_matches_workspace(card, workspace, SYSTEMATICS)


@pytest.mark.slow
def test_an_absurd_variation_costs_only_the_result(tmp_path):
    results = search(tmp_path / "run", systematics={"v": {"up": {"w": "w * 1e30"}}})
    assert "fit" in [warning["code"] for warning in results.warnings]
    written = {path.name for path in (tmp_path / "run").rglob("*")}
    assert {"fisher.mva", "workspace.json", "datacard.txt", "yields_before_fit.tex"} <= written


def test_an_analysis_that_asks_for_no_fit_runs_none(fit_files, monkeypatch):
    monkeypatch.setattr(fitting, "Fit", None)
    results = search(cut={"background_uncertainty": 0.1})
    assert "fit" not in results
    assert {path.name for path in fit_files.iterdir()} == {"histograms.root", "workspace.json"}
    samples = json.loads((fit_files / "workspace.json").read_text())["channels"][0]["samples"]
    rates = {
        s["name"]: m["data"] for s in samples for m in s["modifiers"] if m["type"] == "normsys"
    }
    assert rates == {name: {"hi": 1.1, "lo": 1 / 1.1} for name in ("top", "jets")}
