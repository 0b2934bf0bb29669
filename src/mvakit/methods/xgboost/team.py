"""The processes that train one model together: this one alone, or a Dask cluster's workers."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from mvakit import threads
from mvakit.errors import Error
from mvakit.executor import open_executor
from mvakit.extras import require
from mvakit.methods.xgboost.training import Outcome, Plan

R = TypeVar("R")
Job = Callable[[Any, Plan], Outcome]

_one_training = threading.Lock()  # two at once could each hold half of the workers for ever


class Team:
    def __init__(self) -> None:
        self.threads = {"": threads.count()}  # by member

    def shares(self, pieces: Sequence[R]) -> list[Sequence[R]]:
        """The pieces of each member that gets any."""
        n = min(len(self.threads), len(pieces))
        return [pieces[member::n] for member in range(n)]

    def each(
        self, function: Callable[[Any, Any], R], shares: Sequence[Any], common: Any
    ) -> list[R]:
        return [function(share, common) for share in shares]

    def together(self, job: Job, shares: Sequence[Any], plan: Plan) -> Outcome:
        return job(shares[0], plan)


class _Workers(Team):
    def __init__(self, client: Any, n_jobs: int | None) -> None:
        self.client = client
        found = sorted(client.nthreads().items())
        self.threads = {name: n_jobs if n_jobs and n_jobs > 0 else own for name, own in found}
        if not self.threads:
            raise Error(
                "The Dask cluster has no workers. Wait for them: client.wait_for_workers(n)."
            )
        if client.scheduler.address.startswith("inproc"):
            raise Error(
                "XGBoost needs Dask workers that are processes. Start them with processes=True."
            )

    def each(
        self, function: Callable[[Any, Any], R], shares: Sequence[Any], common: Any
    ) -> list[R]:
        return self._run([_Call(function, share, common) for share in shares])

    def together(self, job: Job, shares: Sequence[Any], plan: Plan) -> Outcome:
        from distributed.comm import get_address_host
        from distributed.utils import get_ip
        from xgboost.tracker import RabitTracker

        # The tracker listens only on the interface through which we reach the scheduler.
        host = get_ip(get_address_host(self.client.scheduler.address))
        tracker = RabitTracker(len(shares), host, sortby="task")
        tracker.start()
        calls = []
        for rank, (share, count) in enumerate(zip(shares, self.threads.values(), strict=False)):
            own = plan._replace(options=plan.options | {"nthread": count})
            calls.append(_Call(_in_step, job, share, own, tracker.worker_args(), rank))
        try:
            outcome: Outcome = self._run(calls)[0]
            tracker.wait_for()
            return outcome
        finally:
            with suppress(ValueError):
                tracker.free()

    def _run(self, calls: Sequence["_Call"]) -> list[Any]:
        """Call number k runs on worker number k, where nothing can replace it."""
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


def _in_step(
    job: Job, share: Any, plan: Plan, tracker: dict[str, Any], rank: int
) -> Outcome | None:
    from xgboost.collective import CommunicatorContext

    with CommunicatorContext(**tracker, dmlc_task_id=f"{rank:06}"):
        outcome = job(share, plan)
    return None if rank else outcome


@contextmanager
def open_team(scheduler: Any, n_jobs: int | None) -> Iterator[Team]:
    if scheduler is None:
        yield Team()
        return
    if _on_a_worker():
        raise Error(
            "xgboost cannot spread over a cluster from within one of its jobs. Give either "
            "--scheduler or the method's option scheduler, not both."
        )
    with _one_training, open_executor(scheduler) as executor:
        yield _Workers(executor.client, n_jobs)


def _on_a_worker() -> bool:
    try:
        return bool(require("distributed", "Running on a cluster").get_worker())
    except Error:
        raise
    except ValueError:
        return False
