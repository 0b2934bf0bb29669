"""`--read-as`: whatever `train` reads, `apply` does, and gives the training's scores."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import mvakit, refused
from event_files import read, write
from numpy.testing import assert_allclose

pytestmark = pytest.mark.slow

ANALYSIS = """
samples:
  - label: signal
    files: signal_*.txt
    columns: [event, run, energy_gev]
    layout: {separator: ";", decimal: ","}
    define: {E: energy_gev / 1000, id: event}
    friends:
      - {file: pulses_*.parquet, by: [event], as: list}
      - {file: runs.csv, by: [run], allow_missing: true}
  - {label: background, files: background.parquet, define: {E: E * 2, zenith: E * 0}}
missing: [-999]
features: [E, Sum(q), zenith]
event_id: id
methods: [bdt]
folds: 2
"""
APPLY = "apply run/models/bdt.mva -o out.parquet --force"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("read_as"), np.random.default_rng(0)
    for k in range(2):
        ids = 100 * k + np.arange(100)
        events = pd.DataFrame({"event": ids, "run": ids % 3, "e": rng.uniform(500, 3000, 100)})
        events.to_csv(folder / f"signal_{k}.txt", sep=";", decimal=",", header=False, index=False)
        write(folder / f"pulses_{k}.parquet", {"event": rng.choice(ids, 300), "q": rng.random(300)})
    write(folder / "runs.csv", {"run": [0, 1], "zenith": [0.0, 0.5]})
    lists = [[q] for q in 2 * rng.random(200)]
    write(
        folder / "background.parquet", {"id": np.arange(200, 400), "E": rng.random(200), "q": lists}
    )
    (folder / "analysis.yaml").write_text(ANALYSIS)
    mvakit(f"train {folder}/analysis.yaml -o {folder}/run --threads 1")
    return folder


@pytest.fixture
def expected(trained, here):
    shutil.copytree(trained, here, dirs_exist_ok=True)
    return pd.read_parquet("run/scores.parquet")["bdt"].to_numpy()


@pytest.mark.parametrize("analysis", ["analysis.yaml", "run"])
def test_the_files_of_each_sample_get_their_scores_of_the_training(expected, analysis):
    mvakit(f"{APPLY} signal_1.txt signal_0.txt --read-as {analysis}")
    assert_allclose(read("out.parquet")["score"], np.r_[expected[100:200], expected[:100]], 1e-6)
    mvakit(f"{APPLY} background.parquet --read-as {analysis}")
    assert_allclose(read("out.parquet")["score"], expected[200:], 1e-6)


def test_a_new_file_needs_its_sample_and_its_own_friend_as_the_messages_say(expected):
    Path("signal_1.txt").rename("new.txt")
    Path("pulses_1.parquet").rename("new.parquet")
    shutil.copy("signal_0.txt", "signal_2.txt")
    assert "--read-as 'run:signal'" in refused(f"{APPLY} new.txt --read-as run")
    assert "--friend" in mvakit(f"{APPLY} new.txt --read-as run:signal", 2)
    mvakit(f"{APPLY} new.txt --read-as run:signal --friend new.parquet")
    assert_allclose(read("out.parquet")["score"], expected[100:200], 1e-6)
    assert "Did you mean 'signal'" in refused(f"{APPLY} new.txt --read-as run:sgnal")


def test_the_other_flags_see_the_named_columns_and_resume_notices_a_change(expected):
    flags = "--read-as analysis.yaml --keep E --keep energy_gev --compute 'F=2*E' --selection 'E>1'"
    command = f"apply run/models/bdt.mva signal_0.txt -o out.csv --resume {flags}"
    for divisor in 1000, 2000:
        Path("analysis.yaml").write_text(ANALYSIS.replace("1000", str(divisor)))
        mvakit(command)
        found = pd.read_csv("out.csv")
        assert_allclose(found.E, found.energy_gev / divisor)
        assert_allclose(found.F, (2 * found.E).where(found.E > 1))


def test_a_table_of_truth_that_recorded_files_lack_is_left_out(expected):
    sample = "{files: a.h5, tree: events, define: {zenith: E}, friends: [{tree: truth, by: [id]}]}"
    Path("other.yaml").write_text(f"samples: [{sample}]")
    write("recorded.root", {"id": [1], "E": [1.0], "q": [[1.0, 2]]})
    printed = mvakit(f"{APPLY} recorded.root --tree Events --read-as other.yaml")
    assert "'truth' is left out" in printed and len(read("out.parquet")["score"]) == 1
