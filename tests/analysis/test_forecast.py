"""Forecasts, against series whose best possible error is known."""

import json

import numpy as np
import pandas as pd
import pytest
from toys import QUICK_BDT

import mvakit
from mvakit import cli
from mvakit.model.history import History, as_steps, usual_step, windows

pytestmark = pytest.mark.slow


def seasonal(size=1500, noise=0.5, seed=0):
    t = np.arange(size)
    truth = 100 + 0.01 * t + 5 * np.sin(2 * np.pi * t / 12)
    return pd.DataFrame(
        {"t": t, "rate": truth + np.random.default_rng(seed).normal(0, noise, size)}
    )


def forecast(table, output=None, options=None, **keys):
    keys = {"task": "forecast", "time": "t", "target": "rate", "methods": ["linear"], **keys}
    return mvakit.train({"samples": [{"files": table}], **keys}, output, **(options or {}))


def main(arguments):
    with pytest.raises(SystemExit) as ended:
        cli.main(arguments)
    return ended.value.code


def test_windows_are_those_of_a_plain_loop():
    rng = np.random.default_rng(0)
    time, series = np.tile(np.arange(30.0), 2), np.repeat([0, 1], 30)
    values = rng.normal(size=(60, 2))
    values[rng.random(60) < 0.2, 1] = np.nan
    order = rng.permutation(60)
    history = History("t", "y", "s", 2, 4, 1.0, False)
    steps = as_steps(history, time[order], series[order], values[order], 1)
    ends = np.flatnonzero(steps.has_history)
    for window, end in zip(windows(steps, ends, 4, 1), ends, strict=True):
        known = np.flatnonzero((series == steps.series[end]) & np.isfinite(values[:, 1]))
        rows = [known[time[known] <= steps.time[end] - back][-1] for back in (3, 2, 1, 0)]
        expected = values[rows].T
        expected[1, :-1] -= expected[1, -1]
        np.testing.assert_allclose(window, expected.ravel(), 1e-6)
    assert len(ends) > 35


def test_months_and_a_series_of_mostly_gaps_have_their_step():
    months = pd.date_range("2020-01-01", periods=48, freq="MS").to_julian_date().to_numpy()
    assert usual_step(months, np.zeros(48)) == pytest.approx(30.44, abs=0.05)
    sparse = np.flatnonzero(np.random.default_rng(0).random(2000) < 0.3) * 0.1
    assert usual_step(sparse, np.zeros(len(sparse))) == pytest.approx(0.1)


def test_a_random_walk_shows_no_skill():
    walk = np.random.default_rng(0).normal(size=4000).cumsum()
    table = pd.DataFrame({"t": np.arange(4000), "rate": walk})
    results = forecast(table, horizon=20, history=10, methods={"linear": {}, "bdt": QUICK_BDT})
    record, tested = results["forecast"], results.scores.query("fold >= 0")
    expected = np.sqrt(np.mean((walk[tested.entry] - walk[tested.entry - 20]) ** 2))
    assert record["persistence_rmse"] == pytest.approx(expected)
    assert expected == pytest.approx(20**0.5, abs=3 * record["persistence_rmse_error"])
    assert not any(method["has_skill"] for method in results.methods.values())
    assert "no skill" in results.verdict[1]


def test_a_season_is_forecast_down_to_its_noise_and_the_intervals_cover():
    results = forecast(seasonal(), horizon=6, methods={"linear": {"interval": 0.8}})
    linear, tested = results.methods["linear"], results.scores.query("fold >= 0")
    assert 0.47 < linear["rmse"] < 0.6 and linear["has_skill"]
    assert linear["rmse"] == pytest.approx(np.sqrt(np.mean((tested.linear - tested.label) ** 2)))
    assert tested.label.between(tested.linear_low, tested.linear_high).mean() == pytest.approx(
        linear["coverage"]
    )
    assert linear["coverage"] == pytest.approx(0.8, abs=0.06)


def test_no_forecast_depends_on_what_came_after_it_was_made():
    table, keys = seasonal(600), {"horizon": 5, "methods": ["linear", "bdt", "blend"], "folds": 2}
    before = forecast(table, **keys).scores
    first = before.query("fold == 1").time.min()
    after = forecast(table.assign(rate=table.rate + 50 * (table.t > first - 5)), **keys).scores
    same = before.time <= first
    columns = ["linear", "bdt", "blend"]
    pd.testing.assert_frame_equal(before[same][columns], after[same][columns])
    assert (before.linear[~same] != after.linear[~same]).all()


