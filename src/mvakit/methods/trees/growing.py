"""Growing trees, each on several threads.

Each thread grows a subtree depth first. When another is idle, it gives away its largest waiting
node or, if it has none, a part of the events of its current one. All sums are integers, so the
tree does not depend on who did what.
"""

import math
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Int64, UInt8
from mvakit.methods.trees import sharing
from mvakit.methods.trees.histograms import fill_histograms, subtract_histograms
from mvakit.methods.trees.intrinsics import STRIDE
from mvakit.methods.trees.nodes import (
    NODE_DTYPE,
    SQUARED_ERROR,
    BinnedEvents,
    BinnedTree,
    GrowthParams,
    max_descendants,
)
from mvakit.methods.trees.routing import partition
from mvakit.methods.trees.sharing import ABOVE_ROOT, NO_SLOT, TASK_DTYPE, Board, Task
from mvakit.methods.trees.splitting import SplitBuffers, make_root, new_buffers, split_node
from mvakit.methods.trees.sums import StatUnits, units_for
from mvakit.runtime import threads
from mvakit.runtime.jit import awaits_caching, inline, kernel, without_allocation
from mvakit.runtime.teams import Member, Team, begin, linger

_CODES_A_THREAD = 1 << 18  # events times features, for each thread beyond the second
_MAX_HISTOGRAM_SIZE = 1 << 21  # a node's histograms are stored only up to this many integers
_MIN_EVENTS_TO_SUBTRACT = 200  # with fewer, filling a histogram is as fast as subtracting
_MIN_EVENTS_A_PART = 2000  # with fewer, adding up the parts' histograms takes too long
_MIN_EVENTS_TO_OFFER = 40


class _Tree(NamedTuple):
    """A tree while it grows, and what it grows from."""

    nodes: Array
    sums: Int64
    sample_indices: Array
    events: BinnedEvents
    units: StatUnits
    params: GrowthParams


