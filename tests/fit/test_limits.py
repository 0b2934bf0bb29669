"""The quoted results against pyhf's own fits and against closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from fit_helpers import SYSTEMATICS, assert_card_matches_workspace, events, pyhf_cls, search
from scipy.optimize import brentq
from scipy.stats import norm

from mvakit.analysis.fit import check as histograms
from mvakit.analysis.fit.inference import fit_workspace

pyhf = pytest.importorskip("pyhf")

EDGES = [0, 0.5, 0.8, 0.9, 1]


def counting_experiment(signal, background, modifiers=()):
    mu = {"name": "mu", "type": "normfactor", "data": None}
    error = {"name": "staterror_c", "type": "staterror", "data": [1e-5 * background]}
    samples = [
        {"name": "s", "data": [signal], "modifiers": [mu, *modifiers]},
        {"name": "b", "data": [background], "modifiers": [error]},
    ]
    return {
        "version": "1.0.0",
        "channels": [{"name": "c", "samples": samples}],
        "observations": [{"name": "c", "data": [background]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    }


@pytest.mark.parametrize(("s", "b"), [(10, 100), (1e-4, 3), (5e4, 0.5), (3, 1e5)])
def test_a_counting_experiment_gives_the_closed_forms_at_any_scale(s, b):
    fit = fit_workspace(counting_experiment(s, b), unblinded=False)
    significance = np.sqrt(2 * ((s + b) * np.log1p(s / b) - s))
    assert fit["expected_significance"] == pytest.approx(significance, rel=1e-3)
    excluded = brentq(lambda n: 2 * (n - b * np.log1p(n / b)) - norm.isf(0.025) ** 2, 1e-3, 1e4)
    assert fit["expected_limit"][2] == pytest.approx(excluded / s, rel=1e-3)


def test_a_rate_of_the_signal_shifts_mu_by_its_inverse_also_among_many_systematics():
    rates = {f"rate{k}": 1 + 0.01 * k for k in range(1, 21)}
    modifiers = [
        {"name": name, "type": "normsys", "data": {"hi": rate, "lo": 1 / rate}}
        for name, rate in rates.items()
    ]
    impacts = fit_workspace(counting_experiment(50, 100, modifiers), unblinded=False)["impacts"]
    assert list(impacts) == list(rates)[::-1]
    for name, rate in rates.items():
        assert impacts[name] == pytest.approx([rate - 1, 1 / rate - 1], rel=0.03)
    assert impacts["rate20"] == pytest.approx([0.2, 1 / 1.2 - 1], rel=1e-3)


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
    assert f"μ < {results['fit']['expected_limit'][2]:.3g}" in " ".join(results.verdict)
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
    assert set(results["fit"]["impacts"]) == set(names)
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


def test_without_pyhf_the_files_are_written_and_the_verdict_says_what_to_install(
    fit_files, monkeypatch
):
    monkeypatch.setattr(histograms, "installed", lambda package: False)
    results = search(systematics=SYSTEMATICS)
    assert "expected_limit" not in results["fit"]
    assert 'pip install ".[fit]"' in " ".join(results.verdict)
    card, workspace = fit_files / "datacard.txt", fit_files / "workspace.json"
    assert_card_matches_workspace(card, workspace, SYSTEMATICS)


def test_an_analysis_that_asks_for_no_fit_runs_none(fit_files, monkeypatch):
    monkeypatch.setattr(histograms, "fit_workspace", None)
    results = search(cut={"background_uncertainty": 0.1})
    assert "fit" not in results
    assert {path.name for path in fit_files.iterdir()} == {"histograms.root", "workspace.json"}
    samples = json.loads((fit_files / "workspace.json").read_text())["channels"][0]["samples"]
    rates = {
        s["name"]: m["data"] for s in samples for m in s["modifiers"] if m["type"] == "normsys"
    }
    assert rates == {name: {"hi": 1.1, "lo": 1 / 1.1} for name in ("top", "jets")}
