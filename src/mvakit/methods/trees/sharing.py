"""What the threads that grow one tree share: a list of tasks, and room for histograms.

A thread keeps its nodes to itself as long as the others have work. It offers a task only when
one of them is idle, so the load balances whatever the shape of the tree.
"""

from typing import Any, NamedTuple

import numpy as np

from mvakit.arrays import Array, Int64
from mvakit.runtime.intrinsics import atomic_add, atomic_load, atomic_swap, yield_core
from mvakit.runtime.jit import inline, without_allocation
from mvakit.runtime.teams import Member

NO_SLOT = -1
ABOVE_ROOT = -1  # the node whose only child is the root

# A node is split first. Then its events are divided among its children, in one or more parts.
TASK_DTYPE = np.dtype(
    [
        ("node", "i8"),
        ("row", "i8"),  # the node's events are in this row of `Board.indices`
        ("start", "i8"),  # and begin here
        ("slot", "i8"),  # of the node's histograms, or NO_SLOT
        ("n_parts", "i8"),  # 0 until the node is split
        ("part", "i8"),
        ("part_slot", "i8"),  # for the histograms of this part of the smaller child, or NO_SLOT
    ]
)
_SLOT_DTYPE = np.dtype(
    [
        ("is_taken", "i8"),
        # The rest describes the slot's node while it is divided in several parts.
        ("n_placed", "i8", 2),  # the events that each child has got so far
        ("waiting_slot", "i8"),  # holds the sum of some finished parts
        ("n_waiting", "i8"),  # the number of those parts
    ]
)
Task = Any  # one element of TASK_DTYPE; inside a kernel its fields are attributes
_LOCK, _N_OFFERED, _N_UNFINISHED = range(3)


class Board(NamedTuple):
    counters: Int64
    offered: Array  # tasks that no thread has taken yet
    slots: Array
    histograms: Int64  # (n_slots, n_features, STRIDE, n_stats); no features if none are stored
    indices: Array  # (2, n_events); a division in parts moves events to the other row

    @classmethod
    def for_root(cls, histograms: Int64, indices: Array, n_threads: int, n_parts: int) -> "Board":
        """A board whose tasks are the parts of the root's histograms."""
        # Every thread may see the same idle ones at once, and offer each of them a task.
        offered = np.zeros(n_threads * (n_threads + 1), TASK_DTYPE)
        slots = np.zeros(len(histograms), _SLOT_DTYPE)
        stride = len(slots) // n_threads
        for part in range(n_parts):
            offered[n_parts - 1 - part] = ABOVE_ROOT, 0, 0, 1, n_parts, part, part * stride
        slots["is_taken"][[1, *range(0, n_parts * stride, stride)]] = 1
        return cls(np.array([0, n_parts, n_parts], np.int64), offered, slots, histograms, indices)


@without_allocation
def _lock(counters: Int64) -> None:
    while atomic_swap(counters, _LOCK, 1):
        yield_core()


@inline
def _unlock(counters: Int64) -> None:
    atomic_swap(counters, _LOCK, 0)


@inline
def n_idle(board: Board, member: Member) -> int:
    """The number of threads that have no task, and for which none is offered."""
    return int(member.size - atomic_load(board.counters, _N_UNFINISHED))


@without_allocation
def offer(board: Board, tasks: Array, index: int) -> None:
    """Offer a copy of `tasks[index]` to the other threads."""
    _lock(board.counters)
    board.offered[board.counters[_N_OFFERED]] = tasks[index]
    atomic_add(board.counters, _N_UNFINISHED, 1)
    atomic_add(board.counters, _N_OFFERED, 1)
    _unlock(board.counters)


@inline
def take(board: Board, tasks: Array) -> bool:
    """Wait for a task, and put it into `tasks[0]`. Returns False when the tree is finished."""
    counters, found = board.counters, False
    while not found and atomic_load(counters, _N_UNFINISHED):
        if not atomic_load(counters, _N_OFFERED):
            yield_core()
            continue
        _lock(counters)
        found = counters[_N_OFFERED] > 0
        if found:
            atomic_add(counters, _N_OFFERED, -1)
            tasks[0] = board.offered[counters[_N_OFFERED]]
        _unlock(counters)
    return found


@inline
def finish(board: Board) -> None:
    """Say that a task from `take` is done, with all that came of it and was not offered."""
    atomic_add(board.counters, _N_UNFINISHED, -1)


@without_allocation
def take_slot(board: Board, rank: int, n_threads: int) -> int:
    """A free slot, or NO_SLOT. Each thread first tries its own, which are in its core's cache."""
    n_slots, found = len(board.slots), NO_SLOT
    _lock(board.counters)
    for step in range(n_slots):
        slot = (rank * (n_slots // n_threads) + step) % n_slots
        if not board.slots[slot].is_taken:
            board.slots[slot].is_taken, found = 1, slot
            break
    _unlock(board.counters)
    return found


@without_allocation
def free_slot(board: Board, slot: int) -> None:
    if slot != NO_SLOT:
        _lock(board.counters)
        board.slots[slot].is_taken = 0
        _unlock(board.counters)


@inline
def place_events(board: Board, task: Task, side: int, child_start: int, events: Array) -> None:
    """Append one part's events to those of a child, in the other row of the indices."""
    _lock(board.counters)
    start = child_start + board.slots[task.slot].n_placed[side]
    board.slots[task.slot].n_placed[side] += len(events)
    _unlock(board.counters)
    room = board.indices[1 - task.row, start:]
    for i in range(len(events)):
        room[i] = events[i]


@without_allocation
def add_up_parts(board: Board, task: Task) -> bool:
    """Add the finished parts' histograms to this part's. Returns whether it then holds them all.

    If not, it is left for a part that finishes later.
    """
    state, n_added = board.slots[task.slot], 1
    while n_added < task.n_parts:
        _lock(board.counters)
        other, n_other = state.waiting_slot, state.n_waiting
        state.waiting_slot, state.n_waiting = task.part_slot, 0 if n_other else n_added
        _unlock(board.counters)
        if not n_other:
            return False
        own, others = board.histograms[task.part_slot].flat, board.histograms[other].flat
        for i in range(board.histograms[other].size):
            own[i] += others[i]
        free_slot(board, other)
        n_added += n_other
    state.n_placed[0] = state.n_placed[1] = 0
    return True
