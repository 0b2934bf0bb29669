from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import chi2
from verdict.toys import analysis, gaussians, warned

import mvakit
from mvakit import stats
from mvakit.analysis.demo.simulation import write_samples

SIGNAL, BACKGROUND = gaussians(3000, 1.5, 1), gaussians(6000, 0, 2)

pytestmark = pytest.mark.slow


def test_a_clean_analysis_raises_no_warning():
    results = analysis(recorded=gaussians(5000, 0, 3), spectators=["mass"])
    assert results["warnings"] == []
    assert not results["reliability"]["fisher"]["miscalibrated"]


def test_higgsml_leaks_through_its_kaggle_weight_only(shared):
    files = str(shared / "data/higgsml/train_sml_*.csv")
    keys = {"samples": [{"files": files, "label_from": "Label", "weight": "Weight"}]}
    keys |= {"signal": "s", "missing": [-999], "methods": ["fisher"], "folds": 2}
    features = ["DER_mass_MMC", "DER_mass_transverse_met_lep", "PRI_tau_pt"]
    assert not warned(mvakit.train({**keys, "features": features}), "leakage")
    leaky = mvakit.train({**keys, "features": [*features, "KaggleWeight"]})
    assert "'KaggleWeight' is the weight and alone all but gives" in warned(leaky, "leakage")


def test_magic_does_not_leak(shared):
    table = pd.read_csv(shared / "data/magic/magic04.data", names=[*"abcdefghij", "kind"])
    samples = [{"files": table.assign(row=table.index), "label_from": "kind"}]
    keys = {"samples": samples, "signal": "g", "event_id": "row", "methods": ["fisher"]}
    assert not warned(mvakit.train(keys), "leakage")


@pytest.mark.parametrize(
    ("in_signal", "in_background"),
    [(np.nan, BACKGROUND.mass), (2, np.resize([1, 3], 6000)), (SIGNAL.mass + 100, BACKGROUND.mass)],
)
def test_a_give_away_is_found_even_if_no_single_cut_would(in_signal, in_background):
    samples = SIGNAL.assign(tell=in_signal), BACKGROUND.assign(tell=in_background)
    assert "'tell' alone" in warned(analysis(*samples, features=["a", "tell"]), "leakage")


def test_the_weight_and_the_id_are_found_under_other_names():
    signal, background = (
        t.assign(w=t.mass, id=t.index, row=t.index) for t in (SIGNAL, BACKGROUND[:3000])
    )
    results = analysis(
        signal, background, weight="2 * w", event_id="id", features=["a", "mass", "row"]
    )
    assert "'mass' is the weight" in warned(results, "leakage")
    assert "'row' is the event id" in warned(results, "leakage")


def test_a_target_among_the_features_leaks():
    table = BACKGROUND.assign(truth=np.exp(BACKGROUND.mass / 50))
    keys = {"samples": [{"files": table}], "target": "mass", "methods": ["linear"], "folds": 2}
    keys["features"] = ["a", "truth"]
    assert "'truth' alone all but gives the target" in warned(mvakit.train(keys), "leakage")


