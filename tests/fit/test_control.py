"""Control regions and free factors."""

import json

import numpy as np
import pandas as pd
import pytest
from fit_helpers import assert_cabinetry_agrees, assert_card_matches_workspace, pyhf_cls
from numpy.testing import assert_allclose

import mvakit

pytestmark = pytest.mark.slow
CATEGORIES = {
    "SR": "mt < 1",
    "CR": {"selection": "mt > 2", "variable": "mt", "edges": [2, 2.5, 3], "control": True},
}


def table(n, mean, mt, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"x": rng.normal(mean, 1, n), "mt": rng.uniform(*mt, n)})


SIGNAL, W, Z = table(2000, 2, (0, 1), 1), table(9000, 0.5, (0, 3), 2), table(6000, 0, (0, 1.5), 3)
DATA = pd.concat([table(4500, 0.5, (0, 3), 4), table(1500, 0, (0, 1.5), 5)])


def run(output=None, data=DATA, w=W, fit=(), **keys):
    samples = [
        {"files": SIGNAL, "label": "signal", "total": 60},
        {"files": w, "name": "W", "label": "background", "weight": "1 / 3"},
        {"files": Z, "name": "Z", "label": "background", "total": 1500},
        {"files": data, "data": True},
    ]
    fit = {"categories": CATEGORIES, "free": {"mu_W": "W"}, "bins": 5, **dict(fit)}
    systematics = {"scale": {"up": {"mt": "mt * 1.01"}}, "z": {"rate": 0.1, "samples": "Z"}}
    defaults = {"features": ["x"], "methods": ["fisher"], "folds": 2, "systematics": systematics}
    return mvakit.train({"samples": samples, "fit": fit, **defaults, **keys}, output)


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("control") / "run"
    return run(folder), folder


def test_a_blind_run_fits_the_control_region_and_expects_what_it_finds(blind):
    results, folder = blind
    fit, seen = results["fit"], np.histogram(DATA.mt, [2, 2.5, 3])[0]
    assert fit["channels"]["SR"]["recorded"] is None
    assert fit["channels"]["CR"]["recorded"]["yields"] == seen.tolist()
    assert not [key for key in fit if key.startswith("observed")]
    factor = fit["normalisations"]["mu_W"]
    assert factor["value"] == pytest.approx(
        3 * seen.sum() / (W.mt > 2).sum(), abs=factor["error"] / 3
    )
    assert fit["signal_strength"]["value"] == 1
    assert fit["goodness"] > 0.01
    found = fit["channels"]["SR"]["samples"]["W"]
    assert sum(found["fitted_yields"]) == pytest.approx(
        factor["value"] * sum(found["yields"]), 0.01
    )
    limit = fit["expected_limit"][2]
    assert pyhf_cls(folder / "workspace.json", limit)["CLs_exp"][2] == pytest.approx(0.05, abs=1e-3)
    assert_card_matches_workspace(
        folder / "datacard.txt", folder / "workspace.json", ["scale", "z"]
    )
    assert "mu_W rateParam CR W 1 [0,10]" in (folder / "datacard.txt").read_text()
    plots = {path.stem for path in folder.glob("plots/*")}
    assert {
        "score_histograms_CR_after_fit",
        "pulls",
        "likelihood_scan",
        "fit_correlations",
    } <= plots
    assert "score_histograms_SR_after_fit" not in plots


def test_the_tables_hold_the_yields_and_no_blind_count(blind):
    results, folder = blind
    before = pd.read_csv(folder / "tables/yields_before_fit.csv", index_col=0, na_values="blind")
    assert_allclose(before.loc["W", ["SR", "CR"]], [(W.mt < 1).sum() / 3, (W.mt > 2).sum() / 3])
    assert before.loc["Z", "SR error"] == pytest.approx(0.1 * before.loc["Z", "SR"], rel=0.1)
    assert np.isnan(before.loc["Data", "SR"])
    after = pd.read_csv(folder / "tables/yields_after_fit.csv", index_col=0, na_values="blind")
    assert after.loc["Total", "CR"] == pytest.approx(after.loc["Data", "CR"], rel=2e-3)
    assert after.loc["Total", "CR error"] == pytest.approx(after.loc["Data", "CR"] ** 0.5, rel=0.1)
    assert "Data & blind & $" in (folder / "tables/yields_after_fit.tex").read_text()
    assert results.verdict[0].startswith("The fit expects a limit")


