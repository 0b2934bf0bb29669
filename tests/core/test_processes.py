import os
import signal
import sys
import warnings

import pytest

from mvakit import Error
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
