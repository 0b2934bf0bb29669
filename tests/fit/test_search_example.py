"""The search of examples/search, on a tenth of its events, against independent calculations."""

import runpy
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
import yaml
from fit_helpers import assert_card_matches_workspace, pyhf_cls
from numpy.testing import assert_allclose

import mvakit
from mvakit.report import page

pytestmark = pytest.mark.slow
vector = pytest.importorskip("vector")

EXAMPLE = Path(__file__).parents[2] / "examples/search"
CROSS_SECTIONS = {"top": 0.9, "w_jets": 2.0, "x450": 0.004}


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    runpy.run_path(str(EXAMPLE / "simulate.py"))["write_samples"](folder, 12_000)
    keys = yaml.safe_load((EXAMPLE / "analysis.yaml").read_text())
    keys["methods"] = {"bdt": {"n_estimators": 20, "learning_rate": 0.3, "max_depth": 4}}
    keys["fit"] |= {"smooth": False, "asymptotic": True}
    (folder / "analysis.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "write_report", lambda *_: None)  # only one plot is looked at
        return mvakit.train(folder / "analysis.yaml", folder / "run"), folder


def template(model, path, edges, scale=1.0, pileup="puWeight"):
    """The histogram at mX = 450, from awkward and vector. Only the trees' scores are mvakit's."""
    with uproot.open(path) as file:
        events, generated = file["Events"].arrays(), file["Runs/genEventSumw"].array()[0]
    jets = {
        name: ak.values_astype(events[f"Jet_{name}"], np.float64) * factor
        for name, factor in {"pt": scale, "mass": scale, "eta": 1, "phi": 1}.items()
    }
    jets = vector.zip({**jets, "btag": events.Jet_btagDeepFlavB})
    jets = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4)]
    passes = (ak.num(jets) >= 2) & (events.Muon_pt[:, 0] > 26)
    events, jets = events[passes], jets[passes]
    mjj = (jets[:, 0] + jets[:, 1]).mass
    features = {
        "mjj": mjj,
        "mjj / mX": mjj / 450,
        "ht": ak.sum(jets.pt, axis=1),
        "n_jets": ak.num(jets),
        "delta_eta": abs(jets.eta[:, 0] - jets.eta[:, 1]),
        "btag_1": jets.btag[:, 0],
        "btag_2": jets.btag[:, 1],
        "muon_pt": events.Muon_pt[:, 0],
        "MET_pt": events.MET_pt,
        "mX": np.full(len(events), 450),
    }
    x = np.column_stack([np.asarray(features[name], np.float32) for name in model.inputs.features])
    scores = model.score_matrix(x, np.asarray(events.event))[:, 0]
    weight = np.asarray(events.genWeight, float) * np.asarray(events[pileup])
    weight *= CROSS_SECTIONS[path.stem] * 10_000 / generated
    return np.histogram(scores, edges, weights=weight)[0]


@pytest.mark.parametrize("sample", CROSS_SECTIONS)
def test_the_varied_templates_are_those_computed_with_awkward(search, sample):
    results, folder = search
    variations = {
        "": {},
        "_jesUp": {"scale": 1.02},
        "_jesDown": {"scale": 0.98},
        "_pileupUp": {"pileup": "puWeightUp"},
    }
    with uproot.open(folder / "run/histograms.root") as file:
        for suffix, changes in variations.items():
            written = file[f"bdt/mX_450/{sample}{suffix}"]
            path, edges = folder / f"{sample}.root", written.axis().edges()
            expected = template(results.models["bdt"], path, edges, **changes)
            assert_allclose(written.values(), expected, rtol=1e-9)


def test_pyhf_and_the_datacard_agree_with_the_results(search):
    results, folder = search
    workspace, card = folder / "run/workspace_mX_600.json", folder / "run/datacard_mX_600.txt"
    limit = results["points"]["mX_600"]["fit"]["expected_limit"][2]
    assert pyhf_cls(workspace, limit)["CLs_exp"][2] == pytest.approx(0.05, abs=3e-4)
    assert_card_matches_workspace(card, workspace, ["pileup", "jes", "top_rate"])


def test_each_point_is_judged_alone_and_the_plot_shows_its_limit(search):
    results, _ = search
    points = results["points"]
    assert list(points) == ["mX_300", "mX_450", "mX_600", "mX_750"]
    for name, point in points.items():
        samples = point["fit"]["channels"]["bdt"]["samples"]
        signals = [sample for sample in samples if samples[sample]["signal"]]
        assert signals == [name.replace("mX_", "x")]
        assert point["cut"]["totals"]["signal"] == pytest.approx(sum(samples[signals[0]]["yields"]))
        assert point["methods"]["bdt"]["auc"] > 0.9
    axes = results.plot("limit").axes[0]
    (median,) = (line for line in axes.lines if line.get_label() == "Expected")
    assert median.get_xdata().tolist() == [300, 450, 600, 750]
    assert_allclose(median.get_ydata(), [p["fit"]["expected_limit"][2] for p in points.values()])
    assert "GeV" in axes.get_xlabel()
