"""`--resume` redoes only what has changed, and always gives what a fresh run gives."""

import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from commands import mvakit as command
from pandas.testing import assert_frame_equal

import mvakit
from mvakit.analysis.data import file_parts
from mvakit.report import page
from mvakit.runtime import steps

pytestmark = pytest.mark.slow

ANALYSIS = {
    "samples": [
        {"name": "simulation", "files": "events.parquet", "label_from": "kind", "weight": "w"},
        {"files": "data*.parquet", "data": True},
    ],
    "define": {"m": {"title": "Mass"}},
    "features": ["a", "b"],
    "spectators": ["m"],
    "event_id": "event",
    "folds": 2,
    "methods": {"fisher": {}},
    "systematics": {"scale": {"up": {"a": "1.1 * a"}}},
    "fit": {"bins": 4},
    "blind": "m > 1",
}
TIMES = {"time", "threads", "training_seconds", "scoring_microseconds"}


def write_events(path, seed, n=1200):
    rng = np.random.default_rng(seed)
    kind = rng.integers(2, size=n) * (path == "events.parquet")
    a, b, m = rng.normal(kind, size=(3, n))
    columns = {"a": a, "b": b, "m": m, "kind": kind, "w": rng.normal(1, 0.5, n)}
    pd.DataFrame(columns).assign(event=range(n)).to_parquet(path)


@pytest.fixture
def keys(here):
    write_events("events.parquet", 0)
    write_events("data.parquet", 1, 600)
    mvakit.train(ANALYSIS, "run", threads=1)
    return deepcopy(ANALYSIS)


def contents(run):
    """All of a run that does not depend on the clock."""
    record = json.loads(
        Path(run, "results.json").read_text(),
        object_hook=lambda part: {key: part[key] for key in part if key not in TIMES},
    )
    files = [*Path(run).glob("plots/*"), *Path(run).glob("*.txt"), Path(run, "workspace.json")]
    return record, {file.name: file.read_bytes() for file in files}


def edit(keys, rng):
    """Change one thing, in the analysis or in its files."""
    number = round(rng.uniform(0.3, 0.9), 2)
    systematics, sample = keys["systematics"], keys["samples"][0]
    edits = [
        lambda: keys["fit"].update(bins=int(10 * number)),
        lambda: keys["define"]["m"].update(title=f"Mass {number}"),
        lambda: keys["define"]["m"].update(bins=[5, -number, 2]),
        lambda: keys.update(plots={"legend": {"1": f"Signal {number}"}}),
        lambda: keys.update(blind=f"m > {number}"),
        lambda: keys.update(selection=f"b > {-number}"),
        lambda: keys.update(cut={"background_uncertainty": number / 5}),
        lambda: keys.update(working_points=[number]),
        lambda: keys.update(seed=int(100 * number)),
        lambda: keys["methods"].update(logistic={"alpha": number}),
        lambda: systematics.update(scale={"up": {"a": f"a + {number}"}}),
        lambda: systematics.update(tilt={"down": {"w": f"w * {number}"}}),
        lambda: systematics.update(lumi={"rate": number / 10}),
        lambda: sample.update(total=1000 * number),
        lambda: sample.update(train_weight=f"abs(w) + {number}"),
        lambda: write_events("events.parquet", int(100 * number)),
        lambda: write_events("data_2.parquet", int(100 * number), 100),
    ]
    edits[rng.integers(len(edits))]()


@pytest.mark.parametrize("seed", range(2))
def test_after_random_edits_it_equals_a_fresh_run(keys, seed):
    rng = np.random.default_rng(seed)
    for _ in range(6):
        edit(keys, rng)
        resumed = mvakit.train(keys, "run", resume=True)
        fresh = mvakit.train(keys, "fresh", force=True)
        assert_frame_equal(resumed.scores, fresh.scores, check_exact=True)
        assert contents("run") == contents("fresh")


