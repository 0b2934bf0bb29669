"""Signals, full disks and caps on memory, met by commands in processes of their own."""

import json
import os
import signal
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from commands import mvakit, save_events, save_model, separately, snapshot
from numpy.testing import assert_allclose, assert_array_equal
from toys import gaussians

import mvakit as package
from mvakit import limits

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

TRAIN = "train events.csv --label label --feature a --method fisher --folds 3"


def signalled(number, stage, done):
    """Code that sends the signal once a stage has come this far."""
    return f"""
import os, signal
from mvakit.runtime.progress import ProgressBars
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
def step(self, stage, done, total):
    if stage == {stage!r} and done >= {done}:
        os.kill(os.getpid(), {int(number)})
ProgressBars.step = step
"""


def capped(resource, size):
    return f"import resource\nresource.setrlimit(resource.RLIMIT_{resource}, ({size}, {size}))"


def visible(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith("."))


def assert_stopped(ended, number):
    assert ended.returncode == (-number if number == signal.SIGKILL else 128 + number), ended.stderr
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_apply_resumes_after_a_signal(number):
    save_model()
    events = [save_events(f"in{k}.parquet", 100_000, seed=k) for k in range(3)]
    command = "apply model.mva 'in?.parquet' -o out --format parquet"
    assert_stopped(separately(command, signalled(number, "Scoring", 150_000)), number)
    assert visible("out") == ["in0.parquet"]
    assert number == signal.SIGKILL or not list(Path("out").glob(".*.partial"))
    assert "1 of 3 input(s) were done" in mvakit(f"{command} --resume")
    for k, expected in enumerate(events):
        assert_allclose(pd.read_parquet(f"out/in{k}.parquet").score, expected.score)
    assert not list(Path("out").glob(".*.partial"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_train_resumes_after_a_signal(number):
    gaussians(300).to_csv("events.csv", index=False)
    assert_stopped(separately(f"{TRAIN} -o run", signalled(number, "Training", 2)), number)
    assert visible(".") == ["events.csv"]
    assert "2 of the 3 fits are done" in mvakit(f"{TRAIN} -o run --resume")
    assert sorted(os.listdir()) == ["events.csv", "run"]
    sample = {"files": "events.csv", "label_from": "label"}
    whole = package.train({"samples": sample, "features": "a", "methods": "fisher", "folds": 3})
    assert_array_equal(pd.read_parquet("run/scores.parquet").fisher, whole.scores.fisher)


def test_an_interrupt_that_lands_in_a_callback_is_not_lost():
    before = """
import ctypes, signal, time, mvakit.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
def app(*arguments, **options):
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    time.sleep(60)
mvakit.cli.app = app
"""
    assert_stopped(separately("", before), signal.SIGINT)


@pytest.mark.parametrize("ending", ["root", "parquet", "h5", "csv"])
def test_a_full_disk_leaves_the_earlier_scores(here, ending):
    save_model()
    save_events("in.parquet", 200_000)
    (here / f"out.{ending}").write_text("earlier")
    before = snapshot()
    ended = separately(
        f"apply model.mva in.parquet -o out.{ending} --force", capped("FSIZE", 10**5)
    )
    assert ended.returncode == 2, ended.stderr
    assert ended.stderr.startswith(f"Error: Cannot write out.{ending}: ")
    assert ended.stderr.count("\n") == 1
    assert snapshot() == before


def test_train_needs_no_home_and_a_full_disk_leaves_its_run(here):
    gaussians(300).to_csv("events.csv", index=False)
    nowhere = str(here / "events.csv" / "home")  # not even root can write there
    places = ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR"]
    ended = separately(f"{TRAIN} -o run", **dict.fromkeys(places, nowhere))
    assert ended.returncode == 0, ended.stderr
    assert not list(Path(package.__file__).parent.rglob("*.nb[ic]"))

    before = snapshot("run")
    ended = separately(f"{TRAIN} -o run --force", capped("FSIZE", 20_000))
    assert ended.returncode == 2, ended.stderr
    assert "Error: Cannot write" in ended.stderr and "Traceback" not in ended.stderr
    assert snapshot("run") == before


def test_a_job_given_one_core_works_on_one_thread():
    save_model()
    save_events("in.parquet", 500_000)
    before = """
import atexit, threading
atexit.register(lambda: print("THREADS", threading.active_count()))
threading.Thread.start = None
"""
    ended = separately("apply model.mva in.parquet -o out.parquet", before, SLURM_CPUS_PER_TASK="1")
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.endswith("THREADS 1\n")


def test_input_past_each_limit_is_refused_under_a_cap_on_memory(here):
    save_model()
    gaussians(300).assign(id=range(300)).to_csv("events.csv", index=False)
    np.savez("wide.npz", image=np.zeros((4, limits.FEATURES.most + 1), "u1"), label=[0, 1, 0, 1])
    with zipfile.ZipFile("bomb.mva", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", b" " * (limits.MODEL_HEADER_BYTES.most + 1))
    laughs = [f"k{k}: &k{k} [{', '.join([f'*k{k - 1}' if k else '0'] * 9)}]" for k in range(12)]
    (here / "aliases.yaml").write_text("\n".join(laughs))
    (here / "deep.yaml").write_text("samples: " + "[" * 50_000 + "]" * 50_000)
    (here / "long.yaml").write_text("#" * (limits.ANALYSIS_BYTES.most + 1))
    train = ["train", "events.csv", "-o", "run", "--label"]
    cases = {
        limits.EXPRESSION_LENGTH: [*train, "label", "--feature", "a+" * 20_000 + "a"],
        limits.EXPRESSION_DEPTH: [*train, "label", "--feature", "abs(" * 3000 + "a" + ")" * 3000],
        limits.CLASSES: [*train, "id"],
        limits.FEATURES: [
            "train",
            "wide.npz",
            "-o",
            "run",
            "--label",
            "label",
            "--feature",
            "image",
        ],
        limits.ANALYSIS_VALUES: ["train", "aliases.yaml", "-o", "run"],
        limits.ANALYSIS_DEPTH: ["train", "deep.yaml", "-o", "run"],
        limits.ANALYSIS_BYTES: ["train", "long.yaml", "-o", "run"],
        limits.MODEL_HEADER_BYTES: ["inspect", "bomb.mva"],
    }
    (here / "cases.json").write_text(json.dumps(list(cases.values())))
    before = f"""{capped("DATA", 1 << 30)}
import json
from mvakit.cli import main
for arguments in json.load(open("cases.json")):
    try:
        main(arguments)
    except SystemExit as ended:
        assert ended.code == 2
"""
    ended = separately("--version", before, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    assert ended.returncode == 0, ended.stderr
    messages = ended.stderr.split("Error: ")[1:]
    for limit, message in zip(cases, messages, strict=True):
        assert f"{limit.most:,} {limit.of}" in message


@pytest.mark.parametrize("stream", ["closed pipe", "/dev/full"])
def test_a_log_that_cannot_be_written_does_not_end_the_job(here, stream):
    if stream == "/dev/full" and not os.path.exists(stream):
        pytest.skip("this system has no /dev/full")
    save_model()
    events = save_events("in.parquet")
    events.to_csv("in.csv", index=False)  # its layout is reported before the work
    opened = "os.open('/dev/full', os.O_WRONLY)" if stream == "/dev/full" else "pipe[1]"
    before = f"import os\npipe = os.pipe()\nos.close(pipe[0])\nlog = {opened}\n"
    ended = separately(
        "apply model.mva in.csv -o out.csv", before + "os.dup2(log, 1), os.dup2(log, 2)"
    )
    assert ended.returncode == 0
    assert_allclose(pd.read_csv("out.csv").score, events.score, 1e-6)


@pytest.mark.parametrize("chunks", [True, None])
def test_a_disk_that_fills_during_a_copy_leaves_nothing(chunks):
    save_model()
    events = save_events("in.parquet", 50_000).drop(columns="score")
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("events", data=events.to_records(index=False), chunks=chunks)
    before = snapshot()
    size = os.path.getsize("in.h5") + 10_000
    ended = separately("apply model.mva in.h5 --copy -o out.h5", capped("FSIZE", size))
    assert ended.returncode == 2, ended.stderr
    assert ended.stderr.startswith("Error: Cannot write out.h5: ")
    assert ended.stderr.count("\n") == 1
    assert snapshot() == before


def test_train_does_not_replace_its_input_and_takes_an_id_of_two_columns():
    gaussians(300).assign(run=1, event=range(300)).to_csv("events.csv", index=False)
    mvakit(f"{TRAIN} -o run --event-id run,event")
    assert package.load("run/models/fisher.mva").fold_rule.id_expressions == ("run", "event")
    again = "train run/scores.parquet --label label --feature fisher --method fisher -o run --force"
    assert "one of the inputs" in mvakit(again, 2)
