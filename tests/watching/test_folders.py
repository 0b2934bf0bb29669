import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import mvakit as run
from commands import save_events, save_model

import mvakit
from mvakit.watching import folders

KEYS = {"source": "in/*", "models": {"score": "model.mva"}, "keep": "event", "settle": 0}


@pytest.fixture(autouse=True)
def folder(here):
    save_model()
    os.mkdir("in")


def watch(**keys):
    return mvakit.watch(KEYS | keys, "out", until_idle=0)


def scores():
    return pd.read_parquet("out/scores").sort_values("event", ignore_index=True)


def log(folder="out"):
    return [json.loads(line) for line in Path(folder, "log.jsonl").read_text().splitlines()]


def wait_for(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def test_the_scores_are_those_of_apply_and_a_second_start_adds_only_new_files():
    first = save_events("in/run1.parquet")
    Path("w.yaml").write_text(
        "source: in/*.parquet\nmodels: {score: model.mva}\nselection: score > 100\n"
        "keep: [event]\ndefine: {a: a / 2}\ncompute: {twice: 2 * score}"
    )
    assert "1,000 scored events" in run("watch w.yaml -o out --until-idle 0")
    run("apply model.mva in/run1.parquet -o a.parquet --keep event --define a=a/2")
    found = pd.read_parquet("out/scores/run1.parquet")
    pd.testing.assert_frame_equal(found[["event", "score"]], pd.read_parquet("a.parquet"))
    assert found.selected.equals(first.event % 2 == 1) and found.twice.equals(2 * found.score)
    save_events("in/run2.parquet", 10, seed=1)
    assert "1,010 scored events" in run("watch w.yaml -o out --until-idle 0")
    assert sorted(os.listdir("out/scores")) == ["run1.parquet", "run2.parquet"]
    assert log() == []


def test_a_damaged_file_is_logged_and_scored_once_it_is_mended():
    events = pd.concat([save_events(f"in/{k}.parquet", seed=k) for k in range(3)])
    whole = Path("in/1.parquet").read_bytes()
    Path("in/1.parquet").write_bytes(whole[:5000])
    Path("in/notes.txt").write_text("cloudy\nlater clear\n")
    assert watch()["events"] == 2000
    assert [(e["kind"], Path(e["file"]).name) for e in log()] == [
        ("damaged", "1.parquet"),
        ("damaged", "notes.txt"),
    ]
    Path("in/1.parquet").write_bytes(whole)
    watch()
    np.testing.assert_allclose(scores().score, events.score)
    assert len(log()) == 2


def test_a_file_that_fails_halfway_leaves_no_trace():
    events = save_events("a.parquet", 70_000).drop(columns="score").astype({"b": object})
    events.loc[69_000, "b"] = "cloudy"
    events.to_csv("in/1.csv", index=False)
    save_events("in/2.parquet")
    totals = watch(monitor={"events": 1000}, selection="a > 0.5")
    assert (totals["events"], totals["damaged"]) == (1000, 1)
    assert os.listdir("out/scores") == ["2.parquet"]


def test_files_that_grow_or_are_touched_renamed_or_replaced_give_each_event_once():
    events = save_events("a.parquet", 30)
    events[:10].to_csv("in/a.csv", index=False)
    watch()
    events[10:20].to_csv("in/a.csv", index=False, header=False, mode="a")
    watch()
    os.utime("in/a.csv", (1, 1))
    watch()
    os.rename("in/a.csv", "in/b.csv")
    assert watch()["events"] == 20
    events[20:].to_csv("in/b.csv", index=False)
    watch()
    assert scores().event.equals(events.event)
    shutil.copy2("in/b.csv", "in/c.csv")  # a copy is another file
    assert watch()["events"] == 40


def test_a_file_waits_while_it_is_open_or_ends_within_a_line(monkeypatch):
    monkeypatch.setattr(folders, "_PATIENCE_SECONDS", 60)
    watch()
    with ThreadPoolExecutor() as pool, open("in/open.csv", "w") as writer:
        print("event,a,b\n2,1,0", file=writer, flush=True)
        Path("in/cut.csv").write_text("event,a,b\n4,1,0\n6,1,0.2")
        Path("in/whole.csv").write_text("event,a,b\n8,1,0\n")
        watching = pool.submit(mvakit.watch, KEYS, "out", until_idle=1.5)
        wait_for(Path("out/scores/whole.parquet").exists)
        assert os.listdir("out/scores") == ["whole.parquet"]
        with pytest.raises(mvakit.Error, match="Another mvakit"):
            watch()
        with open("in/cut.csv", "a") as file:
            print(5, file=file)
        writer.close()
        watching.result()
    assert scores().score.tolist() == [1, 1, 3.5, 1]


KILLED = """
import os, sys
import mvakit
from mvakit.watching import journal

def dying(function):
    def call(*arguments, **options):
        for moment in "before", "after":
            global left
            if (left := left - 1) == 0:
                os.kill(os.getpid(), 9)
            if moment == "before":
                function(*arguments, **options)
    return call

journal.Journal.commit = dying(journal.Journal.commit)
journal.Journal._publish = dying(journal.Journal._publish)
left = -1
mvakit.watch("w.yaml", "whole", until_idle=0, threads=1)
for left in [*range(7, 11), *range(7, 11), -1]:
    if not os.fork():
        mvakit.watch("w.yaml", "out", until_idle=0, threads=1)
        os._exit(0)
    print(os.wait()[1])
"""


@pytest.mark.slow
def test_a_kill_at_any_moment_of_a_commit_loses_and_repeats_nothing():
    for k in range(8):  # each file brings an alert, and each after the first a drift
        events = save_events("a.parquet", seed=k).drop(columns="score")
        events.assign(b=events.b + k, t=1000.0 * k + events.a, run=k).to_parquet(f"in/{k}.parquet")
    alert = {"on_region": "a > 0.2", "off_region": "a < 0.2", "alpha": 1, "windows": 100}
    Path("w.yaml").write_text(json.dumps(KEYS | {"time": "t", "alert": alert, "monitor": "run"}))
    ended = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, text=True)
    assert ended.stdout.split() == ["9"] * 8 + ["0"], ended.stderr
    pd.testing.assert_frame_equal(pd.read_parquet("out/scores"), pd.read_parquet("whole/scores"))
    assert [e | {"logged": 0} for e in log()] == [e | {"logged": 0} for e in log("whole")]
    assert len(log()) == 15


