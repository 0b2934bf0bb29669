"""What is fitted: spectators, selections, categories and classes."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import uproot
from fit_helpers import SYSTEMATICS, TABLES, assert_card_matches_workspace, events, search
from numpy.testing import assert_allclose

import mvakit

MASS_EDGES = [110, 120, 130, 140]


def rows_of(results, sample):
    """The sample's table, with the run's scores and weights."""
    scores = results.scores[results.scores["sample"] == sample].reset_index(drop=True)
    return TABLES[sample].join(scores.drop(columns=list(TABLES[sample]), errors="ignore"))


def assert_holds(histogram, values, rows):
    edges = histogram.axis().edges()
    assert_allclose(histogram.values(), np.histogram(values, edges, weights=rows.weight)[0])
    assert_allclose(histogram.variances(), np.histogram(values, edges, weights=rows.weight**2)[0])


def test_a_spectator_is_fitted_past_the_cut_and_within_its_edges(fit_files):
    results = search(fit={"variable": "mass", "edges": MASS_EDGES, "selection": "jets < 2"})
    threshold = results["cut"]["threshold"]
    assert results["fit"]["threshold"] == threshold
    rows = rows_of(results, "top").query("jets < 2 and fisher >= @threshold")
    with uproot.open(fit_files / "histograms.root") as file:
        assert file["fisher/top"].axis().edges().tolist() == MASS_EDGES
        assert_holds(file["fisher/top"], rows.mass, rows)


def test_a_score_in_the_selection_takes_the_place_of_the_cut(fit_files):
    results = search(fit={"variable": "mass", "selection": "fisher > 0.3 && jets > 0", "bins": 5})
    assert results["fit"]["threshold"] is None
    rows = rows_of(results, "jets").query("fisher > 0.3 and jets > 0")
    with uproot.open(fit_files / "histograms.root") as file:
        assert len(file["fisher/jets"].values()) == 5
        assert_holds(file["fisher/jets"], rows.mass, rows)


def test_variations_move_events_across_the_cut_and_one_side_is_mirrored(fit_files):
    fit = {"variable": "mass", "edges": MASS_EDGES, "selection": "fisher > 0.5", "smooth": False}
    results = search(fit=fit, systematics={"scale": {"up": {"a": "a + 0.1"}, "samples": ["top"]}})
    rows = rows_of(results, "top")
    shifted = results.models["fisher"].score(TABLES["top"].assign(a=rows.a + 0.1))
    with uproot.open(fit_files / "histograms.root") as file:
        assert_holds(file["fisher/top_scaleUp"], rows.mass[shifted > 0.5], rows[shifted > 0.5])
        nominal, up, down = (
            file[f"fisher/top{n}"].values() for n in ("", "_scaleUp", "_scaleDown")
        )
        assert (up > nominal).all()
        factor = up.sum() / nominal.sum()
        assert_allclose(down, (2 - factor) * (2 * nominal - up / factor))
        assert "fisher/jets_scaleUp" not in file


@pytest.mark.slow
def test_categories_share_no_event_and_their_names_stay_harmless(fit_files):
    categories = {"0 jets": "jets == 0", "a/b\n* autoMCStats 9": "jets < 2", "none": "jets > 7"}
    fit = {"categories": categories, "edges": {"0 jets": [0, 0.5, 1]}}
    results = search(fit=fit, systematics=SYSTEMATICS)
    warnings = " ".join(w["message"] for w in results.warnings if w["code"] == "fit")
    assert "more than one" in warnings
    assert "leaves out the category 'none'" in warnings
    assert list(results["fit"]["channels"]) == ["channel_0_jets", "a_b_autoMCStats_9"]
    rows = rows_of(results, "top")
    with uproot.open(fit_files / "histograms.root") as file:
        assert len(file["fisher/0_jets/top"].values()) == 2
        for folder, jets in ("0_jets", 0), ("a_b_autoMCStats_9", 1):
            inside = rows[rows.jets == jets]
            assert_holds(file[f"fisher/{folder}/top"], inside.fisher, inside)
    card, workspace = fit_files / "datacard.txt", fit_files / "workspace.json"
    assert_card_matches_workspace(card, workspace, SYSTEMATICS)


@pytest.mark.slow
def test_argmax_gives_each_class_a_channel_and_the_signal_a_cut(tmp_path):
    run = tmp_path / "run"
    fit = {"categories": "argmax", "signal": "sig"}
    results = search(run, events(500, 0, 9), several_classes=True, fit=fit)
    assert results["classes"] == ["jets", "sig", "top"]
    rows = rows_of(results, "top")
    scores = rows[[f"fisher_{name}" for name in results["classes"]]]
    with uproot.open(run / "histograms.root") as file:
        for name in results["classes"]:
            inside = rows[scores.idxmax(axis=1) == f"fisher_{name}"]
            assert_holds(file[f"fisher/{name}/top"], inside[f"fisher_{name}"], inside)
        assert not [key for key in file if "data_obs" in key]
    for channel in json.loads((run / "workspace.json").read_text())["channels"]:
        scaled = [s["name"] for s in channel["samples"] if s["modifiers"][0]["name"] == "mu"]
        assert scaled == ["sig"]
    signal, cut = rows_of(results, "sig"), results["cut"]
    assert cut["signal"] == pytest.approx(
        signal.weight[signal.fisher_sig >= cut["threshold"]].sum()
    )
    assert f"fisher_sig ≥ {cut['threshold']}" in " ".join(results.verdict)


@pytest.mark.parametrize("fit", [{"variable": "mass"}, {"categories": {"few": "jets < 2"}}])
@pytest.mark.slow
def test_the_fit_does_not_depend_on_blinded_events(fit):
    recorded, hidden = events(2000, 0, 9), events(50, 7, 10)
    without, among = (
        search(recorded=r, fit=fit) for r in (recorded, pd.concat([recorded, hidden]))
    )
    assert without["fit"] == among["fit"]


def test_a_selection_that_keeps_nothing_is_named():
    results = search(fit={"selection": "jets > 7"})
    assert "fit" not in results
    assert "nothing to fit" in " ".join(w["message"] for w in results.warnings)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fit": "fishr"}, "Did you mean 'fisher'"),
        ({"fit": {"edges": [0, 0.5, 0.5]}}, "fit.edges: edges must rise"),
        ({"fit": {"edges": {"a": [0, 1]}}}, "need categories"),
        ({"fit": {"categories": "max"}}, "fit.categories: Give argmax, or names"),
        ({"fit": {"categories": "argmax"}}, "three or more classes"),
        ({"fit": {"signal": "top"}}, "the signal of the training"),
        ({"fit": {"variable": "mas"}}, "mass"),
        ({"fit": True, "several_classes": True}, "Say so with fit.signal"),
        ({"fit": {"signal": "tops"}, "several_classes": True}, "Did you mean 'top'"),
        ({"fit": {"signal": "sig", "selection": "fisher > 0"}, "several_classes": True}, "fisher_"),
        ({"fit": True, "task": "clustering", "methods": ["kmeans"]}, "combined with 'fit'"),
        ({"systematics": {"mu": {"rate": 0.1}}}, "uses the name 'mu'"),
    ],
)
def test_a_mistaken_fit_is_refused(keys, message):
    with pytest.raises(mvakit.Error, match=re.escape(message)):
        search(**keys)


@pytest.mark.parametrize("group", [False, True])
def test_marks_are_numbers_to_a_category_and_missing_in_a_variable(group):
    rng = np.random.default_rng(0)
    samples = []
    for label, mean in ("signal", 1), ("background", 0):
        m = np.tile([-999.0, 1, 2, 3], 250)
        table = {"x": rng.normal(mean, 1, 1000), "m": m, "event": np.arange(1000)}
        samples.append({"files": table, "label": label, "name": label})
    analysis = {"samples": samples, "features": ["x"], "methods": ["fisher"], "folds": 2}
    analysis |= {"missing": [-999], "define": {"twice": "2 * m"}, "cut": False}
    analysis |= {"event_id": "event", "group": True} if group else {}

    def yields(**fit):
        channels = mvakit.train(analysis | {"fit": fit})["fit"]["channels"].values()
        return [sum(channel["samples"]["background"]["yields"]) for channel in channels]

    marked = ["m == -999", "twice < 0", "m < 0 ? m : 0"]
    for text in [*marked, *(f"fisher >= 0 && ({text})" for text in marked)]:
        assert yields(categories={"none": text, "some": "fisher >= 0"}) == [250, 750]
    assert yields(variable="fisher * m" if group else "fisher * twice") == [750]
    assert yields(variable="m == -999 ? -1 : fisher * m") == [1000]


def test_only_a_cut_that_precedes_the_fit_is_steady(monkeypatch):
    from mvakit.stats import cut

    monkeypatch.setattr(cut, "smoothed_peak", lambda _, counts, __: np.searchsorted(counts, 500))
    results = search(fit={"variable": "mass"})
    assert results["fit"]["threshold"] == results["cut"]["threshold"]
    scores = results.scores[results.scores["sample"] != "sig"]
    assert 500 <= (scores["fisher"] >= results["cut"]["threshold"]).sum() < 510
    assert search(fit=True)["cut"]["threshold"] > results["cut"]["threshold"]
