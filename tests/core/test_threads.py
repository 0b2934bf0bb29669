import os
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvakit import Error
from mvakit.runtime import memory, quotas, threads


@pytest.fixture
def job(monkeypatch, tmp_path):
    """The cores found on a machine of 64, without the cache."""
    for name in threads._BATCH_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setattr(quotas, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(quotas, "_MOUNT", tmp_path)
    return threads.cores.__wrapped__


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS"])
@pytest.mark.parametrize(("value", "cores"), [("4", 4), ("128", 64), ("0", 64), ("all", 64)])
def test_a_job_keeps_to_the_cores_of_its_batch_slot(job, monkeypatch, name, value, cores):
    monkeypatch.setenv(name, value)
    assert job() == cores


@pytest.mark.parametrize(
    "files",
    [
        {
            "membership": "0::/slurm/job/step\n",
            "slurm/cpu.max": "800000 100000",
            "slurm/job/cpu.max": "250000 100000",
            "slurm/job/step/cpu.max": "max 100000",
            "slurm/other/cpu.max": "100000 100000",
            "slurm/job/memory.max": "1000",
        },
        {
            "membership": "4:memory:/job\n3:cpu,cpuacct:/job/step\n0::/\n",
            "cpu/job/cpu.cfs_quota_us": "150000",
            "cpu/job/cpu.cfs_period_us": "50000",
            "cpu/job/step/cpu.cfs_quota_us": "-1",
            "cpu/job/step/cpu.cfs_period_us": "100000",
            "memory/job/memory.limit_in_bytes": "1000",
        },
    ],
)
def test_a_job_keeps_to_the_least_quota_of_its_group_and_those_above(job, tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (job(), quotas.memory_bytes(), memory.available_bytes()) == (3, 1000, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("given", "cores"), [({}, "64"), ({"OMP_NUM_THREADS": "1"}, "1")])
def test_a_local_dask_client_takes_no_cores_away(given, cores):
    pytest.importorskip("distributed")
    code = """
import os, joblib, distributed
from mvakit.runtime import quotas, threads
joblib.cpu_count = quotas.cores = lambda: 64
local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with distributed.Client(n_workers=1, **local):
    print(os.environ["OMP_NUM_THREADS"], threads.cores())
"""
    others = {k: v for k, v in os.environ.items() if k not in threads._BATCH_VARIABLES}
    ran = subprocess.run([sys.executable, "-c", code], env=others | given, capture_output=True)
    assert ran.stdout.decode().split() == ["1", cores], ran.stderr


def test_limits_nest_and_end():
    before = threads.count()
    with threads.limit(3):
        with threads.limit(None):
            assert threads.count() == 3
        with threads.limit(-1):
            assert threads.count() == threads.cores()
    assert threads.count() == before


@pytest.mark.parametrize("number", [0, 1.5, "2"])
def test_a_senseless_number_of_threads_is_refused(number):
    with pytest.raises(Error, match="number of threads"), threads.limit(number):
        pass


def test_work_runs_on_as_many_threads_as_allowed_and_keeps_its_order():
    together = threading.Barrier(3, timeout=60)

    def work(item):
        together.wait()
        return item, threading.get_ident(), threads.count()

    with threads.limit(3):
        items, names, inner = zip(*threads.parallel(work, range(9)), strict=True)
    assert (items, len(set(names)), set(inner)) == (tuple(range(9)), 3, {1})


def test_a_failure_on_any_thread_reaches_the_caller():
    with threads.limit(3), pytest.raises(ZeroDivisionError):
        threads.parallel(lambda item: 1 / (item - 5), range(50))


@given(st.integers(0, 500), st.integers(1, 7), st.integers(1, 100))
def test_slices_cover_each_row_once(n_rows, n_threads, least):
    with threads.limit(n_threads):
        pieces = threads.over_rows(lambda rows: range(n_rows)[rows], n_rows, least)
    assert [row for piece in pieces for row in piece] == list(range(n_rows))
