"""Run jobs in this process or on the workers of a Dask cluster.

A job gets the same number of threads in either place, so its result is the same to the bit.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from mvakit.errors import Error
from mvakit.extras import require
from mvakit.runtime import reuse
from mvakit.runtime import threads as pool
from mvakit.runtime.processes import side_by_side
from mvakit.version import VERSION

R = TypeVar("R")

_CONNECT_SECONDS = 10
_job_lock = threading.Lock()


class Executor:
    """Runs jobs in this process, one after another, each with all the threads."""

    client: Any = None

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def share(self, value: Any) -> Any:
        """Send a large value to the workers once, and return a handle to it.

        Pass the handle as an argument of a job, not nested inside one. The job receives the value.
        """
        return value

    def check_workers(self, check: Callable[[], None]) -> None:
        """Call `check` on each worker that is connected now, and raise any error that it raises."""

    def run(
        self, function: Callable[..., R], jobs: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, R]]:
        """Yield the index and the result, `function(*job)`, of each job as it finishes."""
        for index, job in enumerate(jobs):
            with _limit_threads(self.threads):
                result = function(*job)
            if index == len(jobs) - 1:
                reuse.forget()
            yield index, result

    def run_small(
        self,
        function: Callable[..., R],
        jobs: Sequence[tuple[Any, ...]],
        most_at_once: int,
        meanwhile: Callable[[], object] | None = None,
    ) -> Iterator[tuple[int, R]]:
        """Like `run`, for jobs that gain little from threads. Each gets one, in its own process.

        `meanwhile` is other work that this process may do while it waits.
        """

        def work(job: tuple[Any, ...]) -> R:
            with _limit_threads(1):
                return function(*job)

        return side_by_side(work, jobs, min(self.threads, most_at_once), meanwhile)


class _DaskExecutor(Executor):
    """Runs jobs on the workers of a Dask cluster."""

    def __init__(self, threads: int, client: Any) -> None:
        super().__init__(threads)
        self.client = client

    def share(self, value: Any) -> Any:
        # Dask recomputes a task if the workers that held it die. Scattered data would be lost.
        return self._submit(_OpaqueValue(value))

    def check_workers(self, check: Callable[[], None]) -> None:
        with self._translate_errors():
            call = _DaskJob(check, [], (), self.threads, os.getcwd(), VERSION)
            # A worker that dies meanwhile passes its check on to another.
            workers = list(self.client.nthreads())
            futures = [self._submit(call, workers=[w], allow_other_workers=True) for w in workers]
            for future in futures:
                future.result()

    def run(
        self, function: Callable[..., R], jobs: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, R]]:
        from distributed import as_completed

        with self._translate_errors():
            batch = os.urandom(16).hex()
            waiting = {self._submit_job(function, job, batch): k for k, job in enumerate(jobs)}
            try:
                for future in as_completed(list(waiting), loop=self.client.loop):
                    yield waiting.pop(future), future.result()
                    future.release()
            finally:
                for future in waiting:
                    future.release()

    def run_small(
        self,
        function: Callable[..., R],
        jobs: Sequence[tuple[Any, ...]],
        most_at_once: int,
        meanwhile: Callable[[], object] | None = None,
    ) -> Iterator[tuple[int, R]]:
        return _DaskExecutor(1, self.client).run(function, jobs)

    def _submit_job(self, function: Callable[..., Any], job: tuple[Any, ...], batch: str) -> Any:
        from distributed import Future

        shared = {position: item for position, item in enumerate(job) if isinstance(item, Future)}
        plain = [None if position in shared else item for position, item in enumerate(job)]
        call = _DaskJob(function, plain, tuple(shared), self.threads, os.getcwd(), VERSION, batch)
        return self._submit(call, *shared.values())

    def _submit(self, call: Callable[..., Any], *futures: Any, **placement: Any) -> Any:
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            key = f"mvakit-{os.urandom(16).hex()}"
            return self.client.submit(call, *futures, key=key, **placement)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker:
            raise Error(
                "Every worker that took one of the jobs died, most likely for lack of memory. "
                "Give the workers more, and go on with --resume."
            ) from None
        except (CancelledError, CommClosedError) as error:
            raise Error(
                f"The Dask scheduler went away or cancelled a job ({error}). "
                "Start it again, and go on with --resume."
            ) from None


@dataclass(eq=False, repr=False)
class _OpaqueValue:
    """Wraps a value so that Dask does not search its lists and dicts for tasks."""

    value: Any

    def __call__(self) -> Any:
        return self.value


@dataclass(eq=False, repr=False)
class _DaskJob:
    """A call to make on a worker, with the caller's thread count and working folder."""

    function: Callable[..., Any]
    arguments: list[Any]
    shared_positions: tuple[int, ...]
    threads: int
    folder: str
    version: str
    batch: str = ""  # the same for the jobs that were submitted together

    def __call__(self, *shared: Any) -> Any:
        if self.version != VERSION:
            raise Error(f"A worker has mvakit {VERSION}. Install {self.version} there too.")
        given = dict(zip(self.shared_positions, shared, strict=True))
        arguments = [given.get(position, item) for position, item in enumerate(self.arguments)]
        # One job at a time: the working folder, BLAS's threads and PyTorch's random generator
        # are shared by the whole process.
        folder = self.folder if os.path.isdir(self.folder) else "."
        with _job_lock, chdir(folder), _limit_threads(self.threads), reuse.sharing(self.batch):
            return self.function(*arguments)


@contextmanager
def _limit_threads(threads: int) -> Iterator[None]:
    """Set the threads of our pool, and of the numerical libraries that are loaded by now."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        if arrow := sys.modules.get("pyarrow"):
            stack.callback(arrow.set_cpu_count, arrow.cpu_count())
            arrow.set_cpu_count(threads)
        stack.enter_context(pool.limit(threads))
        stack.enter_context(_numerical_libraries(len(sys.modules)).limit(limits=threads))
        yield


@lru_cache(maxsize=1)
def _numerical_libraries(n_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small job, so it is repeated only after an import."""
    return ThreadpoolController()


@contextmanager
def open_executor(scheduler: Any = None, threads: int | None = None) -> Iterator[Executor]:
    """Yield an executor for this process if `scheduler` is None, and otherwise for Dask.

    `scheduler` is the address of a Dask scheduler, or a client. A client is left open.
    """
    with pool.limit(threads), reuse.sharing(os.urandom(16).hex()), ExitStack() as stack:
        stack.callback(reuse.forget)
        if scheduler is None:
            yield Executor(pool.count())
        else:
            with _connect(scheduler) as client:
                yield _DaskExecutor(pool.count(), client)


@contextmanager
def _connect(scheduler: Any) -> Iterator[Any]:
    distributed = require("distributed", "Running on a cluster")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler:
        raise Error(f"The scheduler cannot be {scheduler!r}. Give an address or a Dask client.")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise Error(
            f"Cannot reach a Dask scheduler at {scheduler!r} ({error}). "
            "Give the address that it printed, such as tcp://127.0.0.1:8786."
        ) from None
    log = logging.getLogger("distributed.client")
    log.addFilter(_has_no_traceback)
    try:
        yield client
    finally:
        client.close()
        log.removeFilter(_has_no_traceback)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Drop the tracebacks of attempts to reconnect. `_translate_errors` reports the fault once."""
    return not record.exc_info
