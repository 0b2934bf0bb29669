"""Each sample has the yield that its keys mean, and no event counts twice."""

import re

import numpy as np
import pandas as pd
import pytest
import uproot

import mvakit

rng = np.random.default_rng(0)
SIGNAL = {"files": {"x": rng.normal(1.5, 1, 300)}, "label": "signal", "total": 50}
EVENTS = pd.DataFrame({"x": rng.normal(size=400), "genWeight": 2.0, "sf": 0.8})


def train(samples, **keys):
    keys = {"features": ["x"], "methods": ["fisher"], "folds": 2, **keys}
    return mvakit.train({"samples": samples, **keys})


def background_yield(files, **keys):
    """Of a sample for which cross section × luminosity is 10,000."""
    sample = {"files": files, "label": "background", "cross_section": 10, **keys}
    return train([SIGNAL, sample], luminosity=1000)["cut"]["totals"]["background"]


def skim(name, tree="Runs", events=EVENTS, **sums):
    with uproot.recreate(name) as file:
        file.mktree("Events", {column: events[column].to_numpy() for column in events})
        if sums:
            file.mktree(tree, {branch: np.array(values) for branch, values in sums.items()})
    return name


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"weight": "genWeight"}, 1000),
        ({"weight": "genWeight * sf"}, 800),
        ({"weight": "w", "define": {"w": "sf * genWeight"}}, 800),
        ({}, 1000),
    ],
)
def test_a_skim_is_scaled_by_the_sum_that_it_stores(here, keys, expected):
    file = skim("a.root", genEventSumw=[3000.0, 5000.0], genEventCount=[1500, 2500])
    assert background_yield(file, **keys) == pytest.approx(expected)


def test_analysistop_stores_its_sum_under_other_names(here):
    events = EVENTS.rename(columns={"genWeight": "weight_mc"})
    file = skim("a.root", "sumWeights", events, totalEventsWeighted=[8000.0])
    assert background_yield(file, tree="Events", weight="weight_mc * sf") == pytest.approx(800)


def test_a_stored_sum_that_does_not_belong_to_the_weight_is_refused(here):
    file = skim("a.root", genEventSumw=[8000.0], genEventCount=[4000])
    with pytest.raises(mvakit.Error, match="not seen to be proportional to genWeight"):
        background_yield(file, weight="sf")
    assert background_yield(file, weight="sf", generated_weight=4000) == pytest.approx(800)
    with pytest.raises(mvakit.Error, match=r"but not 'b\.root'"):
        background_yield([file, skim("b.root")], weight="genWeight")


@pytest.mark.parametrize(
    "keys", [{"weight": "genWeight * sf"}, {"weight": "w", "define": {"w": "genWeight * sf"}}]
)
def test_a_scale_factor_does_not_cancel(keys):
    with pytest.raises(mvakit.Error, match="as in generated_weight: genWeight"):
        background_yield(EVENTS, **keys)
    assert background_yield(EVENTS, **keys, generated_weight="genWeight") == pytest.approx(8000)
    assert background_yield(EVENTS, weight="genWeight") == pytest.approx(10_000)


def test_a_total_that_each_event_holds_is_not_summed_again():
    events = EVENTS.assign(SumWeights=8000.0)
    with pytest.raises(mvakit.Error, match="give generated_weight: SumWeights"):
        background_yield(events, weight="genWeight")
    keys = {"weight": "genWeight", "generated_weight": "SumWeights"}
    assert background_yield(events, **keys) == pytest.approx(1000)
    advice = "8000 if it is the sum of the whole sample, or 16000 if it is that of each file"
    with pytest.raises(mvakit.Error, match=advice):
        background_yield([events[:200], events[200:]], **keys)


@pytest.fixture
def files(here):
    for number, name in enumerate(["higgs", "mc_top", "mc_w"]):
        x = np.random.default_rng(number).normal(name == "higgs", 1, 300)
        pd.DataFrame({"x": x, "w": 1.0, "odd": np.arange(300) % 2}).to_parquet(f"{name}.parquet")
    (here / "link.parquet").symlink_to("mc_top.parquet")


def background(files, **keys):
    return {"files": files, "label": "background", **keys}


