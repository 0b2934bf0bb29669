"""The processes that train one model together: either this process or a Dask cluster's workers."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from mvakit.errors import Error
from mvakit.extras import require
from mvakit.methods.xgboost.training import TrainedBooster, XGBoostParams
from mvakit.runtime import threads
from mvakit.runtime.executor import open_executor

R = TypeVar("R")
TrainingFunction = Callable[[Any, XGBoostParams], TrainedBooster]

_training_lock = threading.Lock()  # two at once could deadlock, with half the workers each


class WorkerGroup:
    """The processes that share a training. This base class is the current process alone."""

    def __init__(self) -> None:
        self.threads = {"": threads.count()}  # by the worker's address

    def distribute(self, batches: Sequence[R]) -> list[Sequence[R]]:
        """Deal out the batches. Returns one list for each worker that receives any."""
        n = min(len(self.threads), len(batches))
        return [batches[worker::n] for worker in range(n)]

    def run_each(
        self, function: Callable[[Any, Any], R], assignments: Sequence[Any], common: Any
    ) -> list[R]:
        """Call `function(assigned, common)` on each worker independently."""
        return [function(assigned, common) for assigned in assignments]

    def train_together(
        self, job: TrainingFunction, assignments: Sequence[Any], params: XGBoostParams
    ) -> TrainedBooster:
        """Run `job` on all workers at once, joined by XGBoost's collective communication."""
        return job(assignments[0], params)


class _DaskWorkerGroup(WorkerGroup):
    def __init__(self, client: Any, n_jobs: int | None) -> None:
        self.client = client
        found = sorted(client.nthreads().items())
        self.threads = {
            name: n_jobs if n_jobs and n_jobs > 0 else n_threads for name, n_threads in found
        }
        if not self.threads:
            raise Error(
                "The Dask cluster has no workers. Wait for them: client.wait_for_workers(n)."
            )
        if client.scheduler.address.startswith("inproc"):
            raise Error(
                "XGBoost needs Dask workers that are processes. Start them with processes=True."
            )

    def run_each(
        self, function: Callable[[Any, Any], R], assignments: Sequence[Any], common: Any
    ) -> list[R]:
        return self._run([_Call(function, assigned, common) for assigned in assignments])

    def train_together(
        self, job: TrainingFunction, assignments: Sequence[Any], params: XGBoostParams
    ) -> TrainedBooster:
        from distributed.comm import get_address_host
        from distributed.utils import get_ip
        from xgboost.tracker import RabitTracker

        # The tracker listens only on the interface through which we reach the scheduler.
        host = get_ip(get_address_host(self.client.scheduler.address))
        tracker = RabitTracker(len(assignments), host, sortby="task")
        tracker.start()
        calls = []
        n_threads = list(self.threads.values())
        for rank, assigned in enumerate(assignments):
            arguments = assigned, params._replace(n_threads=n_threads[rank]), tracker.worker_args()
            calls.append(_Call(_train_in_collective, job, *arguments, rank))
        try:
            trained_booster: TrainedBooster = self._run(calls)[0]
            tracker.wait_for()
            return trained_booster
        finally:
            with suppress(ValueError):
                tracker.free()

    def _run(self, calls: Sequence["_Call"]) -> list[Any]:
        """Run the k-th call on the k-th worker. If a worker dies, no other can take its place."""
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            futures = {
                worker: self.client.submit(
                    call, key=f"xgboost-{os.urandom(16).hex()}", workers=worker
                )
                for worker, call in zip(self.threads, calls, strict=False)
            }
        try:
            while True:
                if lost := futures.keys() - self.client.nthreads().keys():
                    raise Error(
                        f"The worker {lost.pop()} died, so the training is lost. Run it again."
                    )
                waiting = [future for future in futures.values() if not future.done()]
                results = [future.result() for future in futures.values() if future not in waiting]
                if not waiting:
                    return results
                with suppress(TimeoutError):
                    waiting[0].exception(timeout=1)
        finally:
            for future in futures.values():
                future.release()


class _Call:
    """Hides the arguments from Dask, which would walk through their lists and tuples."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self) -> Any:
        return self.function(*self.arguments)


def _train_in_collective(
    job: TrainingFunction,
    assigned: Any,
    params: XGBoostParams,
    tracker: dict[str, int | str],
    rank: int,
) -> TrainedBooster | None:
    """One worker's part of the training. All end with the same model, so only one returns it."""
    from xgboost.collective import CommunicatorContext

    with CommunicatorContext(**tracker, dmlc_task_id=f"{rank:06}"):
        trained_booster = job(assigned, params)
    return None if rank else trained_booster


@contextmanager
def open_worker_group(scheduler: Any, n_jobs: int | None) -> Iterator[WorkerGroup]:
    if scheduler is None:
        yield WorkerGroup()
        return
    if _on_a_worker():
        raise Error(
            "xgboost cannot spread over a cluster from within one of its jobs. Give either "
            "--scheduler or the method's option scheduler, not both."
        )
    with _training_lock, open_executor(scheduler) as executor:
        yield _DaskWorkerGroup(executor.client, n_jobs)


def _on_a_worker() -> bool:
    try:
        return bool(require("distributed", "Running on a cluster").get_worker())
    except Error:
        raise
    except ValueError:
        return False
