"""Which differences between methods are real, and which method is the cheapest."""

import method_comparisons
import numpy as np
import pandas as pd
import pytest
from verdict.toys import analysis

import mvakit
from mvakit.stats.comparison import gap_errors


@pytest.mark.slow
def test_equal_methods_are_seldom_called_different():
    called_real, by_test_events_alone = method_comparisons.imitated_false_alarms(5, 200)
    assert called_real <= 0.05
    assert by_test_events_alone > 0.5


@pytest.mark.slow
def test_decorrelated_bdts_that_differ_in_their_seed_are_not_called_different():
    assert method_comparisons.trained_false_alarms(1)[0] == 0


@pytest.mark.slow
def test_on_magic_bdt_is_really_better_than_fisher_and_ties_with_their_blend(shared):
    table = pd.read_csv(shared / "data/magic/magic04.data", names=[*"abcdefghij", "kind"])
    keys = {"samples": [{"files": table, "label_from": "kind"}], "signal": "g"}
    methods = {"bdt": {"n_estimators": 100}, "fisher": {}, "blend": {}}
    behind = mvakit.train({**keys, "methods": methods})["comparison"]["behind"]
    assert [name for name, gap in behind.items() if gap["real"]] == ["fisher"]


def test_the_margin_grows_with_the_number_of_methods_and_is_never_negligible():
    terms, fold = np.random.default_rng(0).normal(0, 1e-6, 1000), np.arange(1000) % 5
    few, many = (gap_errors(terms, fold, None, 1e-4, n).margin for n in (1, 45))
    assert 1.96 * np.linalg.norm(terms) * 0.999 < few < many
    assert gap_errors(terms, fold, None, 0.01, 1).margin == pytest.approx(0.001)


def test_the_cheapest_method_is_found_by_counting_operations():
    methods = {"bdt": {"n_estimators": 20, "max_depth": 3}, "fisher": {}}
    comparison = analysis(methods=methods, features=["a"])["comparison"]
    assert comparison["cheapest"] == "fisher"
    assert comparison["operations"]["fisher"] < 20 < comparison["operations"]["bdt"] < 20 * 14
