"""On and off regions: the θ² cut, and learning from recorded events alone."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from verdict.toys import analysis, gaussians, warned

import mvakit
from mvakit import stats
from mvakit.cli import main

OFF = [f"off{k}" for k in range(1, 6)]
THETA2 = {"theta2": "on", "theta2_off": OFF}

pytestmark = pytest.mark.slow


def observation(n_signal, seed=0, n=12_000):
    """A source 0.6° from the centre of the camera, and five off positions on the same circle."""
    rng = np.random.default_rng(seed)
    events = pd.concat([gaussians(n, 0, seed + 10), gaussians(n_signal, 1.5, seed + 11)])
    spread = np.r_[rng.normal(0, 0.7, (n, 2)), rng.normal([0.6, 0], 0.08, (n_signal, 2))]
    place, positions = spread @ [1, 1j], 0.6 * np.exp(2j * np.pi * np.arange(6) / 6)
    angles = dict(zip(["on", *OFF], np.abs(place - positions[:, None]) ** 2, strict=True))
    return events.assign(x=place.real, **angles).reset_index(drop=True)


def learn(events, output=None, **keys):
    samples = [{"files": events, "data": True}]
    defaults = {"features": ["a", "b", "noise"], "methods": ["fisher"], "cut": THETA2}
    keys = {"task": "on_off", "samples": samples, "blind": False, **defaults, **keys}
    return mvakit.train({key: value for key, value in keys.items() if value is not None}, output)


def counts(events, theta2_cut):
    return (events["on"] < theta2_cut).sum(), (events[OFF] < theta2_cut).to_numpy().sum()


def test_the_theta2_cut_is_chosen_with_the_scores_and_the_simulation_needs_no_angles():
    events = observation(200)
    results = analysis(recorded=events, cut={"merit": "on_off", **THETA2}, blind=False)
    cut = results["cut"]
    passing = events[results.models["fisher"].score(events) >= cut["threshold"]]
    n_on, n_off = counts(passing, cut["theta2_cut"])
    assert (cut["signal"], cut["background"], cut["alpha"]) == (n_on, n_off, 0.2)
    assert 0.012 < cut["theta2_cut"] < 0.06  # 2.5 times twice the variance would be 0.032
    assert cut["excess"] == pytest.approx(n_on - 0.2 * n_off)
    assert cut["excess_error"] == pytest.approx((n_on + 0.04 * n_off) ** 0.5)
    assert cut["plain_significance"] == pytest.approx(stats.li_ma_significance(n_on, n_off, 0.2))
    assert cut["without_cut"] + 2 < cut["significance"] < cut["plain_significance"]
    histogram = cut["theta2_histogram"]
    assert (sum(histogram["on"][:5]), sum(histogram["off"][:5])) == (n_on, n_off)
    assert f"θ² < {cut['theta2_cut']}" in " ".join(results.verdict)
    assert not warned(results, "leakage")


def test_blinded_events_are_not_counted():
    events = observation(200)
    shown = analysis(recorded=events.query("mass < 100"), cut=THETA2, blind=False)["cut"]
    assert analysis(recorded=events, cut=THETA2, blind="mass >= 100")["cut"] == shown


def test_recorded_events_alone_teach_a_rank_and_the_run_can_be_repeated(tmp_path):
    observation(200).to_parquet(path := tmp_path / "events.parquet")
    events = pd.read_parquet(path)
    methods = {"noise": {"method": "fisher", "features": ["noise"]}, "forest": {"n_estimators": 20}}
    results = learn(str(path), tmp_path / "run", methods=methods, features=None, exclude=["x"])
    cut, model = results["cut"], results.models["forest"]
    assert (results["best"], model.score_kind, results.warnings) == ("forest", "rank", [])
    assert results.methods["forest"]["features"] == ["a", "b", "noise", "mass"]
    assert cut["significance"] > cut["significance_over_methods"] > cut["without_cut"] + 1
    assert_array_equal(model.score(events), results.scores.forest)
    passing = events[results.scores.forest >= cut["threshold"]]
    assert counts(passing, cut["theta2_cut"]) == (cut["signal"], cut["background"])
    assert "theta2" in results.plots
    assert mvakit.train(tmp_path / "run/analysis.yaml")["cut"] == cut


def test_a_feature_that_knows_the_position_is_named():
    results = learn(observation(0), features=["a", "b", "x"])
    assert warned(results, "leakage").startswith("'x' can give the region away")
    assert results["cut"]["significance"] is None
    assert "No significance is quoted" in " ".join(results.verdict)
    assert "'sqrt(on)'" in warned(learn(observation(0), features=["a", "sqrt(on)"]), "leakage")
    assert learn(observation(3000)).warnings == []


def test_a_wrong_alpha_is_noticed():
    assert "alpha" in warned(learn(observation(0), cut={**THETA2, "alpha": 0.5}), "regions")


def test_the_rows_of_an_array_event_count_once():
    events = observation(200).assign(id=range(12_200))
    results = learn(pd.concat([events] * 2), event_id="id", group=True)
    once = learn(events, event_id="id")["cut"]
    assert results["cut"]["totals"] == once["totals"]
    assert results["cut"]["significance"] == pytest.approx(once["significance"], rel=0.03)


def test_apply_writes_who_passes_the_cuts_in_bins(here):
    (events := observation(600)).to_parquet("events.parquet")
    edges = [60, 100, 140, 140.1]
    results = learn(events, cut={**THETA2, "spectator": "mass", "edges": edges})
    results.models["fisher"].save("fisher.mva")
    with pytest.raises(SystemExit, match="0"):
        main(["apply", "fisher.mva", "events.parquet", "-o", "out.parquet"])
    passes = pq.read_table("out.parquet")["score_passes"].to_numpy()
    assert not passes[~events.mass.between(60, 140.1)].any()
    for entry in results["cut"]["binned"]["bins"][:2]:
        kept = events[passes & events.mass.between(entry["low"], entry["high"], "left")]
        expected = entry["cut"]["signal"], entry["cut"]["background"]
        assert counts(kept, entry["theta2_cut"]) == expected


def test_the_crab_nebula_has_its_published_counts(shared):
    off = [f"theta_deg_off_{k}^2" for k in range(1, 6)]
    cut = {"theta2": "theta_deg^2", "theta2_off": off, "theta2_cut": 0.03}
    found = learn(str(shared / "data/fact/crab.parquet"), features=["ENERGY"], cut=cut)["cut"]
    assert found["totals"] == {"signal": 691, "background": 1351}
    assert round(found["without_cut"], 1) == 18.8


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"blind": True}, "blind: false"),
        ({"blind": "mass > 100"}, "blind: false"),
        ({"cut": None}, "needs its regions"),
        ({"cut": {"theta2": "on"}}, "go together"),
        ({"cut": {"theta2": "on", "theta2_off": ["on"]}}, "same expression"),
        ({"cut": {"theta2": "x", "theta2_off": OFF}}, "'x' is negative"),
        ({"cut": {**THETA2, "theta2_cut": 1e-12}}, "No event lies in the on region"),
        ({"split": True}, "cannot be combined with 'split'"),
        ({"task": "classification"}, "none to train on"),
    ],
)
def test_a_mistaken_analysis_is_refused(keys, message):
    with pytest.raises(mvakit.Error, match=message):
        learn(observation(0, n=500), **keys)