class Grower:
    """Grows trees on the same events, whose statistics and `gain_noise` may change between them.

    Its `team` waits a moment for the next tree, unless it is dismissed.
    """

    def __init__(self, events: BinnedEvents, params: GrowthParams) -> None:
        self.events, self.params = events, params
        (n_events, n_features), n_stats = events.by_row.shape, events.stats.shape[1]
        self.team = Team(min(threads.count(), 2 + n_events * n_features // _CODES_A_THREAD))
        # If a node stores all its histograms, those of its larger child follow by subtraction.
        # That pays only when a good part of the features is tried at each node.
        self._stores_histograms = (
            3 * params.max_features > n_features
            and n_features * STRIDE * n_stats <= _MAX_HISTOGRAM_SIZE
        )
        n_halvings = int(math.log2(1 + n_events / _MIN_EVENTS_TO_SUBTRACT)) + 1
        n_slots = self.team.size * (min(params.max_depth, n_halvings) + 2)
        shape = n_slots, n_features if self._stores_histograms else 0, STRIDE, n_stats
        self._histograms = np.empty(shape, np.int64)
        self._indices = np.empty((2, n_events), np.uint32)

    def grow(self, sample_indices: Array, units: StatUnits, seed: int) -> BinnedTree:
        """Grow a tree on the events with these indices."""
        count, params = len(sample_indices), self.params
        nodes = np.zeros(1 + max_descendants.py_func(count, 0, params), NODE_DTYPE)
        nodes["seed"][0] = seed
        sums = np.empty((len(nodes), self.events.stats.shape[1]), np.int64)
        n_parts = max(count // _MIN_EVENTS_A_PART, 1) if self._stores_histograms else 1
        size = self.team.size
        board = Board.for_root(self._histograms, self._indices, size, min(n_parts, size))
        self.team.run(_grow, board, _Tree(nodes, sums, sample_indices, self.events, units, params))
        return BinnedTree(nodes, sums, units).select(nodes["count"] > 0)


def grow(
    events: BinnedEvents, sample_indices: Array, units: StatUnits, params: GrowthParams, seed: int
) -> BinnedTree:
    """Grow a single tree."""
    grower = Grower(events, params)
    with grower.team:
        return grower.grow(sample_indices, units, seed)


def is_compiled() -> bool:
    """Whether nothing would be gained by calling `compile_kernels` in another process."""
    return not awaits_caching(_grow)


def compile_kernels() -> None:
    """Grow a tree on one event."""
    codes, stats = np.ones((1, 1), np.uint8), np.ones((1, 2), np.int64)
    events = BinnedEvents(codes, codes, np.zeros(1, bool), np.zeros(1, np.int8), stats)
    params = GrowthParams(SQUARED_ERROR, max_depth=1, min_samples_leaf=1, max_features=1)
    with threads.limit(1):
        grow(events, np.zeros(1, np.uint32), units_for(1, 1.0, 1.0), params, seed=0)


@kernel
def _grow(member: Member, board: Board, tree: _Tree) -> None:
    """One thread's share of a tree. All its memory is allocated before it takes a task."""
    begin(member)
    buffers = new_buffers(tree.events.by_row.shape[1], tree.sums.shape[1])
    spare_indices = np.empty(len(tree.sample_indices), np.uint32)
    stack = np.empty(64, TASK_DTYPE)
    while sharing.take(board, stack):
        _grow_depth_first(member, board, tree, stack, buffers, spare_indices)
        sharing.finish(board)
    linger(member)


@without_allocation
def _grow_depth_first(
    member: Member,
    board: Board,
    tree: _Tree,
    stack: Array,
    buffers: SplitBuffers,
    spare_indices: Array,
) -> None:
    """Do the task `stack[0]` and all that follow from it, except what is given away.

    The smaller child is always split first, which keeps the stack short.
    """
    nodes, top = tree.nodes, 0
    while top >= 0:
        is_large = top and nodes[stack[0].node].count >= _MIN_EVENTS_TO_OFFER
        if is_large and sharing.n_idle(board, member) > 0:
            sharing.offer(board, stack, 0)
            for position in range(top):
                stack[position] = stack[position + 1]
            top -= 1
        task = stack[top]
        if not task.n_parts:
            if not _split(board, tree, task, buffers):
                sharing.free_slot(board, task.slot)
                top -= 1
                continue
            _plan_parts(member, board, nodes, stack, top)
        if not _divide(board, tree, task, spare_indices, buffers.bin_order):
            top -= 1
        elif task.node == ABOVE_ROOT:
            _begin_at_root(board, tree, task)
        else:
            _go_to_children(board, nodes, stack, top)
            top += 1


@inline
def _split(board: Board, tree: _Tree, task: Task, buffers: SplitBuffers) -> bool:
    """Split the task's node. Returns whether it has children that may be split in turn."""
    node = tree.nodes[task.node]
    histograms = board.histograms[task.slot]
    was_split: bool = split_node(
        tree.nodes,
        tree.sums,
        task.node,
        histograms[: 0 if task.slot == NO_SLOT else len(histograms)],
        board.indices[task.row, task.start : task.start + node.count],
        tree.events,
        tree.units,
        tree.params,
        buffers,
    )
    return was_split and node.depth + 1 < tree.params.max_depth


@inline
def _plan_parts(member: Member, board: Board, nodes: Array, stack: Array, top: int) -> None:
    """Make the task on top the first part of its node's division, and offer any others."""
    task = stack[top]
    node = nodes[task.node]
    task.n_parts, task.part, task.part_slot = 1, 0, NO_SLOT
    larger = max(nodes[node.left].count, nodes[node.left + 1].count)
    if task.slot == NO_SLOT or not board.histograms.size or larger < _MIN_EVENTS_TO_SUBTRACT:
        return
    wanted = min(1 + sharing.n_idle(board, member), node.count // _MIN_EVENTS_A_PART)
    # A part can only be offered once their number is known, and each needs a slot. The slots wait
    # in the tasks above the top.
    n_parts = 0
    while n_parts < max(min(wanted, len(stack) - top), 1):
        slot = sharing.take_slot(board, (member.rank + n_parts) % member.size, member.size)
        if slot == NO_SLOT:
            break
        stack[top + n_parts] = stack[top]
        stack[top + n_parts].part, stack[top + n_parts].part_slot = n_parts, slot
        n_parts += 1
    for part in range(n_parts):
        stack[top + part].n_parts = n_parts
        if part:
            sharing.offer(board, stack, top + part)


@inline
def _divide(
    board: Board, tree: _Tree, task: Task, spare_indices: Array, spare_codes: UInt8
) -> bool:
    """Send this part's events to the children, and fill the smaller child's histograms.

    Returns whether all parts are done.
    """
    events, is_root = tree.events, task.node == ABOVE_ROOT
    node = tree.nodes[task.node]
    count = len(tree.sample_indices) if is_root else node.count
    first, stop = count * task.part // task.n_parts, count * (task.part + 1) // task.n_parts
    smaller = indices = board.indices[task.row, task.start + first : task.start + stop]
    if is_root:
        given = tree.sample_indices[first:stop]
        for i in range(len(indices)):
            indices[i] = given[i]
    else:
        n_left = partition(node, events.by_column, indices, spare_indices, spare_codes)
        left, right = indices[:n_left], indices[n_left:]
        smaller = right if _smaller_side(tree.nodes, task) else left
        if task.n_parts > 1:
            sharing.place_events(board, task, 0, task.start, left)
            sharing.place_events(board, task, 1, task.start + tree.nodes[node.left].count, right)
    if task.part_slot != NO_SLOT and board.histograms.size:
        histograms = board.histograms[task.part_slot]
        fill_histograms(histograms, events.by_row, events.by_column, events.stats, smaller)
    return task.n_parts == 1 or sharing.add_up_parts(board, task)


@inline
def _smaller_side(nodes: Array, task: Task) -> int:
    """0 is left, and 1 is right."""
    left = nodes[task.node].left
    return 1 if nodes[left + 1].count < nodes[left].count else 0


@inline
def _begin_at_root(board: Board, tree: _Tree, task: Task) -> None:
    sharing.free_slot(board, task.slot)
    task.node, task.slot, task.n_parts = 0, task.part_slot, 0
    for stat in range(tree.sums.shape[1]):
        total = 0
        if board.histograms.size:
            for code in range(256):
                total += board.histograms[task.slot, 0, code, stat]
        else:
            for event in tree.sample_indices:
                total += tree.events.stats[event, stat]
        tree.sums[0, stat] = total
    make_root(tree.nodes[0], tree.sums[0], tree.units, tree.params)


@inline
def _go_to_children(board: Board, nodes: Array, stack: Array, top: int) -> None:
    """The larger child takes its parent's place, and the smaller goes on top of it."""
    task = stack[top]
    if task.part_slot == NO_SLOT:
        sharing.free_slot(board, task.slot)
        task.slot = NO_SLOT
    else:
        subtract_histograms(board.histograms[task.slot], board.histograms[task.part_slot])
    left, start, side = nodes[task.node].left, task.start, _smaller_side(nodes, task)
    task.row, task.n_parts = 1 - task.row if task.n_parts > 1 else task.row, 0
    stack[top + 1] = stack[top]
    stack[top + 1].slot = task.part_slot
    for child, its_side in ((task, 1 - side), (stack[top + 1], side)):
        child.node, child.start = left + its_side, start + its_side * nodes[left].count
