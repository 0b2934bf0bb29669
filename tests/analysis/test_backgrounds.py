"""Backgrounds from data and the cut flow, against sums that pandas takes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvakit

CUTS = {"isolation": "iso < 0.7", "charge": "q < 0"}
EDGES = [0, 1, 2, 4]
QCD = {"name": "QCD", "label": "background", "from_data": {"charge": "q > 0"}, "weight": 0.8}


def events(seed, size, same_sign):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "m": rng.uniform(0, 4, size),
            "x": rng.normal(seed == 0, 1, size),
            "iso": rng.random(size),
            "q": np.where(rng.random(size) < same_sign, 1, -1),
            "w": rng.uniform(0.1, 0.3, size),
            "fake": rng.uniform(0.5, 1, size),
        }
    )


HIGGS, W, DATA = events(0, 600, 0.3), events(1, 3000, 0.3), events(2, 3000, 0.45)


def train(*, qcd=(), w=(), data=DATA, output=None, resume=False, fit=(), **keys):
    samples = [
        {"name": "H", "files": HIGGS, "label": "signal", "weight": "w"},
        {"name": "W", "files": W, "label": "background", "weight": "w", **dict(w)},
        QCD | dict(qcd),
        {"files": data, "data": True},
    ]
    fit = {"variable": "m", "edges": EDGES, "smooth": False, **dict(fit)}
    keys = {"samples": samples, "selection": CUTS, "methods": [], "fit": fit, **keys}
    return mvakit.train(keys, output, resume=resume)


def binned(table, weight=1.0, same_sign=True):
    rows = (table.iso < 0.7) & ((table.q > 0) == same_sign)
    return np.histogram(table.m[rows], EDGES, weights=(weight * np.ones(len(table)))[rows])[0]


def samples_of(results):
    (channel,) = results["fit"]["channels"].values()
    return channel["samples"]


@pytest.mark.parametrize("blind", [True, False, "m > 2"])
def test_it_is_the_data_less_the_simulated_background(blind):
    qcd = samples_of(train(blind=blind))["QCD"]
    assert_allclose(qcd["yields"], 0.8 * (binned(DATA) - binned(W, W.w)))
    assert_allclose(qcd["variances"], 0.64 * (binned(DATA) + binned(W, W.w**2)))
    assert qcd["from_data"]


def test_a_fake_factor_and_a_total_apply_to_what_is_subtracted():
    found = samples_of(train(qcd={"weight": "fake"}, w={"total": 100}))["QCD"]["yields"]
    scale = 100 / binned(W, W.w, same_sign=False).sum()
    assert_allclose(found, binned(DATA, DATA.fake) - scale * binned(W, W.w * W.fake))


def test_the_signal_of_a_mixed_sample_is_not_subtracted():
    mixed = pd.concat([HIGGS.assign(kind="Signal"), W.assign(kind="background")])
    samples = [
        {"files": mixed, "label_from": "kind", "weight": "w"},
        QCD,
        {"files": DATA, "data": True},
    ]
    results = mvakit.train(
        {
            "samples": samples,
            "selection": CUTS,
            "methods": [],
            "fit": {"variable": "m", "edges": EDGES},
        }
    )
    assert_allclose(samples_of(results)["QCD"]["yields"], 0.8 * (binned(DATA) - binned(W, W.w)))


def test_variations_of_the_subtracted_samples_carry_through():
    other = events(5, 2000, 0.5)
    systematics = {
        "luminosity": {"rate": 0.1},
        "scale": {"up": {"m": "m * 0.9"}},
        "generator": {"up": {"samples": {"W": {"files": other}}}},
        "factor": {"rate": 0.2, "samples": ["QCD"]},
        "fake": {"up": {"samples": {"QCD": {"weight": "fake"}}}},
        "theory": {"rate": 0.3, "samples": ["signal"]},
    }
    qcd = samples_of(train(systematics=systematics))["QCD"]
    expected = {
        "luminosity": 0.8 * (binned(DATA) - 1.1 * binned(W, W.w)),
        "scale": 0.8 * (binned(DATA) - binned(W.assign(m=W.m * 0.9), W.w)),
        "generator": 0.8 * (binned(DATA) - binned(other, other.w)),
        "fake": binned(DATA, DATA.fake) - binned(W, W.w * W.fake),
    }
    assert qcd["variations"].keys() == expected.keys()
    for name, yields in expected.items():
        assert_allclose(qcd["variations"][name]["up"]["yields"], yields)
    assert qcd["rates"] == {"factor": pytest.approx(1.2)}


def test_blinded_events_change_nothing():
    searched = (DATA.iso < 0.7) & (DATA.q < 0)
    peak = DATA.assign(m=DATA.m.mask(searched, 2.5), x=DATA.x.mask(searched, 3.0))
    first, second = (
        train(data=data, methods=["fisher"], fit={"variable": None, "edges": None})
        for data in (DATA, peak)
    )
    assert first.scores.equals(second.scores)
    assert (first["fit"], first["cutflow"]) == (second["fit"], second["cutflow"])
    assert "q" not in first.methods["fisher"]["features"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"qcd": {"from_data": {"isolation": "iso < 0.9"}}}, "pass both the selection"),
        ({"qcd": {"from_data": {"chrage": "q > 0"}}}, "Did you mean 'charge'"),
        ({"qcd": {"label": "signal"}}, "this is the signal"),
        ({"qcd": {"total": 5}}, "takes no total"),
        ({"qcd": {"files": W}}, "takes no files"),
        ({"selection": "q < 0"}, "by their names"),
        ({"features": ["x", "q"], "methods": ["fisher"]}, "The features use 'q'"),
        ({"fit": {"selection": "q < 0"}}, "replaces the cut 'charge'"),
        ({"group": True, "event_id": "Entry$"}, "'group' cannot be combined with 'from_data'"),
    ],
)
def test_a_wrong_estimate_is_refused(keys, words):
    with pytest.raises(mvakit.Error, match=words):
        train(**keys)


def test_a_sample_without_events_there_subtracts_nothing():
    results = train(
        w={"selection": "q < 0"},
        methods=["fisher"],
        cut={"min_background": 1e-9},
        fit={"selection": "fisher >= 0"},
    )
    assert_allclose(samples_of(results)["QCD"]["yields"], 0.8 * binned(DATA))


def test_the_cut_flow_has_each_yield_and_error():
    flow = train(blind=False, w={"total": 100, "selection": "m < 3"})["cutflow"]
    assert list(flow) == ["no cut", *CUTS]
    own = W[W.m < 3]
    scale = 100 / own.query("iso < 0.7 and q < 0").w.sum()
    for row, query in zip(
        flow.values(), ["m == m", "iso < 0.7", "iso < 0.7 and q < 0"], strict=True
    ):
        w = scale * own.query(query).w
        assert row["processes"]["W"] == pytest.approx({"value": w.sum(), "error": (w @ w) ** 0.5})
        assert row["processes"]["H"]["value"] == pytest.approx(HIGGS.query(query).w.sum())
        assert row["data"] == len(DATA.query(query))
    assert flow["isolation"]["processes"]["QCD"] is None
    qcd = flow["charge"]["processes"]["QCD"]["value"]
    assert flow["charge"]["background"]["value"] == pytest.approx(100 + qcd)
    assert {row["data"] for row in train()["cutflow"].values()} == {None}


def test_a_weight_that_is_missing_before_a_cut_gives_no_yield_there():
    flow = train(w={"files": W.assign(w=W.w.where(W.iso < 0.7))})["cutflow"]
    assert flow["no cut"]["processes"]["W"] is None
    assert flow["isolation"]["processes"]["W"]["value"] == pytest.approx(W.w[W.iso < 0.7].sum())


@pytest.mark.slow
def test_the_written_analysis_runs_again_with_a_list_of_friends(here):
    for k, part in enumerate((W[:1000], W[1000:])):
        part.drop(columns="w").to_parquet(f"w{k}.parquet")
        part[["w"]].to_parquet(f"{'ba'[k]}.parquet")
    HIGGS.to_parquet("h.parquet")
    DATA.to_parquet("data.parquet")
    samples = [
        {"files": "h.parquet", "label": "signal", "weight": "w"},
        {
            "files": "w?.parquet",
            "friends": {"files": ["b.parquet", "a.parquet"]},
            "label": "background",
            "weight": "w",
        },
        QCD,
        {"files": "data.parquet", "data": True},
    ]
    systematics = {"factor": {"rate": 0.2, "samples": ["QCD"]}}
    first = train(samples=samples, systematics=systematics, output="run")
    assert_allclose(samples_of(first)["QCD"]["yields"], 0.8 * (binned(DATA) - binned(W, W.w)))
    assert mvakit.train("run/analysis.yaml")["fit"] == first["fit"]
    assert train(samples=samples, output="run", resume=True)["cutflow"] == first["cutflow"]
    assert pd.read_csv("run/tables/cutflow.csv").iloc[-1, 1] == "blind"
    assert mvakit.open_run("run").plots
