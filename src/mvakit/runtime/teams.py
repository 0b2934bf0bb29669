"""Threads that run one kernel together, again and again, without sleeping in between.

Waking a thread takes a tenth of a millisecond or more, which is as long as a small tree takes to
grow. So the helpers of a team wait inside the kernel for a few milliseconds, in case it is called
again. While they wait they yield their core to any thread that wants it.
"""

from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Int64
from mvakit.runtime import threads
from mvakit.runtime.intrinsics import atomic_add, atomic_load, atomic_swap, yield_core
from mvakit.runtime.jit import inline

_YIELDS_BEFORE_SLEEP = 10_000
_ABANDONED = 1 << 62  # more jobs than any call has


class Member(NamedTuple):
    """The first argument of a team's kernel."""

    rank: int  # 0 is the caller's thread, and the others are helpers
    size: int  # of the team
    turn: int  # the number of this call
    latest_turn: Int64  # (1,): the latest call that has begun
    jobs: Int64  # (2,): how many of this call's jobs are taken, and how many are done


class Team:
    """The caller's thread and `size - 1` helpers. A `with` block dismisses them at its end.

    A kernel starts with `begin(member)` and ends with `linger(member)`. A helper may come late or
    not at all, so the members take their work from a common list, such as that of `next_job`.
    """

    def __init__(self, size: int) -> None:
        self.size, self._turn, self._latest_turn = size, 0, np.zeros(1, np.int64)
        self._call: tuple[Member, Any, tuple[Any, ...]] | None = None
        self._helpers: dict[int, Future[None]] = {}
        self._failure: Exception | None = None

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def run(self, kernel: Any, *arguments: Any) -> None:
        """Call `kernel(member, *arguments)` on all threads, and wait for the caller's alone."""
        self._turn += 1
        leader = Member(0, self.size, self._turn, self._latest_turn, np.zeros(2, np.int64))
        self._call = leader, kernel, arguments
        for rank in range(1, self.size):
            if rank not in self._helpers or self._helpers[rank].done():
                self._helpers[rank] = threads.start(self._help, rank, self._latest_turn)
        self._take_part(leader, kernel, arguments)
        if self._failure:
            raise self._failure

    def dismiss(self) -> None:
        """Let the helpers sleep until the next call."""
        self._call, self._helpers = None, {}
        self._latest_turn[0] = self._turn + 1
        self._latest_turn = np.zeros(1, np.int64)

    def _help(self, rank: int, latest_turn: Int64) -> None:
        """Join each new call, until the wait for one is in vain or the team is dismissed."""
        turn = 0
        while call := self._call:
            leader, kernel, arguments = call
            if leader.turn == turn or leader.latest_turn is not latest_turn:
                return
            turn = leader.turn
            self._take_part(Member(rank, *leader[1:]), kernel, arguments)

    def _take_part(self, member: Member, kernel: Any, arguments: tuple[Any, ...]) -> None:
        try:
            kernel(member, *arguments)
        except Exception as error:  # such as a lack of memory
            self._failure = error
            member.jobs[1] = _ABANDONED  # or the others would wait for its job for ever


@inline
def begin(member: Member) -> None:
    """Call the helpers. Python is free for them only now that the caller is in the kernel."""
    if member.rank == 0:
        atomic_swap(member.latest_turn, 0, member.turn)


@inline
def next_job(member: Member, n_jobs: int, previous: int) -> int:
    """The number of a job that nobody has taken, or -1 once all are done.

    `previous` is the job that this thread has just done, or -1 at the start.
    """
    if previous >= 0:
        atomic_add(member.jobs, 1, 1)
    job: int = atomic_add(member.jobs, 0, 1)
    while job >= n_jobs > atomic_load(member.jobs, 1):
        yield_core()
    return job if job < n_jobs else -1


@inline
def linger(member: Member) -> None:
    for _ in range(_YIELDS_BEFORE_SLEEP if member.rank else 0):
        if atomic_load(member.latest_turn, 0) > member.turn:
            break
        yield_core()
