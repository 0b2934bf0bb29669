"""Systematics, ids and groups where they meet other keys."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvakit

pytestmark = pytest.mark.slow


def events(seed, mean, n=600):
    rng = np.random.default_rng(seed)
    columns = {"x": rng.normal(mean, 1, n), "w": rng.normal(1, 0.2, n), "wUp": rng.normal(2, 1, n)}
    return pd.DataFrame(columns | {"event": np.arange(n)})


SIGNAL, TOP = events(0, 1), events(1, 0)


def train(top=None, **keys):
    samples = [
        {"files": SIGNAL, "label": "signal", "total": 5},
        {"name": "top", "files": TOP, "label": "background"} | (top or {}),
    ]
    defaults = {"features": ["x"], "methods": ["fisher"], "folds": 2, "event_id": "event"}
    return mvakit.train({"samples": samples, "fit": {"edges": [0, 1]}} | defaults | keys)


def top_of(results):
    return results["fit"]["channels"]["fisher"]["samples"]["top"]


def varying_top(**keys):
    return {"mine": {"up": {"samples": {"top": keys}}}}


def varied_yield(results):
    return top_of(results)["variations"]["mine"]["up"]["yields"][0]


def warned(results, code):
    return " ".join(w["message"] for w in results["warnings"] if w["code"] == code)


@pytest.mark.parametrize(
    ("change", "share"),
    [
        ({"weight": "wUp"}, TOP.wUp.sum() / TOP.w.sum()),
        ({"selection": "x > 0"}, TOP.w[TOP.x > 0].sum() / TOP.w.sum()),
    ],
)
def test_the_same_files_keep_their_nominal_factor_in_a_variation(change, share):
    systematics = varying_top(**change)
    by_total = train({"weight": "w", "total": 100}, systematics=systematics)
    by_rate = train({"weight": "w", "cross_section": 10}, luminosity=10, systematics=systematics)
    assert_allclose([varied_yield(by_total), varied_yield(by_rate)], 100 * share)


def test_the_total_of_other_files_counts_grouped_events():
    other = events(2, 0).assign(event=np.arange(600) // 3)
    results = train({"total": 100}, group=True, systematics=varying_top(files=other))
    assert varied_yield(results) == pytest.approx(100)


def test_the_weight_of_a_varied_sample_is_no_default_feature():
    results = train({"weight": "w"}, features=None, systematics=varying_top(weight="wUp"))
    assert results.methods["fisher"]["features"] == ["x"]


def test_doubtful_systematics_are_named():
    systematics = {"root": {"up": {"x": "sqrt(x)"}}}
    said = warned(train(event_id=None, systematics=systematics), "systematics")
    assert "rootUp" in said and "lack 'x'" in said
    with pytest.raises(mvakit.Error, match="must keep its fold"):
        train(systematics={"mine": {"up": {"event": "event + 1"}}})


def test_a_misspelt_description_and_a_missing_fit_variable_are_named():
    results = train(
        define={"evnt": {"title": "N"}, "x": {"unit": "m"}}, fit={"variable": "sqrt(x)"}
    )
    assert warned(results, "unused_key").endswith("is no column. Did you mean 'event'?")
    assert "'sqrt(x)' is missing in" in " ".join(results["notes"])


def test_event_numbers_that_start_anew_in_each_file_are_different_events():
    files = [events(seed, seed / 4) for seed in range(2, 6)]
    results = train({"files": files})
    assert top_of(results)["variances"] == [4 * 600]
    assert "start anew in each file" in " ".join(results["notes"])
    assert top_of(train({"files": pd.concat(files)}))["variances"] == [4 * 600]
    with pytest.raises(mvakit.Error, match="look unrelated"):
        train({"files": files}, group=True)
    assert top_of(train({"files": files}, group=True, trust_event_id=True))["yields"] == [600]


def test_related_rows_in_several_files_are_one_event():
    files = [TOP.assign(x=TOP.x + events(seed, 0).x) for seed in range(2, 6)]
    results = train({"files": files})
    assert top_of(results)["variances"] == [4**2 * 600]
    assert not warned(train({"files": pd.concat(files)}), "event_id")