def test_its_own_outputs_are_no_input_and_equal_names_stay_apart():
    for night in "in/[1]", "in/2":
        os.mkdir(night)
        save_events(f"{night}/run.parquet", 5, seed=len(night))
    assert watch(source="in/[1]/*.parquet")["events"] == 5
    for _ in range(2):
        assert watch(source="**/*.parquet")["events"] == 10
    assert sorted(os.listdir("out/scores")) == ["run.2.parquet", "run.parquet"]


def test_other_scores_are_never_mixed_into_a_folder():
    save_events("in/1.parquet")
    watch()
    save_model(offset=1)
    with pytest.raises(mvakit.Error, match="Choose a new folder"):
        watch()
    shutil.rmtree("out/.watch")
    with pytest.raises(mvakit.Error, match="is from no watch"):
        watch()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"selection": "scor > 1"}, "No input could be scored.*no column 'scor'"),
        ({"monitr": True}, "Did you mean 'monitor'"),
        ({"models": {}}, "nothing to do"),
        ({"models": {"s": "absent.mva"}}, r"models\.s: .*absent\.mva"),
        ({"models": {"s": {"flie": "m"}}}, "Did you mean 'file'"),
        (
            {"alert": {"on_region": "a", "off_region": "b", "alpha": 1, "windows": 1}},
            "needs `time`",
        ),
        ({"time": "event"}, "no number of seconds"),
        ({"learn": "a"}, "Only a `hoeffding` model"),
        ({"source": "https://example.org/*.root"}, "cannot be watched"),
    ],
)
def test_mistakes_are_named_and_the_mended_keys_work_in_the_same_folder(keys, message):
    save_events("in/1.parquet")
    with pytest.raises(mvakit.Error, match=message):
        watch(**keys)
    assert watch()["events"] == 1000


def test_the_advice_for_a_missing_id_names_a_key_that_works():
    save_events("a.parquet").drop(columns="event").to_parquet("in/1.parquet")
    with pytest.raises(mvakit.Error, match="`no_event_id`"):
        watch(keep=[])
    assert watch(keep=[], no_event_id=True)["events"] == 1000