@pytest.mark.parametrize(
    "samples",
    [
        [SIGNAL, background("mc_top.parquet"), background("mc_*.parquet")],
        [SIGNAL, background("mc_top.parquet", total=5), background("mc_*.parquet", weight="w")],
        [SIGNAL, background("mc_top.parquet"), background("link.parquet", selection="x > 0")],
        [SIGNAL, background(["mc_top.parquet", "link.parquet"])],
        [{"files": "higgs.parquet", "label": "signal", "total": 5}, background("[hm]*.parquet")],
    ],
)
def test_events_that_would_count_twice_are_refused(files, samples):
    with pytest.raises(mvakit.Error, match=re.compile("count twice")):
        train(samples)


@pytest.mark.parametrize(
    "keys",
    [
        ({"selection": "odd"}, {"selection": "!odd"}),
        ({"weight": "odd"}, {"weight": "1 - odd"}),
        ({"weight": "0.25 * w"}, {"weight": "0.75 * w"}),
    ],
)
def test_samples_may_share_out_a_file(files, keys):
    samples = [background("mc_*.parquet", name=str(k), **own) for k, own in enumerate(keys)]
    assert train([SIGNAL, *samples])["cut"]["totals"]["background"] == 600


def test_on_and_off_regions_of_one_file_may_overlap(files):
    on = {"files": "higgs.parquet", "label": "signal", "selection": "x > 0.9"}
    assert train([on, background("higgs.parquet", selection="x < 1.1")]).best == "fisher"


def rows_of_events(seed, shift):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(shift, 1, 900), "size": rng.uniform(1, 5, 900)})
    return table.assign(event=table.index // 3, t=rng.uniform(0, 1, 900), u=rng.uniform(0, 1, 900))


def event_means(table):
    sums = table.mul(table["size"], axis=0).groupby(table.event).sum()
    return sums.div(table["size"].groupby(table.event).sum(), axis=0)


GROUPED = {"event_id": "event", "group": "size", "define": {"high": "x > 0"}}
ROWS = [{"files": rows_of_events(1, 1), "label": "signal"}, background(rows_of_events(2, 0))]


@pytest.mark.parametrize(
    ("condition", "of_means"),
    [
        ("x > 0", "x > 0"),
        ("x <= 0", "x <= 0"),
        ("!high", "x <= 0"),
        ("high && fisher >= 0", "x > 0"),
        ("abs(x) > 0.5", "abs(x) > 0.5"),
        ("abs(x) > 0.5 && fisher >= 0", "abs(x) > 0.5"),
    ],
)
@pytest.mark.slow
def test_a_condition_on_a_group_is_one_on_the_events_mean(condition, of_means):
    results = train(ROWS, fit={"selection": condition, "edges": [0, 1]}, **GROUPED)
    (channel,) = results["fit"]["channels"].values()
    expected = len(event_means(ROWS[1]["files"]).query(of_means))
    assert sum(channel["samples"]["background"]["yields"]) == expected


@pytest.mark.parametrize(
    "cut",
    [
        {"on_region": "t^2 < 0.2", "off_region": "u^2 < 0.2", "alpha": 1},
        {"theta2": "t^2", "theta2_off": ["u^2"], "theta2_cut": 0.2},
    ],
)
def test_regions_and_angles_count_the_same_events(cut):
    data = rows_of_events(3, 0)
    results = train([*ROWS, {"files": data, "data": True}], cut=cut, blind=False, **GROUPED)
    assert results["cut"]["totals"]["signal"] == (event_means(data).t ** 2 < 0.2).sum()


def test_an_event_whose_rows_lie_around_the_blinded_window_is_blind():
    data = rows_of_events(3, 0)
    results = train([*ROWS, {"files": data, "data": True}], blind="abs(t - 0.5) < 0.05", **GROUPED)

    def visible(rows):
        outside = (abs(rows.t - 0.5) >= 0.05).groupby(rows.event).all()
        return (outside & (abs(event_means(rows).t - 0.5) >= 0.05)).sum()

    record = results["mismodelling"]
    assert record["recorded"] == visible(data)
    simulated = ROWS if record["with_signal"] else ROWS[1:]
    assert record["simulated"] == sum(visible(sample["files"]) for sample in simulated)
