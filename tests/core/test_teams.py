from concurrent.futures import Future, wait

import numpy as np
import pytest

from mvakit.runtime import threads
from mvakit.runtime.jit import kernel
from mvakit.runtime.teams import Team, begin, linger, next_job


@kernel
def count_jobs(member, counts):
    begin(member)
    job = next_job(member, len(counts), -1)
    while job >= 0:
        counts[job] += 1
        job = next_job(member, len(counts), job)
    linger(member)


@pytest.mark.parametrize("size", [1, 2, 9])
def test_each_job_is_done_once_before_the_call_returns(size):
    counts = np.zeros(5000, np.int64)
    with Team(size) as team:
        for turn in range(1, 60):
            team.run(count_jobs, counts)
            assert (counts == turn).all()
            if turn % 7 == 0:
                team.dismiss()


def test_the_caller_does_all_if_no_helper_comes(monkeypatch):
    monkeypatch.setattr(threads, "start", lambda *_: Future())
    counts = np.zeros(100, np.int64)
    Team(4).run(count_jobs, counts)
    assert (counts == 1).all()


def test_helpers_stop_waiting_even_if_nobody_dismisses_them():
    team = Team(3)
    team.run(count_jobs, np.zeros(100, np.int64))
    assert not wait(team._helpers.values(), timeout=120).not_done


@kernel
def fail_at(member, bad_job):
    begin(member)
    job = next_job(member, 50_000, -1)
    while job >= 0:
        if job == bad_job:
            raise MemoryError("No room.")
        job = next_job(member, 50_000, job)
    linger(member)


@pytest.mark.parametrize("bad_job", [0, 30_000, 49_999])
def test_a_failure_on_any_thread_reaches_the_caller_and_leaves_nobody_waiting(bad_job):
    team = Team(4)
    team.run(fail_at, -1)
    with pytest.raises(MemoryError, match="No room"):
        team.run(fail_at, bad_job)
    assert not wait(team._helpers.values(), timeout=120).not_done
