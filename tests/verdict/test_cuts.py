import json

import numpy as np
import pandas as pd
import pytest
import uproot
from verdict.toys import analysis, gaussians, warned

import mvakit
from mvakit import stats

pytestmark = pytest.mark.slow


def test_the_quoted_cut_is_near_the_best_possible():
    cut = analysis()["cut"]
    assert cut["significance"] == pytest.approx(1.416, abs=2.5 * cut["error"])
    assert cut["totals"] == pytest.approx({"signal": 50, "background": 5000})
    assert cut["without_cut"] == pytest.approx(stats.asimov_significance(50, 5000))


def test_each_bin_of_a_spectator_gets_its_own_cut():
    cut = {"merit": "signal_efficiency", "efficiency": 0.6, "spectator": "mass"}
    signal = gaussians(3000, 1.5, 1).eval("a = a + (mass - 100) / 40")
    results = analysis(signal, cut={**cut, "edges": [50, 80, 120, 200, 300]})
    *filled, empty = results["cut"]["binned"]["bins"]
    assert empty["cut"] is None
    events = results.scores.query("label == 1")
    for entry in filled:
        scores = events.fisher[events.mass.between(entry["low"], entry["high"], "left")]
        assert np.mean(scores >= entry["cut"]["threshold"]) == pytest.approx(0.6, abs=0.002)


def test_on_and_off_regions_count_recorded_events():
    rng = np.random.default_rng(0)
    recorded = pd.concat(
        [gaussians(6000, 0, 3), gaussians(150, 1.5, 4).assign(mass=rng.uniform(50, 70, 150))]
    )
    cut = {"merit": "on_off", "alpha": 0.25, "on_region": "mass < 70", "off_region": "mass >= 70"}
    results = analysis(recorded=recorded, cut=cut, blind=False)
    found = results["cut"]
    on = (recorded.mass < 70).sum()
    assert found["totals"] == {"signal": on, "background": len(recorded) - on}
    scores = results.models["fisher"].score(recorded)
    assert found["signal"] == np.sum(scores[recorded.mass < 70] >= found["threshold"])
    assert found["significance"] > found["without_cut"] + 1
    with pytest.raises(mvakit.Error, match="blind: false"):
        analysis(recorded=recorded, cut=cut)


def test_bins_of_on_and_off_events_without_a_source_add_up_to_none():
    cut = {"merit": "on_off", "alpha": 0.25, "on_region": "mass < 70", "off_region": "mass >= 70"}
    cut |= {"spectator": "noise", "edges": list(np.linspace(-2, 2, 41))}
    found = analysis(recorded=gaussians(20_000, 0, 3), cut=cut, blind=False)["cut"]["binned"]
    assert abs(found["significance"]) < 2.5  # in quadrature they would give 4.5


def test_without_enough_background_no_cut_is_quoted():
    results = analysis(cut={"min_background": 10_000})
    assert "cut" not in results
    assert "none is quoted" in warned(results, "few_events")


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"merit": "li_ma"}, "needs a value for alpha"),
        ({"merrit": "punzi"}, "Did you mean 'merit'"),
        ({"edges": [1, 2]}, "spectator"),
        ({"spectator": "mass", "edges": [2, 1]}, "edges must rise"),
    ],
)
def test_a_mistaken_cut_is_refused(cut, message):
    with pytest.raises(mvakit.Error, match=message):
        analysis(cut=cut)


def test_histograms_hold_each_samples_yields_and_variances_and_stay_blind(tmp_path):
    keys = {"recorded": gaussians(5000, 0, 3), "spectators": ["mass"], "cut": {"spectator": "mass"}}
    results = analysis(weight="mass", blind="a > 1", output=tmp_path / "run", **keys)
    events = results.scores.query("label == 0")
    with uproot.open(tmp_path / "run/histograms.root") as file:
        assert set(file["fisher"].keys(cycle=False)) == {"sig", "bkg"}
        written = file["fisher/bkg"]
        for found, power in ((written.values(), 1), (written.variances(), 2)):
            expected = np.histogram(
                events.fisher, written.axis().edges(), weights=events.weight**power
            )
            np.testing.assert_allclose(found, expected[0])
        assert (written.values() ** 2 >= 10 * written.variances()).all()
        workspace = json.loads((tmp_path / "run/workspace.json").read_text())
        assert workspace["observations"][0]["data"] == written.values().tolist()
    page = (tmp_path / "run/report.html").read_text()
    assert all(
        title in page for title in ("The cut", "Sculpting", "Data and simulation", "Calibration")
    )


def test_the_printed_threshold_keeps_the_events_tied_at_the_cut():
    results = analysis(
        features=["a > 1", "b > 1"], cut={"merit": "signal_efficiency", "efficiency": 0.01}
    )
    threshold, scores = results["cut"]["threshold"], results.scores
    assert f"fisher ≥ {threshold} " in " ".join(results["verdict"])
    assert len(str(threshold)) < 9
    kept = scores.weight[(scores.label == 1) & (scores.fisher >= threshold)].sum()
    assert kept == pytest.approx(results["cut"]["signal"])
