"""A real Dask scheduler and two worker processes, on loopback only.

The fixture `cluster` (a client) is in conftest.py. Workers that die are started again.
"""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

LOOPBACK = "127.0.0.1"


@contextmanager
def loopback_cluster():
    import distributed

    local = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",  # a free port for the HTTP routes, which cannot be off
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=50,
    )
    with local, distributed.Client(local, set_as_default=False) as client:
        yield client


@contextmanager
def worker_killed(client, mark, after):
    """The worker that starts the task after the first `after` of them gets kill -9, once."""
    import distributed

    class Killer(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **details):
            if finish != "executing":
                return
            for number in range(after + 1):
                try:
                    Path(f"{mark}-{number}").touch(exist_ok=False)
                except FileExistsError:
                    continue
                if number == after:
                    os.kill(os.getpid(), signal.SIGKILL)
                return

    client.register_plugin(Killer(), name="killer")
    try:
        yield
    finally:
        client.wait_for_workers(2, timeout=120)
        client.unregister_worker_plugin("killer")
    assert Path(f"{mark}-{after}").exists(), "no worker was killed"
