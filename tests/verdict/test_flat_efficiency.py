"""Flat efficiency of the signal, in several variables and of both classes, on fresh events."""

import numpy as np
import pandas as pd
import pytest
from flat_efficiency import BOTH, FEATURES, LIFETIME, decays, unevenness

import mvakit

pytestmark = pytest.mark.slow

TRAINING, FRESH = decays(30_000, 0), decays(200_000, 1)
SIGNAL = (FRESH.y == 1).to_numpy()


def train(flat, events=TRAINING, weight=None, **keys):
    return mvakit.train(
        {
            "samples": [{"files": events, "label_from": "y", "weight": weight}],
            "features": FEATURES,
            "methods": {"plain": "fisher", "flat": {"method": "fisher", "decorrelate": flat}},
            "split": [0.7, 0.1, 0.2],
            "cut": False,
        }
        | keys
    )


def warnings_of(results):
    return " ".join(w["message"] for w in results.warnings if w["code"] == "sculpting")


def test_a_lifetime_is_unbiased_once_the_advice_is_followed():
    plain = train(None, spectators=["time"])
    assert "distort the signal's shape in 'time'" in warnings_of(plain)
    assert "add decorrelate: {signal: time}" in warnings_of(plain)
    results = train({"signal": "time"})
    assert not results["signal_sculpting"]["time"]["flat"]["sculpted"]
    lifetimes = {}
    for name, model in results.models.items():
        score = model.score(FRESH[SIGNAL])
        lifetimes[name] = FRESH.time[SIGNAL][score >= np.median(score)].mean()
    assert lifetimes["plain"] > 1.25 * LIFETIME
    assert lifetimes["flat"] == pytest.approx(LIFETIME, abs=0.015)
    assert np.mean(results.models["flat"].score(FRESH[SIGNAL]) >= 0.2) == pytest.approx(
        0.8, abs=0.02
    )


@pytest.mark.parametrize(
    "flat", [BOTH, {"signal": ["m12", "m13"]}, {"background": ["time", "mass", "m12"]}], ids=str
)
def test_each_class_is_flat_in_its_variables_together(flat):
    models = train(flat).models
    for name, variables in flat.items():
        plain, found = (
            unevenness(FRESH, model.score(FRESH), int(name == "signal"), variables)
            for model in models.values()
        )
        assert found < min(0.03, plain / 2)


def test_a_dependence_that_no_single_variable_shows_is_removed():
    def crossed(events):
        a, b = np.random.default_rng(len(events)).uniform(-1, 1, (2, len(events)))
        return events.assign(a=a, b=b, vertex=events.vertex + 3 * a * b)

    fresh = crossed(FRESH)
    plain, flat = train({"signal": ["a", "b"]}, crossed(TRAINING)).models.values()
    assert unevenness(fresh, plain.score(fresh), 1, ["a", "b"]) > 0.08
    assert unevenness(fresh, flat.score(fresh), 1, ["a", "b"]) < 0.03


def test_negative_weights_cancel_and_missing_values_are_a_bin():
    fakes = TRAINING[:6000].assign(time=lambda own: 3 * own.time)
    events = pd.concat([TRAINING.assign(w=1.0), fakes.assign(w=1.0), fakes.assign(w=-1.0)])
    events["time"] = events.time.where(events.time > 0.05)
    fresh = FRESH.assign(time=FRESH.time.where(FRESH.time > 0.05))[SIGNAL]
    model = train(BOTH, events, "w", event_id="Entry$", trust_event_id=True).models["flat"]
    score = model.score(fresh, event_id=False)
    passes = score >= np.median(score)
    for rows in (fresh.time.isna(), fresh.time < 0.3, fresh.time > 0.6):
        assert passes[rows].mean() == pytest.approx(0.5, abs=0.06)


def test_one_variable_for_both_classes_keeps_the_background_flat():
    results = train({"signal": "time", "background": "time"})
    assert not results["sculpting"]["time"]["flat"]["sculpted"]
    assert "only one class can be flat" in warnings_of(
        train(None, methods={"flat": {"method": "fisher", "decorrelate": "time"}})
    )


@pytest.mark.parametrize("ending", ["hpp", "onnx"])
def test_it_is_exported_also_with_a_variable_among_the_features(tmp_path, ending):
    flat = {"signal": ["m12", "m13"], "background": ["mass"]}
    model = train(flat, TRAINING[:12_000], features=[*FEATURES, "m12"]).models["flat"]
    assert model.features == [*FEATURES, "m12", "mass", "m13"]
    mvakit.export(model, tmp_path / f"flat.{ending}")  # which compares its scores with the model's


@pytest.mark.parametrize(
    ("flat", "words"),
    [({}, "Name a variable"), ({"signal": list("abcd")}, "at most 3"), ({"sig": "a"}, "signal")],
)
def test_wrong_keys_are_refused(flat, words):
    with pytest.raises(mvakit.Error, match=words):
        train(flat)
