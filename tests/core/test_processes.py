import os
import signal
import sys
import warnings

import numpy as np
import pytest

import mvakit
from mvakit import Error
from mvakit.runtime import processes
from mvakit.runtime.processes import side_by_side

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_each_job_is_done_once_in_a_copy_while_the_parent_does_its_own_work():
    own = []
    done = dict(side_by_side(lambda k: (k * k, os.getpid()), range(7), 3, lambda: own.append(1)))
    assert {k: square for k, (square, _) in done.items()} == {k: k * k for k in range(7)}
    pids = {pid for _, pid in done.values()}
    assert len(pids) <= 3 and os.getpid() not in pids and own == [1]
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


def test_errors_and_warnings_reach_the_parent():
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda k: 1 / k, [1, 0], 2))
    with pytest.warns(UserWarning, match="job 1"):
        list(side_by_side(lambda k: k and warnings.warn(f"job {k}", stacklevel=1), [0, 1], 2))


def test_a_killed_copy_is_reported():
    with pytest.raises(Error, match="died, most likely for lack of memory"):
        list(side_by_side(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0, 1], 2))


def test_the_jobs_run_here_if_no_process_can_start(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert dict(side_by_side(lambda _: os.getpid(), "ab", 2)) == {0: os.getpid(), 1: os.getpid()}


def test_nothing_is_forked_once_a_gpu_is_open(monkeypatch, tmp_path):
    (tmp_path / "7").symlink_to("/dev/nvidiactl")
    monkeypatch.setattr(processes, "_OPEN_FILES", tmp_path)
    assert dict(side_by_side(lambda _: os.getpid(), "ab", 2)) == {0: os.getpid(), 1: os.getpid()}


@pytest.mark.slow
def test_a_network_inside_a_selector_is_not_forked_where_there_is_a_gpu(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("torch.accelerator.is_available", lambda: True)
    monkeypatch.setattr(os, "fork", None)
    label, rng = np.arange(2000) % 2, np.random.default_rng(0)
    events = {"x": rng.normal(2 * label), "y": rng.normal(size=2000), "label": label}
    network = mvakit.MLPClassifier(max_iter=2)
    select = {"method": "wrapper", "estimator": network, "n_features": 1, "cv": 2}
    keys = {"methods": {"fisher": {"select": select}}, "folds": 2}
    results = mvakit.train(
        {"samples": [{"files": events, "label_from": "label"}], **keys}, threads=2
    )
    assert results.methods["fisher"]["auc"] > 0.9
    assert not mvakit.WrapperSelector(estimator="mlp")._suits_one_thread()
