"""What users have stored with a release opens in every later one."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from commands import mvakit as command
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import mvakit

RUNS = sorted(file.parent for file in Path(__file__).parent.glob("runs/*/*/results.json"))

pytestmark = pytest.mark.slow


@pytest.fixture(params=RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def stored(request, here):
    """A stored run. The working folder holds its events, and a copy of it called `run`."""
    shutil.copytree(request.param, "run")
    for file in request.param.parent.glob("*.csv"):
        shutil.copy(file, here)
    return request.param


def results_of(run):
    return json.loads(Path(run, "results.json").read_text())


def scores_of(run, method):
    """The method's column, or its column for each class."""
    return pd.read_parquet(Path(run, "scores.parquet")).filter(regex=f"^{method}(_|$)").to_numpy()


def key_paths(value, path=""):
    """The path of each key in nested dicts and lists."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")


def test_runs_of_every_task_are_stored():
    tasks = {results_of(run)["task"] for run in RUNS}
    assert tasks >= {
        *("classification", "regression", "anomaly", "clustering"),
        *("on_off", "reweighting", "unfolding"),
    }


def test_stored_models_give_the_stored_scores(stored):
    table = pd.read_parquet("run/scores.parquet")
    scored = table.fold.to_numpy() >= 0  # `split` scores only its test events
    for method in results_of(stored)["methods"]:
        path = f"run/models/{method}.mva"
        assert mvakit.load(path).features[0] in command(f"inspect {path}")
        command(f"apply {path} events.csv -o {method}.parquet")
        applied = pd.read_parquet(f"{method}.parquet").filter(regex="^score").to_numpy()
        scored &= (table.file == "events.csv").to_numpy()
        # Another processor may round an exponential differently.
        assert_allclose(applied[table.entry][scored], scores_of(stored, method)[scored], 1e-6)


def test_a_stored_run_is_drawn_without_its_events(stored):
    for file in Path().glob("*.csv"):
        file.unlink()
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*") if path.is_file()}
    command("report run")
    run = mvakit.open_run("run")
    assert sorted(path.stem for path in Path("run/plots").iterdir()) == sorted(run.plots)
    assert run["title"] in run.report.read_text()
    assert {path: path.read_bytes() for path in before} == before


def test_a_stored_analysis_runs_again_and_keeps_its_keys(stored):
    printed = command("train run/analysis.yaml -o run --resume")
    assert "Resuming" not in printed  # another version may train differently
    old, new = (pd.read_parquet(Path(run, "scores.parquet")) for run in (stored, "run"))
    methods = results_of(stored)["methods"]
    assert set(old) <= set(new)
    events = [column for column in old if not column.startswith(tuple(methods))]
    events.remove("file")  # which is relative to the analysis file
    assert_frame_equal(new[events], old[events])
    lost = set(key_paths(results_of(stored))) - set(key_paths(results_of("run")))
    if "All recorded events are blind" in printed:  # the default used to show some of them
        lost = {key for key in lost if not re.search("mismodelling|unblinded|recorded", key)}
    assert lost == set()
    for method in methods if stored.parent.name == "0.2.0" else ():
        assert_allclose(scores_of("run", method), scores_of(stored, method), 1e-6)


def test_results_keep_their_attributes(here):
    shutil.copytree(Path(__file__).parent / "runs/0.1.0", here, dirs_exist_ok=True)
    results = mvakit.train("regression/analysis.yaml", "regression", resume=True)
    saved = results_of("regression")
    assert dict(results) == saved
    for key in "best", "methods", "verdict", "warnings":
        assert getattr(results, key) == saved[key]
    assert all(isinstance(results.models[name], mvakit.Model) for name in saved["methods"])
    assert results.report == Path("regression/report.html")
    assert_frame_equal(results.scores, pd.read_parquet("regression/scores.parquet"))
