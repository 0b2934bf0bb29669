"""Where jobs run: in this process, or on the workers of a Dask cluster.

A job runs with the same number of threads in either place, so its result has the same bits.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from mvakit import threads as pool
from mvakit.errors import Error
from mvakit.extras import require
from mvakit.version import VERSION

R = TypeVar("R")

_CONNECT_SECONDS = 10
_one_job = threading.Lock()


class Executor:
    """Runs jobs one after another, each with all the threads."""

    client: Any = None

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def share(self, value: Any) -> Any:
        """What to put among a job's arguments, not nested in one, in place of a large value."""
        return value

    def run(
        self, function: Callable[..., R], jobs: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, R]]:
        """Each job's index and `function(*job)`, as they finish."""
        for index, job in enumerate(jobs):
            with _pinned(self.threads):
                result = function(*job)
            yield index, result


class _Cluster(Executor):
    def __init__(self, threads: int, client: Any) -> None:
        super().__init__(threads)
        self.client = client

    def share(self, value: Any) -> Any:
        # As a task, unlike scattered data, it is restored when the workers that held it die.
        return self._submit(_Shared(value))

    def run(
        self, function: Callable[..., R], jobs: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, R]]:
        from distributed import as_completed

        with self._explained():
            waiting = {self._submit_job(function, job): index for index, job in enumerate(jobs)}
            try:
                for future in as_completed(list(waiting), loop=self.client.loop):
                    yield waiting.pop(future), future.result()
                    future.release()
            finally:
                for future in waiting:
                    future.release()

    def _submit_job(self, function: Callable[..., Any], job: tuple[Any, ...]) -> Any:
        from distributed import Future

        shared = {place: item for place, item in enumerate(job) if isinstance(item, Future)}
        plain = [None if place in shared else item for place, item in enumerate(job)]
        call = _Job(function, plain, tuple(shared), self.threads, os.getcwd(), VERSION)
        return self._submit(call, *shared.values())

    def _submit(self, call: Callable[..., Any], *futures: Any) -> Any:
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            key = f"mvakit-{os.urandom(16).hex()}"
            return self.client.submit(call, *futures, key=key)

    @contextmanager
    def _explained(self) -> Iterator[None]:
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
class _Shared:
    """Hides a value from Dask, which would walk through its lists and dicts."""

    value: Any

    def __call__(self) -> Any:
        return self.value


@dataclass(eq=False, repr=False)
class _Job:
    function: Callable[..., Any]
    arguments: list[Any]
    shared_places: tuple[int, ...]
    threads: int
    folder: str
    version: str

    def __call__(self, *shared: Any) -> Any:
        if self.version != VERSION:
            raise Error(f"A worker has mvakit {VERSION}. Install {self.version} there too.")
        given = dict(zip(self.shared_places, shared, strict=True))
        arguments = [given.get(place, item) for place, item in enumerate(self.arguments)]
        # The working folder, BLAS's threads and PyTorch's generator belong to the whole process.
        folder = self.folder if os.path.isdir(self.folder) else "."
        with _one_job, chdir(folder), _pinned(self.threads):
            return self.function(*arguments)


@contextmanager
def _pinned(threads: int) -> Iterator[None]:
    """Set the threads of our pool, and of the numerical libraries that are loaded by now."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        if arrow := sys.modules.get("pyarrow"):
            stack.callback(arrow.set_cpu_count, arrow.cpu_count())
            arrow.set_cpu_count(threads)
        stack.enter_context(pool.limit(threads))
        stack.enter_context(threadpool_limits(threads))
        yield


@contextmanager
def open_executor(scheduler: Any = None, threads: int | None = None) -> Iterator[Executor]:
    """`scheduler` is None, the address of a Dask scheduler, or a client, which is left open."""
    with pool.limit(threads):
        if scheduler is None:
            yield Executor(pool.count())
        else:
            with _connected(scheduler) as client:
                yield _Cluster(pool.count(), client)


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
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
    """A client logs each attempt to reach a dead scheduler. `_explained` says it once."""
    return not record.exc_info