def test_nothing_but_the_control_region_is_seen_of_the_data(blind):
    changed = run(data=pd.concat([table(300, 3, (0, 2), 9), DATA[DATA.mt > 2]]))
    assert changed["fit"] == blind[0]["fit"]
    assert changed.verdict == blind[0].verdict


def test_the_control_region_stays_out_of_training_metrics_and_the_cut(blind):
    changed = run(w=W.assign(x=W.x + 5 * (W.mt > 2)))
    assert changed.methods["fisher"]["auc"] == blind[0].methods["fisher"]["auc"]
    assert changed["cut"]["signal"] == blind[0]["cut"]["signal"]
    assert len(changed.scores) == len(SIGNAL) + len(Z) + (W.mt <= 2).sum()


@pytest.mark.parametrize(
    ("keys", "high"),
    [({"blind": "mt < 2.2"}, 2.2), ({"fit": {"categories": CATEGORIES | {"SR": "mt < 2.2"}}}, 2.2)],
)
def test_what_is_blind_for_another_reason_is_no_part_of_a_control_region(keys, high):
    channel = run(**keys)["fit"]["channels"]["CR"]
    assert sum(channel["recorded"]["yields"]) == (DATA.mt >= high).sum()
    assert sum(channel["samples"]["W"]["yields"]) == pytest.approx((W.mt >= high).sum() / 3)


def test_after_unblinding_all_results_are_from_the_data(blind, fit_files):
    fit = run(data=pd.concat([DATA, table(150, 2, (0, 1), 6)]), blind=False)["fit"]
    assert_cabinetry_agrees(json.loads((fit_files / "workspace.json").read_text()), fit)
    assert fit["signal_strength"]["low"] > 1.5
    assert fit["signal_strength_error"] > 1.05 * blind[0]["fit"]["signal_strength_error"]
    assert fit["expected_significance"] == pytest.approx(blind[0]["fit"]["expected_significance"])


def test_control_regions_work_with_a_split_and_with_mass_points():
    channel = run(split=True, folds=None)["fit"]["channels"]["CR"]
    assert sum(channel["samples"]["W"]["yields"]) == pytest.approx((W.mt > 2).sum() / 3)
    samples = [
        *(
            {"files": SIGNAL + k, "name": f"s{k}", "label": "signal", "define": {"m": k}}
            for k in (0, 0.5)
        ),
        {"files": W, "label": "background"},
        {"files": DATA, "data": True},
    ]
    fit = {"categories": {"SR": "mt < 2", "CR": {"selection": "mt > 2", "control": True}}}
    keys = {"features": ["x"], "methods": ["fisher"], "folds": 2, "parameters": ["m"], "fit": fit}
    for point in mvakit.train({"samples": samples, **keys})["points"].values():
        assert sum(point["fit"]["channels"]["CR"]["recorded"]["yields"]) == (DATA.mt > 2).sum()


@pytest.mark.parametrize(
    ("categories", "message"),
    [
        ({"CR": CATEGORIES["CR"]}, "Add one for the signal"),
        (CATEGORIES | {"low": {"selection": "fisher < 0.1", "control": True}}, "uses the score"),
        ({"SR": {"selection": "mt < 1", "contrl": True}}, "SR.contrl: .*Did you mean 'control'"),
    ],
)
def test_a_mistaken_category_is_refused(categories, message):
    with pytest.raises(mvakit.Error, match=message):
        run(fit={"categories": categories})