@pytest.mark.parametrize("scheme", [{"folds": 2}, {"folds": None, "split": [0.5, 0.1, 0.4]}])
def test_events_that_repeat_across_folds_are_refused(scheme):
    twice = [
        pd.concat([t, t]).assign(row=np.arange(2 * len(t)) // 2 * 3 % 1001)
        for t in (SIGNAL[:2001], BACKGROUND[:2001])
    ]
    with pytest.raises(mvakit.Error, match="identical twin"):
        analysis(*twice, event_id="row", **scheme)
    assert not warned(analysis(*twice, **scheme), "leakage")


def test_coarse_features_repeat_innocently():
    coarse = [(4 * t).round().assign(row=t.index) for t in (SIGNAL, BACKGROUND)]
    assert not warned(analysis(*coarse, event_id="row"), "leakage")


def test_a_feature_correlated_with_the_mass_sculpts_it_until_decorrelated(tmp_path):
    background = gaussians(20_000, 0, 2).eval("a = a + (mass - 100) / 40")
    methods = {"fisher": {}, "flat": {"method": "fisher", "decorrelate": "mass"}}
    results = analysis(None, background, spectators=["mass"], methods=methods)
    assert "Cuts on 'fisher' distort" in warned(results, "sculpting")
    assert not results["sculpting"]["mass"]["flat"]["sculpted"]

    results.models["flat"].save(tmp_path / "flat.mva")
    fresh = gaussians(100_000, 0, 5).eval("a = a + (mass - 100) / 40")
    passes = pd.Series(mvakit.load(tmp_path / "flat.mva").score(fresh) >= 0.9)
    np.testing.assert_allclose(passes.groupby(fresh.mass // 25).mean(), 0.1, atol=0.015)


def test_the_demos_background_is_flat_in_mass_after_decorrelation(tmp_path):
    write_samples(tmp_path)
    keys = yaml.safe_load((files("mvakit.analysis.demo") / "analysis.yaml").read_text())
    keys["methods"] = {"flat": {"method": "bdt", "decorrelate": "mass"}}
    (tmp_path / "analysis.yaml").write_text(yaml.safe_dump(keys))
    results = mvakit.train(tmp_path / "analysis.yaml")
    events = results.scores.query("label == 0")
    index = pd.qcut(events.mass, 5, labels=False)
    total, squares = (np.bincount(index, events.weight**power) for power in (1, 2))
    for target in (0.01, 0.1, 0.5):
        passing = np.bincount(index, events.weight * (events.flat >= 1 - target))
        mean = passing.sum() / total.sum()
        error = np.sqrt(target * (1 - target) / stats.effective_size(events.weight))
        assert mean == pytest.approx(target, abs=3 * error)
        assert (
            chi2.sf(np.sum((passing - mean * total) ** 2 / (squares * mean * (1 - mean))), 4) > 0.01
        )


def test_one_large_weight_is_reported():
    heavy = BACKGROUND.assign(w=np.where(BACKGROUND.index == 0, 700, 1))
    results = analysis(SIGNAL.assign(w=1), heavy, weight="w")
    assert "class 'background' has 6,000 events that are worth only 90.5" in warned(
        results, "few_events"
    )


def test_large_weights_past_the_cut_are_reported():
    heavy = BACKGROUND.assign(
        w=np.where(BACKGROUND.eval("a + b").rank(ascending=False) <= 3, 30, 1)
    )
    cut = {"merit": "background_efficiency", "efficiency": 0.03}
    results = analysis(SIGNAL.assign(w=1), heavy, weight="w", cut=cut)
    assert warned(results, "few_events").startswith("The background past the cut has")


def test_a_mismodelled_feature_is_named():
    results = analysis(
        recorded=gaussians(5000, 0, 3).eval("noise = noise + 0.2"), blind="mass > 140"
    )
    assert "differ from the simulation in 'noise'." in warned(results, "mismodelling")


def test_a_signal_that_is_really_there_is_no_mismodelling():
    recorded = pd.concat([gaussians(6000, 0, 3), gaussians(3000, 1.5, 4)])
    samples = [{"files": SIGNAL, "label": "signal"}, {"files": BACKGROUND, "label": "background"}]
    samples.append({"files": recorded, "data": True})
    results = mvakit.train({"samples": samples, "methods": ["fisher"], "blind": False})
    assert results["mismodelling"]["with_signal"]
    assert not warned(results, "mismodelling")


def test_blind_false_shows_every_recorded_event():
    results = analysis(recorded=gaussians(5000, 0, 3), blind=False)
    assert results["mismodelling"]["recorded"] == 5000
    assert sum(results["histograms"]["fisher"]["recorded"]["yields"]) == 5000


def test_methods_are_compared_in_pairs():
    methods = {"all": "fisher", "two": {"method": "fisher", "features": ["a", "b"]}}
    results = analysis(methods=methods | {"one": {"method": "fisher", "features": ["a"]}})
    comparison, scores = results["comparison"], results.scores
    assert {name for name, gap in comparison["behind"].items() if gap["real"]} == {"one"}
    assert comparison["cheapest"] != "one"
    gap = comparison["behind"]["one"]
    paired = stats.auc_difference(scores.label, scores[results.best], scores.one, scores.weight)
    assert (gap["value"], gap["test_error"]) == pytest.approx(paired, rel=1e-3)
    assert gap["test_error"] <= gap["error"] < gap["margin"]


def test_three_classes_are_compared_and_stay_blind_without_a_signal():
    samples = [{"files": gaussians(900, 2 * k, k), "label": name} for k, name in enumerate("xyz")]
    samples.append({"files": BACKGROUND, "data": True})
    methods = {"both": "fisher", "one": {"method": "fisher", "features": ["a"]}}
    results = mvakit.train({"samples": samples, "methods": methods, "folds": 2})
    gap, (both, one) = results["comparison"]["behind"]["one"], results.methods.values()
    assert gap["value"] == pytest.approx(both["auc"] - one["auc"])
    assert gap["real"]
    assert not {"mismodelling", "cut", "histograms"} & set(results)


def test_calibrate_repairs_a_score_that_is_no_probability():
    methods = {"raw": "fisher", "cured": {"method": "fisher", "calibrate": True}}
    curves = analysis(methods=methods, features=["exp(2 * a)"])["reliability"]
    assert curves["raw"]["miscalibrated"]
    assert curves["cured"]["deviation"] < 0.03


def test_a_run_says_if_no_recorded_event_is_visible():
    results = analysis(recorded=gaussians(500, 9, 4), blind="mass > 0")
    assert any(words.startswith("Too few recorded events") for words in results.verdict)


def test_a_blend_that_is_the_leader_itself_is_no_rival_and_no_cheaper():
    table = gaussians(2000, 0, 1).eval("t = a + 0.01 * b")
    methods = {name: {"method": "linear", "features": [name]} for name in ("a", "noise")}
    results = mvakit.train(
        {"samples": [{"files": table}], "target": "t", "methods": methods | {"blend": {}}}
    )
    np.testing.assert_array_equal(results.scores.blend, results.scores.a)
    assert results.verdict[1].startswith("The lead of a over noise")
    assert results["comparison"]["cheapest"] == "a"
    assert len({results.methods[name]["scoring_microseconds"] for name in ("a", "blend")}) == 1
