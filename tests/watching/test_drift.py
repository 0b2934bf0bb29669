from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import save_model

import mvakit
from mvakit.model.contents import Grouping
from mvakit.watching.drift import _edges, histograms


def block(run, size=3000, **changed):
    rng = np.random.default_rng(run)
    a, b = rng.lognormal(size=size), rng.normal(size=size)
    return pd.DataFrame({"a": a, "b": b, "event": 0, "run": run}).assign(**changed)


def drifts(tables, monitor="run", **keys):
    save_model()
    found, keys = [], {"models": {"score": "model.mva"}} | keys
    mvakit.watch({"source": tables, "monitor": monitor} | keys, "out", notify=found.append)
    return found


def test_the_histograms_are_those_of_numpy():
    values = np.random.default_rng(0).choice([*np.arange(50), np.nan, np.inf, -np.inf], (999, 2))
    edges = np.stack([_edges(column) for column in values[:200].T])
    for column, own, counts in zip(values.T, edges, histograms(values, edges), strict=True):
        bins = np.where(np.isnan(column), 33, np.searchsorted(own, column))
        np.testing.assert_array_equal(counts, np.bincount(bins, minlength=34))


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"a": lambda e: 0.7 * e.a}, "a is lower"),
        ({"b": lambda e: 0.7 * e.b}, "b is narrower"),
        ({"a": lambda e: e.a.mask(e.index % 5 == 0)}, "a is missing more often"),
    ],
)
def test_a_change_is_named_in_its_first_block_and_only_there(here, changed, said):
    blocks = [block(0), block(1), block(2), block(3, **changed), block(4)]
    (drift,) = drifts(blocks)
    assert (drift["block"], drift["features"]) == (3, list(changed)) and said in drift["message"]


def test_blocks_may_share_a_table_or_be_cut_by_size(here):
    events = pd.concat([block(k, a=lambda e, k=k: e.a * (1 + (k == 2))) for k in range(4)])
    named = events.assign(run="<b>" + events.run.astype(str))
    assert [drift["block"] for drift in drifts(named)] == ["<b>2"]
    assert "&lt;b&gt;2" in Path("out/status.html").read_text()
    assert "<b>2<" not in Path("out/status.html").read_text().partition("<h2>")[2]
    mixed = events[3000:9000].sample(frac=1, random_state=0).assign(run=lambda e: e.run + 4)
    assert [drift["block"] for drift in drifts(mixed)] == [6]
    pieces = (events[k : k + 700].assign(event=2) for k in range(0, len(events), 700))
    assert [drift["block"] for drift in drifts(pieces, {"events": 3000})] == [2]


def test_a_reference_of_files_needs_only_the_compared_columns(here):
    block(9, 20_000).drop(columns="run").to_parquet("good.parquet")
    monitor = {"by": "run", "reference": "good*.parquet", "features": ["a", "abs(b)"]}
    found = drifts([block(0, b=lambda e: 0.7 * e.b), block(1)], monitor)
    assert [(d["block"], d["features"], d["scores"]) for d in found] == [(0, ["abs(b)"], ["score"])]


def test_a_rare_passing_fraction_is_watched_and_a_trivial_change_is_not_reported(here):
    tail = {"b": lambda e: e.b.mask(e.b > 2.6, 2.4)}
    blocks = [block(0, 10**5), block(1, 10**5, **tail), block(2, 10**5, b=lambda e: e.b + 0.03)]
    (drift,) = drifts(blocks, selection="b > 2.5")
    assert (drift["block"], drift["features"]) == (1, [])
    assert drift["passing"] == pytest.approx({"block": 0.00155, "reference": 0.0062}, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 1500])
def test_quiet_blocks_are_rarely_flagged_even_with_no_least_change(here, size):
    rng, n = np.random.default_rng(size), 1000 * size
    columns = {"a": rng.normal(size=n), "b": rng.poisson(2, n), "constant": np.ones(n)}
    monitor = {"events": size, "features": list(columns), "least_change": 0}
    assert len(drifts(columns, monitor, models={}, selection="a > 1")) <= 4


def test_the_rows_of_one_event_count_once(here):
    save_model()
    model = replace(mvakit.load("model.mva"), grouping=Grouping())
    blocks = [
        block(k, 300, event=np.arange(300), t=k).loc[np.arange(6000) // 20] for k in range(20)
    ]
    alert = {"on_region": "b > 0", "off_region": "b < 0", "alpha": 1, "windows": 1}
    assert drifts(blocks, models={"score": model}, time="t", alert=alert) == []
    assert "score_event" in pd.read_parquet("out/scores")
