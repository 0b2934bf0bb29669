"""What to simulate next, and the events whose side of the cut is certain."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import mvakit
from mvakit.analysis.studies.what_to_simulate import best_shares


def gaussian(seed, mean, n, width=20):
    return pd.DataFrame(np.random.default_rng(seed).normal(mean, 1, (n, width))).add_prefix("x")


@pytest.mark.slow
def test_the_advice_is_to_simulate_the_scarce_sample(here):
    samples = [
        {"files": gaussian(0, 0.3, 4000), "label": "signal"},
        {"name": "plenty", "files": gaussian(1, 0, 4000), "label": "background", "total": 1},
        {"name": "scarce", "files": gaussian(2, 0, 100), "label": "background", "total": 1},
        {"files": (pool := gaussian(3, 0.15, 300)), "unlabelled": True},
    ]
    keys = {"methods": ["fisher"], "studies": {"what_to_simulate": True}}
    results = mvakit.train({"samples": samples, **keys}, "run")
    advice = results["what_to_simulate"]
    gains = {entry["name"]: entry for entry in advice["samples"]}
    assert max(gains, key=lambda name: gains[name]["gain"]) == "scarce"
    assert sum(entry["share"] for entry in gains.values()) == pytest.approx(1)
    assert "Further events of scarce" in (here / "run/report.html").read_text()
    rates = advice["certificate"]["error_rates"]
    assert abs(rates["signal"] - rates["background"]) < advice["certificate"]["bound"] < 0.5
    ranked = pd.read_parquet("run/to_label.parquet").entry
    distance = np.abs(results.models["fisher"].score(pool, average_folds=True) - 0.5)
    assert (np.diff(distance[ranked]) >= -1e-9).all()


def test_the_shares_beat_any_other_division_of_the_events():
    slopes, sizes = np.array([1.0, 3.0, 0.01]), np.array([1000.0, 200.0, 5000.0])

    def loss(shares):
        return (slopes * (sizes / (sizes + 3000 * shares)) ** 0.5).sum(axis=-1)

    others = np.random.default_rng(0).dirichlet(np.full(3, 0.3), 5000)
    assert loss(best_shares(slopes, sizes, 3000)) <= loss(others).min() + 1e-9


def test_for_one_feature_the_certain_events_are_those_far_from_the_cut():
    samples = [
        {"files": gaussian(0, 2, 3000, 1), "label": "signal", "total": 50},
        {"files": gaussian(1, 0, 3000, 1), "label": "background", "total": 500},
    ]
    results = mvakit.train({"samples": samples, "methods": ["fisher"]})
    record, cut = results.methods["fisher"]["certainty"], results["cut"]
    place, reach = 2 + norm.isf(cut["signal_efficiency"]), record["sizes"][-1] * np.sqrt(2)
    near = np.mean([np.diff(norm.cdf([place - reach, place + reach], mean)) for mean in (0, 2)])
    assert record["certain"][-1] == pytest.approx(1 - near, abs=0.04)
    assert (np.array(record["certain"]) <= np.array(record["unmoved"]) + 1e-12).all()
