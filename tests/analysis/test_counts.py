"""A row with a count gives what that many single events give."""

import numpy as np
import pytest
from toys import analyse, gaussians

import mvakit

TABLE = gaussians(600).assign(
    n=np.random.default_rng(1).poisson(3, 600), w=np.resize([0.5, 2.0], 600), id=np.arange(600)
)
SINGLE = TABLE.loc[TABLE.index.repeat(TABLE.n)]


def with_data(data, **keys):
    samples = [{"files": gaussians(800, 5), "label_from": "label"}, {"data": True, **data}]
    keys = {"features": ["a", "b"], "spectators": ["c"], "blind": False, "folds": 2, **keys}
    return mvakit.train({"samples": samples, "methods": ["fisher"], **keys})


@pytest.mark.parametrize("blind", [False, "c > 1"])
def test_counted_data_have_the_yields_and_errors_of_single_events(blind):
    counted = with_data({"files": TABLE, "count": "n"}, blind=blind)
    single = with_data({"files": SINGLE}, blind=blind)
    for key in ("spectra", "mismodelling", "histograms"):
        assert counted[key] == single[key]


@pytest.mark.parametrize("keys", [{}, {"event_id": "id"}, {"event_id": "id", "group": True}])
def test_counted_simulation_has_the_errors_of_independent_events(keys):
    sample = {"count": "n", "weight": "w", "selection": "c > -1"}
    results = analyse(TABLE, sample=sample, features=["a", "b"], **keys)
    passing = SINGLE[SINGLE.c > -1]
    (totals,) = results["samples"]
    assert totals["yield"] == passing.w.sum()
    assert totals["yield_error"] == pytest.approx(np.sqrt(np.square(passing.w).sum()))
    scores = results.scores
    expected = mvakit.stats.roc_auc(scores.label, scores.fisher, scores.weight)
    assert results.methods["fisher"]["auc_error"] == pytest.approx(expected.error, rel=1e-3)
    assert scores.groupby("entry").fold.nunique().max() == 1


def test_a_total_and_a_generated_weight_are_those_of_the_events():
    scaled = analyse(TABLE, sample={"count": "n", "total": 7}, features=["a"])
    assert scaled.scores.weight.sum() == pytest.approx(7)
    sample = {"count": "n", "weight": "w", "cross_section": 2, "selection": "c > 0"}
    scaled = analyse(TABLE, sample=sample, features=["a"], luminosity=5)
    assert scaled.scores.weight.sum() == pytest.approx(
        10 * SINGLE.w[SINGLE.c > 0].sum() / SINGLE.w.sum()
    )


def test_weighted_data_must_say_what_the_weight_means():
    with pytest.raises(mvakit.Error, match=r"write count: n instead.*add count: 1"):
        with_data({"files": TABLE, "weight": "n"})
    weighted = with_data({"files": TABLE, "weight": "n", "count": 1})
    assert sum(weighted["spectra"]["c"]["all"]["recorded"]["variances"]) == (TABLE.n**2).sum()


@pytest.mark.parametrize(
    ("count", "message"),
    [("n / 2", "whole number"), ("-n", "whole number"), ("n * 1e12", "past the limit")],
)
def test_a_count_that_is_none_is_refused(count, message):
    with pytest.raises(mvakit.Error, match=message):
        with_data({"files": TABLE, "count": count})


def test_a_row_that_fails_the_selection_needs_no_count():
    table = TABLE.assign(n=TABLE.n.where(TABLE.c > 0))
    results = with_data({"files": table, "count": "n", "selection": "c > 0"})
    assert results["mismodelling"]["recorded"] == table.n.sum()
