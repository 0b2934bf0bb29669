"""Logarithmic targets, several targets, intervals, and events of several rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvakit

pytestmark = pytest.mark.slow


def images(n_events=1500, seed=0):
    """Showers seen by one to four telescopes. A brighter image measures the energy better."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 5, n_events)
    event = np.arange(n_events).repeat(counts)
    energy, depth = rng.lognormal(0, 1.5, n_events)[event], rng.normal(300, 50, n_events)[event]
    light = rng.uniform(1, 25, len(event))
    return pd.DataFrame(
        {
            "obs": event // 500,
            "event": event % 500,
            "energy": energy,
            "depth": depth,
            "light": light,
            "size": np.log(energy) + rng.normal(0, 1 / np.sqrt(light)),
            "length": depth + rng.normal(0, 10, len(event)),
            "kind": (energy > 1).astype(int),
            "w": rng.normal(1, 0.6, n_events)[event],
        }
    )


IMAGES = images()


def train(output=None, sample=(), **keys):
    analysis = {
        "samples": [{"files": IMAGES, **dict(sample)}],
        "features": ["size", "length", "light"],
        "event_id": ["obs", "event"],
        "methods": ["linear"],
    }
    return mvakit.train(analysis | keys, output)


def test_a_logarithmic_target_is_reported_and_applied_in_its_unit():
    edges = [0.1, 1, 10]
    results = train(target="energy", target_transform="log", edges=edges)
    by_hand, scores = train(target="log(energy)"), results.scores
    assert_allclose(np.log(scores.linear), by_hand.scores.linear, atol=1e-12)
    assert_array_equal(scores.label, IMAGES.energy)
    assert_array_equal(results.models["linear"].score(IMAGES), scores.linear)
    record = results.methods["linear"]
    assert record["rmse"] == pytest.approx(by_hand.methods["linear"]["rmse"])
    assert [(point["low"], point["high"]) for point in record["profile"]] == [(0.1, 1), (1, 10)]
    residual = (scores.linear / scores.label - 1)[scores.label.between(1, 10)]
    low, median, high = np.percentile(residual, [15.87, 50, 84.13])
    assert record["profile"][1]["bias"] == pytest.approx(median, abs=0.003)
    assert record["profile"][1]["resolution"] == pytest.approx((high - low) / 2, abs=0.003)


def test_several_targets_give_what_each_gives_alone(here):
    results = train(target=["size", "depth"], features=["energy", "length"])
    results.models["linear"].save("model.mva")
    model = mvakit.load("model.mva")
    assert model.output_suffixes == ("_size", "_depth")
    for k, target in enumerate(["size", "depth"]):
        alone = train(target=target, features=["energy", "length"])
        assert_array_equal(results.scores[f"linear_{target}"], alone.scores.linear)
        assert_array_equal(model.score(IMAGES)[:, k], alone.scores.linear)
        record = results.methods["linear"]["targets"][target]
        assert record["rmse"] == pytest.approx(alone.methods["linear"]["rmse"])


@pytest.mark.parametrize("method", ["linear", "bdt"])
def test_intervals_cover_their_share_of_bright_and_of_faint_images(method):
    keys = {"target": "energy", "target_transform": "log", "methods": {method: {"interval": 0.68}}}
    results = train(sample={"weight": "w"}, **keys)
    scores = results.scores
    covered = scores.label.between(scores[f"{method}_low"], scores[f"{method}_high"])
    coverage = np.average(covered, weights=scores.weight)
    assert results.methods[method]["coverage"] == pytest.approx(coverage)
    assert 0.65 < coverage < 0.71
    for rows in IMAGES.light < 5, IMAGES.light > 20:
        assert 0.58 < covered[rows].mean() < 0.78
    bounds = scores[[method, f"{method}_low", f"{method}_high"]]
    assert_array_equal(results.models[method].score(IMAGES), bounds)


def test_a_group_is_one_event_with_the_weighted_mean_of_its_rows():
    results = train(target="energy", target_transform="log", group={"weight": "light"})
    rows = results.scores.assign(
        light=IMAGES.light, term=np.log(results.scores.linear) * IMAGES.light
    )
    sums = rows.groupby("event_id")[["term", "light"]].transform("sum")
    assert_allclose(rows.linear_event, np.exp(sums.term / sums.light))
    events, record = rows.drop_duplicates("event_id"), results.methods["linear"]
    assert record["rmse"] == pytest.approx(
        np.sqrt(np.mean(np.log(events.linear_event / events.label) ** 2))
    )
    assert record["rmse"] < 0.8 * record["rows"]["rmse"]


def test_with_groups_a_total_and_the_cut_count_events():
    sample = {"label_from": "kind", "total": {1: 20, 0: 500}}
    results = train(sample=sample, group=True, methods=["fisher"])
    events = results.scores.drop_duplicates("event_id")
    assert_allclose(events.groupby("label").weight.sum(), [500, 20])
    cut = results["cut"]
    passing = events[(events.fisher_event >= cut["threshold"]) & (events.label == 1)]
    assert cut["signal"] == pytest.approx(passing.weight.sum())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "size", "target_transform": "log"}, "needs a positive target"),
        ({"target": "energy", "group": True, "event_id": "event"}, "different labels or targets"),
        ({"target": "energy", "group": True, "event_id": None}, "needs the event_id"),
        ({"target": "energy", "group": "size"}, "weight is negative"),
        ({"target": "energy", "methods": {"linear": {"interval": 0.9999}}}, "effective validation"),
        (
            {"target": ["energy", "depth"], "methods": {"linear": {"tune": 2}}},
            "list of targets cannot",
        ),
        (
            {"task": "anomaly", "methods": {"mahalanobis": {"interval": 0.5}}},
            "only to 'forecast', 'regression'",
        ),
    ],
)
def test_what_cannot_work_is_named(keys, message):
    with pytest.raises(mvakit.Error, match=message):
        train(**keys)


def test_all_of_it_together_writes_a_report_and_resumes(here):
    keys = {
        "target": ["energy", "depth"],
        "target_transform": "log",
        "group": "light",
        "folds": 2,
        "methods": {"linear": {"interval": 0.9}, "bdt": {"n_estimators": 20}, "blend": {}},
    }
    first = train("run", **keys)
    assert {"blend_event_depth", "linear_energy_low", "label_depth"} <= set(first.scores)
    assert "Coverage" in (here / "run/report.html").read_text()
    analysis = {"samples": [{"files": IMAGES}], "features": ["size", "length", "light"]}
    again = mvakit.train(analysis | keys | {"event_id": ["obs", "event"]}, "run", resume=True)
    assert again.scores.equals(first.scores)
