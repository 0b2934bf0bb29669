"""The one thread pool on which kernels run, and how many of its threads a caller may use."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import TypeVar

from mvakit.errors import Error

T = TypeVar("T")
R = TypeVar("R")

_BATCH_VARIABLES = (
    "OMP_NUM_THREADS",
    "SLURM_CPUS_PER_TASK",
    "NSLOTS",
    "PBS_NP",
    "LSB_DJOB_NUMPROC",
)
_CGROUP = Path("/sys/fs/cgroup")
_MOST_THREADS = 256
_allowed: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def cores() -> int:
    """The cores given to this job: the least of its affinity, its quota and the batch system's."""
    found = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    found += [int(v) for name in _BATCH_VARIABLES if (v := os.environ.get(name, "")).isdigit()]
    return min(filter(None, [*found, _quota()]), default=1)


def _quota() -> int | None:
    """A container's share of the processors, rounded up, under either version of cgroups."""
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):
            words = " ".join((_CGROUP / name).read_text() for name in names).split()
            allowed, period = map(int, words)
            return -(-allowed // period) if allowed > 0 else None
    return None


def count() -> int:
    """How many threads the caller may use now."""
    return _allowed.get() or cores()


@contextmanager
def limit(threads: int | None) -> Iterator[None]:
    """Use this many threads inside. None keeps the present number, and -1 is every core."""
    if threads is not None and not (isinstance(threads, Integral) and threads != 0):
        raise Error(f"The number of threads cannot be {threads!r}. Give a positive number.")
    wanted = count() if threads is None else threads if threads > 0 else cores() + 1 + threads
    token = _allowed.set(min(max(int(wanted), 1), _MOST_THREADS))
    try:
        yield
    finally:
        _allowed.reset(token)


def parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over items on up to `count()` threads, the caller's among them. Results keep order."""
    jobs = list(enumerate(items))
    if min(count(), len(jobs)) <= 1:
        return [function(item) for _, item in jobs]
    waiting = iter(jobs)
    results: dict[int, R] = {}

    def work() -> None:
        with limit(1):
            try:
                for index, item in waiting:
                    results[index] = function(item)
            finally:
                for _ in waiting:  # after a failure, leave nothing for the others to start
                    pass

    helpers = [_pool().submit(work) for _ in range(min(count(), len(jobs)) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return [results[index] for index in range(len(jobs))]


def over_rows(function: Callable[[slice], R], n_rows: int, least: int = 2048) -> list[R]:
    """Run on one slice of the rows a thread. For work on each row alone, never for sums."""
    parts = max(1, min(count(), n_rows // least))
    edges = [n_rows * part // parts for part in range(parts + 1)]
    return parallel(function, [slice(start, stop) for start, stop in pairwise(edges)])


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="mvakit")  # started on demand


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
