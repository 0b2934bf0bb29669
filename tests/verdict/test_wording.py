"""The words and the digits of the verdict agree with its numbers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from verdict.toys import analysis, gaussians, warned

import mvakit
from mvakit.report.wording import apart, percent


@given(st.floats(1e-3, 1e6), st.floats(-10, 0), st.sampled_from([-0.5, 0.5]))
def test_a_value_is_printed_on_its_own_side_of_a_limit(limit, power, sign):
    value = limit * (1 + sign * 10**power)
    assert np.sign(float(apart(value, limit).replace(",", "")) - limit) == np.sign(sign)


def test_only_all_is_a_hundred_percent():
    assert [percent(x) for x in (1, 0.9999, 1.0002)] == ["100%", "99.99%", "100.02%"]


@pytest.mark.slow
def test_a_purity_just_short_of_the_aim_is_not_rounded_up_to_it():
    def train(purity):
        samples = [
            {"files": {"x": np.repeat([0.0, 1], [100, 9896])}, "label": "signal", "weight": "1"},
            {
                "files": {"x": np.repeat([0.0, 1], [9000, 104])},
                "label": "background",
                "weight": "1",
            },
        ]
        keys = {"methods": ["fisher"], "cut": {"merit": "purity", "purity": purity}}
        return mvakit.train({"samples": samples, **keys})

    results = train(0.99)
    assert "a purity of 99% while" in warned(results, "purity")
    assert f"reaches {100 * results['cut']['purity']:.2f}%" in warned(results, "purity")
    assert not warned(train(0.98), "purity")


@pytest.mark.slow
def test_an_efficiency_that_tied_scores_overshoot_is_called_a_least_one():
    cut = {"merit": "signal_efficiency", "efficiency": 0.01}
    assert "of at least 1%" in " ".join(analysis(features=["a > 1"], cut=cut).verdict)
    assert "efficiency of 1%" in " ".join(analysis(cut=cut).verdict)


@pytest.mark.slow
def test_a_large_gap_is_neither_mild_nor_absent():
    def train(n):
        methods = {"tree": {"max_depth": 20, "min_samples_leaf": 12, "ccp_alpha": 0}}
        return analysis(gaussians(n, 1, 1), gaussians(n, 0, 2), methods=methods)

    found = train(3000).methods["tree"]["overtraining"]
    assert 0.1 < found["gap"] < 0.2
    assert found["level"] == "strong"
    few = train(80)
    assert few.methods["tree"]["overtraining"]["gap"] > 0.07
    assert "too few to tell whether tree is overtrained" in " ".join(few.verdict)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_method_that_may_be_worse_is_never_advised(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, 4000)
    table = pd.DataFrame(rng.normal(np.outer(y, [1, 0.2, 0.15, 0.15])), columns=list("abcd"))
    methods = {"all": "fisher"} | {x: {"method": "fisher", "features": [x]} for x in "abc"}
    sample = {"files": table.assign(y=y), "label_from": "y"}
    results = mvakit.train({"samples": [sample], "methods": methods})
    gap = results["comparison"]["behind"]["a"]
    assert (results["comparison"]["cheapest"], gap["negligible"]) == ("all", False)
    assert ("is real." if gap["real"] else "is undecided.") in results.verdict[1]


@pytest.mark.slow
def test_a_cheaper_method_that_is_surely_as_good_is_advised():
    features = ["a", "b", *(f"{x} + {k}e-3 * noise" for x in "ab" for k in (1, 2))]
    methods = {
        "long": {"method": "fisher", "features": features},
        "short": {"method": "fisher", "features": ["a", "b"]},
    }
    results = analysis(gaussians(20_000, 1.5, 1), gaussians(20_000, 0, 2), methods=methods, folds=5)
    assert results["comparison"]["cheapest"] == "short"
    assert "is negligible" in results.verdict[1]
