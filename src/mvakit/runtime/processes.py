"""Run jobs side by side in copies of this process, for work that threads cannot share.

Threads gain nothing where Python itself takes the time, as in small networks and in drawing. A
forked copy starts within milliseconds, and has the events and every imported module already.

A copy must not use the threads of OpenMP or a GPU, which do not survive a fork. Only Linux forks
safely, and only before CUDA has begun. Otherwise the jobs run one after another.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TypeVar

from mvakit.errors import Error

T = TypeVar("T")
R = TypeVar("R")

_OPEN_FILES = Path("/proc/self/fd")
_inherited: list[Callable[[int], Any]] = []  # in a copy: the function that does its jobs
_shown_warnings: dict[Any, Any] = {}


def side_by_side(
    function: Callable[[T], R],
    jobs: Sequence[T],
    n_processes: int,
    meanwhile: Callable[[], object] | None = None,
) -> Iterator[tuple[int, R]]:
    """Yield the index of each job, and `function(job)`, as it finishes.

    Results must survive pickling, but the jobs need not. A job's errors and warnings are raised
    here. This process calls `meanwhile` once, while the copies work on their first jobs.
    """
    size, others = min(n_processes, len(jobs)), set(multiprocessing.active_children())
    pool, futures, finished = None, {}, False
    try:
        if size > 1 and _can_fork():
            with suppress(OSError), _quietly():  # the system may allow no more processes
                context, work = multiprocessing.get_context("fork"), lambda k: function(jobs[k])
                pool = ProcessPoolExecutor(size, context, _become_a_copy, (work,))
                futures = {pool.submit(_do_job, index): index for index in range(len(jobs))}
        if not futures:
            yield from enumerate(map(function, jobs))
            return
        if meanwhile:
            meanwhile()
        for future in as_completed(futures):
            result, caught = future.result()
            for warning in caught:
                warnings.warn_explicit(*warning, registry=_shown_warnings)
            yield futures[future], result
        finished = True
    except BrokenProcessPool:
        raise Error(
            "A process that took one of the jobs died, most likely for lack of memory. "
            "Ask for more memory or fewer --threads, and go on with --resume."
        ) from None
    finally:
        if pool and not finished:  # nobody will need the results of the jobs that still run
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
        if pool:
            pool.shutdown()


def in_background(function: Callable[[], object]) -> None:
    """Call a function in a copy, if one can be made. Nobody waits for it."""

    def work() -> None:
        _become_a_copy()
        function()

    if _can_fork():
        with suppress(OSError), _quietly():
            multiprocessing.get_context("fork").Process(target=work, daemon=True).start()


def _can_fork() -> bool:
    """A caller that uses threads of its own, as Dask's workers do, may hold locks in them."""
    return (
        sys.platform == "linux"
        and threading.current_thread() is threading.main_thread()
        and not multiprocessing.current_process().daemon
        and not _has_begun_cuda()
    )


def _has_begun_cuda() -> bool:
    """Any library that has so much as asked for a GPU keeps the driver's devices open."""
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        return True
    for descriptor in _OPEN_FILES.glob("*"):
        with suppress(OSError):
            if os.readlink(descriptor).startswith(("/dev/nvidia", "/dev/kfd")):
                return True
    return False


def _quietly() -> AbstractContextManager[Any]:
    """Python warns of forking beside other threads. Ours are idle, and hold no lock."""
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)


def _become_a_copy(work: Callable[[int], Any] | None = None) -> None:
    """A copy leaves interrupts to its parent, and ends with it even if that is killed."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.freeze()  # collecting would touch every object, and so copy all memory
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    _inherited[:] = filter(None, [work])


def _do_job(index: int) -> tuple[Any, list[tuple[str, type[Warning], str, int]]]:
    with warnings.catch_warnings(record=True) as caught:
        result = _inherited[0](index)
    return result, [(str(w.message), w.category, w.filename, w.lineno) for w in caught]