@pytest.fixture
def work(monkeypatch):
    """The variations that are read, the checks that run and the sections that are drawn."""
    done = {"varied": set(), "checks": set(), "sections": set()}
    varied, draw, load = file_parts._varied, page._draw, steps.Steps.load

    def reading(table, replacements, *others):
        done["varied"].update(replacements.values())
        return varied(table, replacements, *others)

    def drawing(results, share):
        done["sections"].add(share.module.__name__.rpartition(".")[2])
        return draw(results, share)

    def checking(self, function, *arguments):
        if load(self, self.key(function, arguments)) is None:
            function_itself = getattr(function, "check", function)
            done["checks"].add(getattr(function_itself, "func", function_itself).__name__)
        return result(self, function, *arguments)

    result = steps.Steps.result
    monkeypatch.setattr(file_parts, "_varied", reading)
    monkeypatch.setattr(page, "_draw", drawing)
    monkeypatch.setattr(steps.Steps, "result", checking)
    return done


def test_new_bins_redo_only_the_fit(keys, work):
    keys["fit"]["bins"] = 3
    mvakit.train(keys, "run", resume=True, threads=1)
    assert work == {
        "varied": set(),
        "checks": {"fit_signal", "write_histograms"},
        # Those of the inputs and the methods hold the notes on smoothing, and the error of μ.
        "sections": {"fit", "fit_systematics", "fit_yields", "precision", "histograms"}
        | {"inputs", "methods", "provenance"},
    }


def test_only_a_systematic_that_was_added_is_evaluated(keys, work):
    keys["systematics"]["shift"] = {"up": {"b": "b + 0.1"}}
    mvakit.train(keys, "run", resume=True, threads=1)
    assert work["varied"] == {"b + 0.1"}
    fit = {"fit_signal", "write_histograms"}
    assert work["checks"] == {"choose_cuts_with_certainty", *fit, "describe_spectra"}


def test_an_unchanged_run_is_left_alone_unless_one_of_its_files_is_gone(keys):
    written = Path("run/results.json").stat().st_mtime_ns
    assert mvakit.train(keys, "run", resume=True).best == "fisher"
    assert Path("run/results.json").stat().st_mtime_ns == written
    Path("run/workspace.json").unlink()
    mvakit.train(keys, "run", resume=True)
    assert Path("run/workspace.json").is_file()


def test_no_recorded_event_is_kept(keys):
    data = pd.read_parquet("data.parquet")
    model = mvakit.load("run/models/fisher.mva")
    secrets = np.r_[data.a.astype(np.float32), data.m, model.score(data)]
    arrays = [
        array
        for file in Path("run/.mvakit/checkpoints").iterdir()
        for array in np.load(file).values()
    ]
    simulated = pd.read_parquet("events.parquet").m
    assert any(np.isin(simulated, array).all() for array in arrays)
    assert not any(np.isin(secrets, array).sum() > 2 for array in arrays)


def test_damaged_steps_are_done_again(keys):
    before = contents("run")
    for file in Path("run/.mvakit/checkpoints").iterdir():
        file.write_bytes(file.read_bytes()[:-30])
    mvakit.train(keys, "run", resume=True)
    assert contents("run") == before


def test_report_takes_the_look_from_the_analysis_in_the_run(keys):
    models = Path("run/models/fisher.mva").read_bytes()
    written = yaml.safe_load(Path("run/analysis.yaml").read_text())
    written["plots"] = {"label": "Preliminary", "formats": ["svg"]}
    Path("run/analysis.yaml").write_text(yaml.dump(written))
    Path("events.parquet").unlink()
    command("report run")
    plots = list(Path("run/plots").iterdir())
    assert plots and all("Preliminary" in plot.read_text() for plot in plots)
    assert Path("run/models/fisher.mva").read_bytes() == models
    assert mvakit.open_run("run")["plot_style"]["label"] == "Preliminary"
