"""Rates, shapes and negative samples, as pyhf and Combine get them."""

import json
import re

import numpy as np
import pyhf
import pytest
from fit_helpers import assert_card_matches_workspace, binned, binned_fit, search
from numpy.testing import assert_allclose

import mvakit

SIGNAL, MAIN = binned("signal", [5, 10, 20]), binned("main", [500, 300, 100])


def modifiers(folder, process, name):
    samples = json.loads((folder / "workspace.json").read_text())["channels"][0]["samples"]
    (sample,) = (sample for sample in samples if sample["name"] == process)
    return {m["type"]: m["data"] for m in sample["modifiers"] if m["name"] == name}


def assert_files_agree(folder, *systematics):
    assert_card_matches_workspace(folder / "datacard.txt", folder / "workspace.json", systematics)


def test_a_variation_of_the_signals_weights_is_a_log_normal_rate(fit_files):
    sides = {"up": {"w": "w * 1.3"}, "down": {"w": "w * 0.7"}, "samples": "signal"}
    varied = binned_fit([SIGNAL, MAIN], systematics={"e": sides})["fit"]
    assert modifiers(fit_files, "signal", "e") == {"normsys": pytest.approx({"hi": 1.3, "lo": 0.7})}
    rate = {"rate": {"up": 1.3, "down": 0.7}, "samples": "sig*"}
    stated = binned_fit([SIGNAL, MAIN], systematics={"e": rate})["fit"]
    assert_files_agree(fit_files, "e")
    assert varied["expected_limit"] == pytest.approx(stated["expected_limit"], rel=1e-4)
    plain = binned_fit([SIGNAL, MAIN])["fit"]["expected_limit"]
    assert varied["expected_limit_without_systematics"] == pytest.approx(plain[2], rel=1e-4)
    assert plain[4] < varied["expected_limit"][4] < 3 * plain[4]


def test_a_variation_is_a_rate_and_a_shape_of_the_nominal_total(fit_files):
    samples = [SIGNAL, binned("main", [500, 300, 100], w_up=[510, 330, 150])]
    binned_fit(samples, systematics={"v": {"up": {"w": "w_up"}, "samples": "main"}})
    found = modifiers(fit_files, "main", "v")
    assert found["normsys"] == pytest.approx({"hi": 1.1, "lo": 0.9})
    assert_allclose(found["histosys"]["hi_data"], shape := np.array([510, 330, 150]) / 1.1)
    assert_allclose(found["histosys"]["lo_data"], np.array([1000, 600, 200]) - shape)
    assert_files_agree(fit_files, "v")


@pytest.mark.parametrize(("up", "low"), [([12, 7, 5], 10 / 24), ([0, 0, 0], 1.99), ([1, 1, 8], 1)])
def test_a_large_variation_gives_usable_templates(up, low, fit_files):
    samples = [SIGNAL, MAIN, binned("fakes", [5, 3, 2], w_up=up)]
    systematics = {"v": {"up": {"w": "w_up"}, "samples": "fakes"}}
    fit = binned_fit(samples, [505, 303, 102], systematics=systematics)["fit"]
    assert modifiers(fit_files, "fakes", "v")["normsys"]["lo"] == pytest.approx(low)
    for side in fit["channels"]["fisher"]["samples"]["fakes"]["variations"]["v"].values():
        assert min(side["yields"]) >= 0.02 - 1e-9
    assert fit["signal_strength"]["value"] == pytest.approx(0, abs=1e-3)
    model = pyhf.Workspace(json.loads((fit_files / "workspace.json").read_text())).model()
    for alpha in np.linspace(-1, 1, 21):
        parameters = np.array(model.config.suggested_init())
        parameters[model.config.par_slice("v")] = alpha
        assert (model.expected_actualdata(parameters) > [505, 310, 120]).all()


@pytest.mark.parametrize("negative", [[-50, -40, -30], [30, 0, -30]])
def test_a_negative_sample_subtracts(negative, fit_files):
    samples = [SIGNAL, MAIN, binned("interference", negative, n=2000)]
    counts = np.add([505, 310, 120], negative)
    systematics = {"v": {"up": {"w": "w * (1 + 0.01 * m)"}, "samples": "interference"}}
    fit = binned_fit(samples, counts, systematics=systematics)["fit"]
    assert fit["observed_signal_strength"] == pytest.approx(1, abs=1e-3)
    assert 1.8 < fit["observed_limit"] < 1.95
    assert_files_agree(fit_files, "v")
    card = (fit_files / "datacard.txt").read_text()
    assert "rateParam fisher interference_negative -1" in card


