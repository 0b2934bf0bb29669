"""The one thread pool on which kernels run, and how many of its threads a caller may use."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from math import ceil
from numbers import Integral
from typing import TypeVar

from mvakit.errors import Error
from mvakit.runtime import quotas

T = TypeVar("T")
R = TypeVar("R")

_BATCH_VARIABLES = (
    "OMP_NUM_THREADS",
    "SLURM_CPUS_PER_TASK",
    "NSLOTS",
    "PBS_NP",
    "LSB_DJOB_NUMPROC",
)
_MAX_THREADS = 256
_allowed: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def cores() -> int:
    """The number of cores for this job: the lowest of CPU affinity, quota and batch allocation."""
    import joblib  # which takes a tenth of a second

    texts = [os.environ.get(name, "") for name in _BATCH_VARIABLES if not _is_from_dask(name)]
    given = [int(text) for text in texts if text.isdigit()]
    return ceil(min(filter(None, [joblib.cpu_count(), quotas.cores(), *given])))


def _is_from_dask(variable: str) -> bool:
    """To start local workers, Dask sets OMP_NUM_THREADS=1 and others in the caller's process."""
    if "distributed" not in sys.modules:
        return False
    import psutil

    for_workers = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ")
    return (
        for_workers.keys() <= os.environ.keys()
        and os.environ.get(variable) == str(for_workers.get(variable))
        and variable not in psutil.Process().environ()  # as it was when the process began
    )


def count() -> int:
    """How many threads the caller may use now."""
    return _allowed.get() or cores()


@contextmanager
def limit(threads: int | None) -> Iterator[None]:
    """Set the number of threads in a `with` block. None keeps the number, and -1 is every core."""
    if threads is not None and not (isinstance(threads, Integral) and threads != 0):
        raise Error(f"The number of threads cannot be {threads!r}. Give a positive number.")
    wanted = count() if threads is None else threads if threads > 0 else cores() + 1 + threads
    token = _allowed.set(min(max(int(wanted), 1), _MAX_THREADS))
    try:
        yield
    finally:
        _allowed.reset(token)


def parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`list(map(function, items))` on up to `count()` threads, including the caller's own."""
    jobs = list(enumerate(items))
    if min(count(), len(jobs)) <= 1:
        return [function(item) for _, item in jobs]
    pending = iter(jobs)
    results: dict[int, R] = {}

    def work() -> None:
        with limit(1):
            try:
                for index, item in pending:
                    results[index] = function(item)
            finally:
                for _ in pending:  # after a failure, leave nothing for the others to start
                    pass

    futures = [_pool().submit(copy_context().run, work) for _ in range(min(count(), len(jobs)) - 1)]
    try:
        work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(len(jobs))]


def over_rows(function: Callable[[slice], R], n_rows: int, least: int = 2048) -> list[R]:
    """Split the rows into one slice per thread, of at least `least` rows, and run on each.

    The slices depend on the number of threads. So use this only for work that treats each row
    separately, and never for floating-point sums over rows.
    """
    n_slices = max(1, min(count(), n_rows // least))
    edges = [n_rows * part // n_slices for part in range(n_slices + 1)]
    return parallel(function, [slice(start, stop) for start, stop in pairwise(edges)])


def start(function: Callable[..., R], *arguments: object) -> Future[R]:
    """Call a function on another thread, without waiting for it."""
    return _pool().submit(function, *arguments)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="mvakit")  # started on demand


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
