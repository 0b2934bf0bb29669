import logging
import os
import socket
import subprocess
import sys
from operator import truediv

import numpy as np
import pytest
from clusters import LOOPBACK, worker_killed

from mvakit import Error
from mvakit.errors import check_choice
from mvakit.runtime import executor, threads
from mvakit.runtime.executor import open_executor


@pytest.fixture(params=["in process", "cluster"])
def scheduler(request):
    return request.getfixturevalue("cluster") if request.param == "cluster" else None


@pytest.mark.slow
def test_each_job_comes_back_with_its_index(scheduler):
    with open_executor(scheduler) as running:
        shared = running.share(np.arange(10.0))
        results = dict(running.run(np.take, [(shared, k) for k in (7, 2, 9, 2)]))
        assert results == {0: 7, 1: 2, 2: 9, 3: 2}
        assert list(running.run(np.take, [])) == []


@pytest.mark.slow
def test_arguments_arrive_as_they_are(scheduler):
    looks_like_a_task = (len, [1, 2])
    with open_executor(scheduler) as running:
        jobs = [(looks_like_a_task,), (running.share(looks_like_a_task),)]
        assert dict(running.run(tuple, jobs)) == dict.fromkeys([0, 1], looks_like_a_task)


@pytest.mark.parametrize("wanted", [1, 3])
def test_jobs_run_with_the_callers_threads_and_folder(scheduler, wanted, tmp_path, monkeypatch):
    def surroundings():
        from threadpoolctl import threadpool_info

        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return threads.count(), blas, os.getcwd()

    monkeypatch.chdir(tmp_path)
    with open_executor(scheduler, wanted) as running:
        assert list(running.run(surroundings, [()])) == [(0, (wanted, {wanted}, str(tmp_path)))]


def test_errors_in_a_job_arrive_as_they_are(scheduler):
    with open_executor(scheduler) as running:
        with pytest.raises(Error, match="loss cannot be 'hubre'"):
            list(running.run(check_choice, [("loss", "hubre", ["huber"])]))
        with pytest.raises(ZeroDivisionError):
            list(running.run(truediv, [(1, 0)]))


@pytest.mark.slow
def test_shared_data_outlives_a_killed_worker(cluster, tmp_path):
    with (
        worker_killed(cluster, tmp_path / "task", after=1),
        open_executor(cluster.scheduler.address) as running,
    ):
        shared = running.share(np.arange(100_000))
        assert dict(running.run(np.take, [(shared, k) for k in range(6)])) == {
            k: k for k in range(6)
        }


def test_a_worker_of_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(executor, "VERSION", "0.0.0")
    with open_executor(cluster) as running, pytest.raises(Error, match=r"Install 0\.0\.0"):
        list(running.run(abs, [(1,)]))


def test_an_unreachable_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executor, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:  # ours, and not listening
        closed.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{closed.getsockname()[1]}"
        with pytest.raises(Error, match=f"Cannot reach .*{address}"), open_executor(address):
            pass


@pytest.mark.slow
def test_a_dead_scheduler_gives_one_message_and_no_traceback(caplog):
    distributed = pytest.importorskip("distributed")
    options = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    serve = f"""if True:
        import asyncio, os, distributed
        async def serve():
            async with distributed.Scheduler(port=0, **{options}) as scheduler:
                print(scheduler.address, flush=True)
                while not scheduler.tasks:
                    await asyncio.sleep(0.01)
                os._exit(0)
        asyncio.run(serve())
    """
    log = logging.getLogger(distributed.__name__)  # which passes nothing on to pytest
    log.addHandler(caplog.handler)
    with subprocess.Popen([sys.executable, "-c", serve], stdout=subprocess.PIPE, text=True) as own:
        try:
            address = own.stdout.readline().strip()
            with open_executor(address) as running, pytest.raises(Error, match="went away"):
                list(running.run(abs, [(1,)]))
        finally:
            own.kill()
            log.removeHandler(caplog.handler)
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("address", ["", 8786, "nonsense://"])
def test_a_scheduler_that_is_not_an_address_is_refused(address):
    pytest.importorskip("distributed")
    with pytest.raises(Error, match="scheduler"), open_executor(address):
        pass


def test_the_test_cluster_listens_on_loopback_only(cluster):
    import psutil

    processes = [psutil.Process(pid) for pid in [os.getpid(), *cluster.run(os.getpid).values()]]
    sockets = [found for process in processes for found in process.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {LOOPBACK}
