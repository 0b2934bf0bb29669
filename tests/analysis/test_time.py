"""Folds that are blocks of time, and rows that need them."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from toys import QUICK_BDT, analyse, gaussians

import mvakit
from mvakit.analysis.data.time_blocks import edges_at
from mvakit.expressions import Table, parse

pytestmark = pytest.mark.slow
BDT = {"bdt": {"n_estimators": 60, "learning_rate": 0.2}}
LEAST_RMSE = 20**0.5


def lagged_walk(size=3000, seed=0):
    """Ten lags of a random walk, and its value 20 steps later."""
    walk = np.random.default_rng(seed).normal(size=size + 29).cumsum()
    lags = {f"lag{k}": walk[9 - k : 9 - k + size] for k in range(10)}
    return pd.DataFrame({**lags, "future": walk[29:]})


def timed(size=1500):
    table = gaussians(size)
    return table.assign(mjd=60000 + np.random.default_rng(1).uniform(0, 100, size))


def time_of(results):
    return yaml.safe_load(results["provenance"]["analysis"]).get("time")


def test_folds_are_equal_blocks_and_the_model_and_its_exports_find_them(tmp_path):
    table = timed()
    results = analyse(table, time="mjd")
    folds = results.scores.fold.to_numpy()
    np.testing.assert_array_equal(folds[np.argsort(table.mjd)], np.arange(3).repeat(500))
    model = results.models["fisher"]
    assert model.features == ["a", "b", "c"]
    np.testing.assert_array_equal(model.score(table), results.scores.fisher)
    for ending in ("onnx", "hpp") if shutil.which("g++") else ("onnx",):
        mvakit.export(model, tmp_path / f"model.{ending}")


@pytest.mark.parametrize(("keys", "gap"), [({}, 0.02 * 100), ({"time_gap": 10}, 10)])
def test_a_fold_learns_nothing_from_its_block_or_the_gaps(keys, gap):
    table = timed().drop(columns="label").assign(y=lambda t: t.a + t.b * t.c)
    keys = {"time": "mjd", "target": "y", "methods": ["linear"], **keys}
    before = analyse(table, **keys).scores
    middle = before.fold == 1
    beyond = np.maximum(table.mjd[middle].min() - table.mjd, table.mjd - table.mjd[middle].max())
    for reach, is_unchanged in ((0.7 * gap, True), (1.4 * gap, False)):
        after = analyse(table.assign(y=table.y + 5 * (beyond < reach)), **keys).scores
        assert np.array_equal(after.linear[middle], before.linear[middle]) == is_unchanged


def test_a_split_tests_on_the_latest_events():
    table = timed()
    tested = analyse(table, time="mjd", split=[0.5, 0.2, 0.3]).scores.fold == 0
    assert tested.sum() == 450 and table.mjd[tested].min() > table.mjd[~tested].max()


@pytest.mark.parametrize("task", ["clustering", "anomaly"])
def test_tasks_without_labels_take_a_time(task):
    table = timed().drop(columns="label")
    method = {"clustering": "kmeans", "anomaly": "isolation_forest"}[task]
    scores = analyse(table, task=task, time="mjd", methods=[method]).scores
    assert scores.fold[np.argsort(table.mjd)].is_monotonic_increasing


def test_the_rows_of_an_event_keep_their_fold_and_their_id():
    events = timed(600).assign(event=np.arange(600) * 7)
    rows = events.loc[events.index.repeat(2)].reset_index(drop=True)
    rows["a"] += np.random.default_rng(2).normal(size=len(rows))
    results = analyse(rows, time="mjd", event_id="event", group=True)
    model = results.models["fisher"]
    np.testing.assert_array_equal(model.score(rows), results.scores.fisher)
    assert len(np.unique(model.ids_in(Table.of(rows)))) == 600


def test_dates_give_the_folds_of_their_numbers(tmp_path):
    table = gaussians(600).assign(day=np.arange(600))
    dated = table.assign(day=pd.date_range("2024-01-01", periods=600))
    dated.to_csv(tmp_path / "dated.csv", index=False)
    dated.to_parquet(tmp_path / "dated.parquet")
    expected = analyse(table, time="day").scores.fold
    for files in (dated, str(tmp_path / "dated.csv"), str(tmp_path / "dated.parquet")):
        scores = analyse(files, sample={"label_from": "label"}, time="day").scores
        np.testing.assert_array_equal(scores.fold, expected)
    texts = Table.of({"t": ["1970-01-02", "1970-01-01T01:00:00+01:00"]})
    assert parse("t + 0").numbers(texts).tolist() == [86400, 0]
    with pytest.raises(mvakit.Error, match="2024-01-31"):
        parse("t + 0").numbers(Table.of({"t": ["01/02/2024"]}))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"time": "label"}, "too few values"),
        ({"time": "mjd + 1000 * label", "folds": 2}, "all of the class"),
        ({"time": "mjd", "time_gap": 200}, "Lower time_gap"),
        ({"time_gap": 1}, "needs time"),
        ({"time": "mjd", "event_id": "Entry$ % 500"}, "different blocks of time"),
        ({"time": "log(a)"}, "is nan at entry 1"),
    ],
)
def test_a_time_that_cannot_make_folds_is_refused(keys, words):
    with pytest.raises(mvakit.Error, match=words):
        analyse(timed(), trust_event_id=True, **keys)


def test_no_edge_parts_equal_times():
    assert edges_at(np.array([1.0, 1, 1, 2, 2, 5]), np.array([0.4, 0.9])).tolist() == [1.5, 3.5]


def test_a_random_walk_has_no_skill_unless_its_rows_are_declared_independent():
    table = lagged_walk()
    results = analyse(table, target="future", methods=BDT)
    assert time_of(results) == "Entry$" and "blocks of time" in " ".join(results["verdict"])
    assert results.methods["bdt"]["rmse"] > LEAST_RMSE
    np.testing.assert_array_equal(results.models["bdt"].score(table), results.scores.bdt)
    trusted = analyse(table, target="future", methods=BDT, trust_event_id=True)
    assert trusted.methods["bdt"]["rmse"] < LEAST_RMSE


def test_shuffled_rows_are_put_in_order_by_their_time():
    table = lagged_walk().assign(unix_time=1.7e9 + np.arange(3000)).sample(frac=1, random_state=0)
    results = analyse(table, target="future", methods=BDT)
    assert time_of(results) == "unix_time" and results.methods["bdt"]["rmse"] > LEAST_RMSE


def test_whether_a_walk_will_rise_is_not_known_either():
    table = pd.concat([lagged_walk(1500, seed) for seed in (1, 2)]).sort_index()  # interleaved
    table["label"] = table.pop("future") > table.lag0
    results = analyse(table, methods=BDT)
    record = results.methods["bdt"]
    assert time_of(results) and abs(record["auc"] - 0.5) < 3 * record["auc_error"]


@pytest.mark.parametrize("order", ["label", "a", "y", "hidden"])
def test_a_file_that_is_merely_sorted_keeps_its_folds(order):
    table = gaussians(3000).assign(y=lambda t: t.a + 0.3 * t.b + 0.1 * t.c)
    table = table.assign(hidden=table.a + 0.2 * table.c).sort_values(order).drop(columns="hidden")
    assert not time_of(analyse(table.drop(columns="y"), methods={"m": QUICK_BDT}))
    assert not time_of(analyse(table.drop(columns="label"), target="y", methods=["linear"]))