@pytest.mark.parametrize("rate", [1.06, 0.95, 2])
def test_a_rate_that_may_be_a_factor_is_refused_and_both_forms_work(rate):
    with pytest.raises(mvakit.Error, match="could be a factor") as error:
        binned_fit([SIGNAL, MAIN], systematics={"lumi": {"rate": rate}})
    factor, uncertainty = map(float, re.findall(r"\{up: ([\d.]+)\}", str(error.value)))
    for up, expected in (factor, rate), (uncertainty, 1 + rate):
        fit = binned_fit([SIGNAL, MAIN], systematics={"lumi": {"rate": {"up": up}}})["fit"]
        assert fit["channels"]["fisher"]["samples"]["main"]["rates"] == {"lumi": expected}


def test_samples_of_one_process_are_one_histogram(fit_files):
    years = [binned("dy_2017", [200, 100, 20]), binned("dy_2018", [300, 200, 80])]
    samples = [SIGNAL, *(year | {"process": "Z"} for year in years), binned("top", [9, 9, 9])]
    systematics = {
        "both": {"rate": 0.1, "samples": "dy_*"},
        "lumi_2018": {"rate": {"up": 1.02, "down": 0.97}, "samples": ["*_2018", "top"]},
        "slope": {"up": {"w": "w * (1 + 0.1 * m)"}, "samples": "Z"},
    }
    results = binned_fit(samples, systematics=systematics, plots={"colours": {"Z": "orange"}})
    found = results["fit"]["channels"]["fisher"]["samples"]
    assert list(found) == list(results["spectra"]["m"]["all"]["samples"]) == ["signal", "Z", "top"]
    assert_allclose(found["Z"]["yields"], [500, 300, 100])
    assert found["Z"]["rates"] == {"both": 1.1}
    assert_allclose(found["Z"]["variations"]["lumi_2018"]["down"]["yields"], [491, 294, 97.6])
    assert_allclose(found["Z"]["variations"]["slope"]["up"]["yields"], [525, 345, 125])
    assert_files_agree(fit_files, *systematics)
    patches = results.plot("score_histograms").axes[0].patches
    (drawn,) = (patch for patch in patches if patch.get_label() == "Z")
    assert_allclose(drawn.get_facecolor()[:3], [1, 165 / 255, 0])
    with pytest.raises(mvakit.Error, match="only some samples of the process 'Z'"):
        binned_fit(samples, fit={"free": {"k": "dy_2017"}})


def test_the_signals_own_simulation_counts_where_it_matters():
    samples = [binned("signal", [1e6], n=100), binned("main", [10])]
    assert binned_fit(samples)["fit"]["signal_strength_error"] == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("kept", ["abs(mass - 125) > 6", "mass > 133"])
def test_sidebands_cannot_be_the_background_under_a_peak(kept):
    rng = np.random.default_rng(0)
    signal = {"x": rng.normal(1, 1, 2000), "mass": rng.normal(125, 2, 2000)}
    background = {"x": rng.normal(0, 1, 9000), "mass": rng.uniform(100, 150, 9000)}
    sidebands = {"files": background, "name": "sidebands", "label": "background", "selection": kept}
    samples = [{"files": signal, "label": "signal"}, sidebands]
    keys = {"features": ["x"], "methods": ["fisher"], "folds": 2, "fit": {"variable": "mass"}}
    with pytest.raises(mvakit.Error, match="nothing predicts the background under the peak"):
        mvakit.train({"samples": samples, **keys})
    samples.append(sidebands | {"name": "peak", "selection": f"!({kept})"})
    assert "expected_limit" in mvakit.train({"samples": samples, **keys})["fit"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"systematics": {"a": {"rate": {"up": 0.08}}}}, "up and down are factors"),
        ({"systematics": {"a": {"rate": {"up": 1.1, "down": -0.1}}}}, "systematics.a.rate.down"),
        ({"systematics": {"a": {"rate": 0.1, "samples": "dy_*"}}}, "There are 'sig', 'top'"),
        ({"fit": {"free": {"k": "tops"}}}, "Did you mean 'top'"),
        ({"fit": {"free": {"k": "sig"}}}, "μ scales the signal"),
        ({"fit": {"free": {"mu": "top"}}}, "uses the name 'mu'"),
        ({"fit": {"free": {"a": "top"}}, "systematics": {"a": {"rate": 0.1}}}, "Rename one"),
        ({"plots": {"colours": {"top": "greenish"}}}, "is no colour"),
    ],
)
def test_a_mistake_is_refused(keys, message):
    with pytest.raises(mvakit.Error, match=re.escape(message)):
        search(**keys)
