"""On two workers, one of which is killed, results have the bits that they have in one process."""

import os
from types import SimpleNamespace

import pandas as pd
import pytest
from clusters import worker_killed
from commands import mvakit as run
from commands import refused, save_events, save_model
from pandas.testing import assert_frame_equal
from toys import QUICK_BDT, gaussians

import mvakit


@pytest.mark.parametrize("output", ["{}.parquet", "{} --format parquet"])
@pytest.mark.slow
def test_apply_gives_the_same_scores(cluster, here, output):
    save_model()
    for k in range(4):
        save_events(f"in{k}.parquet", seed=k)
    command = f"apply model.mva 'in?.parquet' --keep event --define a=2*a -o {output}"
    alone = run(command.format("alone"))
    with worker_killed(cluster, here / "task", after=8):  # sharing, six checks and one file
        spread = run(f"{command.format('spread')} --scheduler {cluster.scheduler.address}")
    assert spread.splitlines()[-1] == alone.splitlines()[-1]
    found, expected = (pd.read_parquet(next(here.glob(f"{n}*"))) for n in ("spread", "alone"))
    assert len(found) == 4000
    assert_frame_equal(found, expected, check_exact=True)
    assert not list(here.rglob(".*.partial"))


@pytest.mark.slow
def test_a_mistake_on_a_worker_gives_its_message(cluster, here):
    save_model()
    save_events("in.parquet").assign(a="many").to_parquet("in.parquet")
    command = f"apply model.mva in.parquet -o out.csv --scheduler {cluster.scheduler.address}"
    assert "in.parquet" in refused(command)


@pytest.mark.slow
def test_train_gives_the_same_models(cluster, here):
    for k in range(2):
        gaussians(1500, seed=k).to_parquet(f"in{k}.parquet")
    analysis = {
        "samples": {"files": "in?.parquet", "label_from": "label"},
        "methods": {"bdt": QUICK_BDT, "logistic": {}},
        "folds": 3,
    }
    alone = mvakit.train(analysis, threads=2)
    with worker_killed(cluster, here / "task", after=6):
        spread = mvakit.train(analysis, threads=2, scheduler=cluster)
    assert_frame_equal(spread.scores, alone.scores, check_exact=True)
    for name in alone.models:
        alone.models[name].save(here / "alone.mva", force=True)
        spread.models[name].save(here / "spread.mva", force=True)
        assert (here / "spread.mva").read_bytes() == (here / "alone.mva").read_bytes()


@pytest.mark.slow
def test_a_chain_and_its_copies_are_the_same_on_workers(cluster, here):
    save_model()
    save_model("second.mva", ("score", "b"))
    for k in range(2):
        save_events(f"in{k}.parquet", seed=k)
    chain = "--model second=second.mva --compute ratio=second/score --selection a>0.5 --copy"
    command = f"apply model.mva 'in?.parquet' {chain} -o"
    run(f"{command} alone")
    run(f"{command} spread --scheduler {cluster.scheduler.address}")
    assert_frame_equal(pd.read_parquet("spread"), pd.read_parquet("alone"), check_exact=True)


@pytest.mark.slow
def test_a_worker_that_cannot_see_the_output_folder_is_an_error(cluster, here, monkeypatch):
    save_model()
    save_events("in.parquet")
    # The workers are told a working folder that does not exist, so they stay in their own.
    client_only = SimpleNamespace(getcwd=lambda: str(here / "unmounted"), urandom=os.urandom)
    monkeypatch.setattr("mvakit.runtime.executor.os", client_only)
    command = f"apply model.mva {here}/in.parquet --scheduler {cluster.scheduler.address}"
    assert "cannot see the folder of the output" in refused(f"{command} -o out/scores.csv")