def test_another_feature_that_leads_the_target_is_used():
    drive = np.random.default_rng(0).normal(size=803)
    table = pd.DataFrame({"t": np.arange(800), "rate": 2 * drive[:-3], "pressure": drive[3:]})
    methods = {"linear": {}, "own": {"method": "linear", "features": ["2 * pressure"]}}
    found = forecast(table, horizon=2, history=3, methods=methods).methods
    assert found["linear"]["rmse"] < 1e-3 and found["own"]["rmse"] < 1e-3


def test_apply_forecasts_past_the_end_of_each_series(tmp_path):
    parts = {"crab": seasonal(612), "mrk 421": seasonal(612, seed=1).eval("rate = 3 * rate")}
    whole = pd.concat(part.assign(source=name) for name, part in parts.items())
    whole["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(whole.pop("t"), unit="D")
    known = whole[whole.date < "2021-08-23"]
    known.sample(frac=0.99, random_state=1).to_csv(file := tmp_path / "curves.csv", index=False)
    keys = {"time": "date", "series": "source", "horizon": 12}
    keys["methods"] = {"linear": {"interval": 0.9}}
    forecast(str(file), run := tmp_path / "run", **keys)
    assert "gap(s)" in " ".join(json.loads((run / "results.json").read_text())["notes"])
    assert "Persistence" in (run / "report.html").read_text()

    known.to_csv(file, index=False)
    command = ["apply", str(run / "models/linear.mva"), str(file), "-o", str(tmp_path / "next.csv")]
    assert main(command) == 0
    future = pd.read_csv(tmp_path / "next.csv", parse_dates=["time", "made_at"])
    truth = whole[whole.date >= "2021-08-23"]
    assert future.time.tolist() == truth.date.tolist()
    assert future.series.tolist() == truth.source.tolist()
    assert ((future.time - future.made_at).dt.days == 12).all()
    assert np.abs(future.score.to_numpy() / truth.rate.to_numpy() - 1).max() < 0.025
    assert (future.score_low < future.score).all() and (future.score < future.score_high).all()
    model = mvakit.load(run / "models/linear.mva")
    np.testing.assert_allclose(model.forecast(known).forecast, future.score)
    assert main(command) == 2 and main([*command, "--force", "--keep", "rate"]) == 2
    assert main([*command, "--force", "--selection", 'source == "crab"']) == 0
    assert len(pd.read_csv(tmp_path / "next.csv")) == 12


def test_a_model_refuses_what_it_cannot_do(tmp_path):
    table = seasonal(300)
    model = forecast(table).models["linear"]
    for call, words in [
        (lambda: model.score(table), "Call its `forecast`"),
        (lambda: model.forecast(table[:10]), "shorter than the 24 steps"),
        (lambda: model.forecast(table.assign(t=table.t * 60)), "60 apart"),
        (lambda: mvakit.export(model, tmp_path / "model.onnx"), "cannot be exported"),
    ]:
        with pytest.raises(mvakit.Error, match=words):
            call()


def test_uneven_times_are_refused_until_they_have_a_step():
    time = np.random.default_rng(0).uniform(0, 400, 3000)
    table = pd.DataFrame({"t": time, "rate": np.sin(time / 3)})
    with pytest.raises(mvakit.Error, match=r"uneven.*`step`"):
        forecast(table)
    binned = table.groupby(np.floor(table.t)).rate.mean().reset_index()
    results, expected = forecast(table, step=1), forecast(binned)
    assert results.methods["linear"]["rmse"] == pytest.approx(expected.methods["linear"]["rmse"])
    assert results.models["linear"].forecast(table).time.tolist() == [400]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"time": None}, "needs one target: EXPR, and time"),
        ({"time": "floor(t / 2)"}, "repeat the time.*`series`"),
        ({"history": 280}, "Lower `history`"),
        ({"horizon": 110}, "too short"),
        ({"split": True}, "cannot be combined with 'split'"),
        ({"event_id": "t"}, "cannot be combined with 'event_id'"),
        ({"task": "regression", "horizon": 3}, "applies only to 'forecast'"),
    ],
)
def test_what_cannot_be_forecast_is_refused(keys, words):
    with pytest.raises(mvakit.Error, match=words):
        forecast(seasonal(300), **keys)


def test_a_resumed_run_follows_the_horizon(tmp_path):
    seasonal(300).to_parquet(file := tmp_path / "rates.parquet")
    forecast(str(file), tmp_path / "run")
    resumed = forecast(str(file), tmp_path / "run", {"resume": True}, horizon=3)
    pd.testing.assert_frame_equal(resumed.scores, forecast(str(file), horizon=3).scores)
