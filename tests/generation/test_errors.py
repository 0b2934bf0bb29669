"""An analysis of generated events keeps the statistical error of their training sample."""

import numpy as np
import pandas as pd
import pytest
from generation import error_trial

import mvakit

pytestmark = pytest.mark.slow


def real(shift, size=500, seed=0):
    rng = np.random.default_rng([seed, size])
    return pd.DataFrame({"x": rng.normal(shift, 1, size), "y": rng.exponential(1, size)})


def generated(events, size=10_000, seed=0):
    return mvakit.MixtureGenerator(2).fit(events).sample(size, seed)


def classify(signal, background, **keys):
    samples = [{"files": signal, "label": "signal"}, {"files": background, "label": "background"}]
    return mvakit.train({"samples": samples, "methods": ["fisher"], "folds": 2, **keys})


@pytest.mark.parametrize("keys", [{}, {"selection": "y > 1"}, {"folds": None, "split": {}}])
def test_twenty_times_the_events_give_the_errors_of_the_real_ones(keys):
    signal, background = real(1), real(0, seed=1)
    expected = classify(signal, background, selection=keys.get("selection"))
    found = classify(generated(signal), generated(background), **keys)
    record = found.methods["fisher"]
    assert record["features"] == ["x", "y"]
    assert 0.9 < record["auc_error"] / expected.methods["fisher"]["auc_error"] < 1.2
    for ours, theirs in zip(found["samples"], expected["samples"], strict=True):
        assert 0.85 < ours["effective_size"] / theirs["effective_size"] < 1.03
        assert ours["yield"] == ours["events"] and ours["negative"] == 0
    assert "were generated" in " ".join(found["notes"])
    assert {warning["code"] for warning in found.warnings} <= {"few_events"}


def test_the_results_themselves_are_those_of_the_plain_rows():
    signal, background = generated(real(1), 3000), real(0, 2000)
    marked, plain = classify(signal, background), classify(signal[["x", "y"]], background)
    assert len(marked.scores) == 5000
    assert marked.methods["fisher"]["auc"] == pytest.approx(plain.methods["fisher"]["auc"], 1e-12)
    assert marked["samples"][1]["effective_size"] == 2000


def test_more_files_and_seeds_of_one_generator_add_nothing(here):
    for seed in range(3):
        generated(real(1), 3000, seed).to_csv(f"signal_{seed}.csv", index=False)
    size = classify("signal_*.csv", real(0))["samples"][0]["effective_size"]
    assert size == pytest.approx(1 / (1 / 500 + 1 / 9000))


@pytest.mark.parametrize(("size", "process"), [(200, None), (5000, None), (1000, "other")])
def test_generated_events_add_nothing_to_the_sample_that_they_were_learned_from(size, process):
    fast = {"files": generated(real(0), size), "name": "fast", "process": process}
    samples = [
        {"files": real(1), "label": "signal"},
        {"files": real(0), "name": "full", "label": "background"},
        fast | {"label": "background"},
    ]
    results = mvakit.train({"samples": samples, "methods": ["fisher"], "folds": 2})
    variance = sum(sample["yield_error"] ** 2 for sample in results["samples"][1:])
    of_source = 500 + size**2 / 500 if process else (500 + size) ** 2 / 500
    assert variance == pytest.approx(size + of_source)


def test_a_cut_flow_keeps_the_error_of_the_real_events():
    results = classify(real(1), generated(real(0)), selection={"high": "y > 1"})
    for row in results["cutflow"].values():
        found = row["background"]
        assert found["error"] ** 2 == pytest.approx(found["value"] * (1 + 10_000 / 500))


def test_events_that_are_drawn_where_training_was_sparse_are_worth_little():
    rng = np.random.default_rng(0)
    energy = rng.exponential(1, 3000)
    events = pd.DataFrame({"y": energy, "x": rng.normal(energy)})
    model = mvakit.MixtureGenerator(2, given=["y"]).fit(events)
    drawn = model.sample({"y": rng.uniform(3.5, 5, 5000)})
    size = classify(drawn, real(0))["samples"][0]["effective_size"]
    assert 0.4 < size / np.sum(energy > 3.5) < 1.5


def test_the_quoted_errors_cover_with_uneven_weights():
    pulls = pd.DataFrame([error_trial(seed, 300, uneven=True) for seed in range(30)])
    assert pulls.std().between(0.6, 1.4).all()  # without the marks, it is above 3


def test_a_fit_keeps_the_errors_of_the_real_events_also_in_a_control_region():
    categories = {
        "search": {"selection": "y < 1", "variable": "x", "edges": [-1, 0, 1, 2]},
        "side": {"selection": "y > 1", "variable": "x", "edges": [-1, 0, 1], "control": True},
    }

    def fit(background):
        samples = [
            {"files": real(1), "label": "signal", "total": 300},
            {"files": background, "name": "W", "label": "background", "total": 5000},
        ]
        keys = {"samples": samples, "features": ["x"], "methods": ["fisher"], "folds": 2}
        keys |= {"cut": False, "systematics": {"shift": {"up": {"x": "x + 0.01"}}}}
        return mvakit.train(keys | {"fit": {"categories": categories, "free": {"mu_W": "W"}}})[
            "fit"
        ]

    def variances(contents):
        """Relative to the yields, which leaves the weight that an event has in effect."""
        return np.divide(contents["variances"], contents["yields"])

    background = real(0, 1000, seed=1)
    expected, found = fit(background), fit(generated(background, 20_000))
    for name in categories:
        ours, theirs = (one["channels"][name]["samples"]["W"] for one in (found, expected))
        assert variances(ours) == pytest.approx(1.05 * variances(theirs), rel=0.05)
        shifted = ours["variations"]["shift"]["up"]
        assert variances(shifted) == pytest.approx(variances(ours), rel=0.05)
    assert found["expected_limit"][2] == pytest.approx(expected["expected_limit"][2], rel=0.15)
