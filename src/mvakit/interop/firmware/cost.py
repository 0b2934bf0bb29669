"""Estimates of the logic and the time that a core's circuit needs, without building it.

The coefficients are fitted to what Yosys counts: see docs/benchmarks/triggers.md.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Int64
from mvakit.interop.firmware.cores import Core, Tree, cuts_of, leaves_of, trees_of
from mvakit.predictors.binarised import Binarised
from mvakit.predictors.fixed_point import IntegerNetwork, Ports
from mvakit.predictors.forest import Forest

LUT_INPUTS = 6
_LEVEL_NS, _REGISTER_NS = 1.2, 0.2  # the delays of one adder or table, and of a pipeline stage
FASTEST_CLOCK_MHZ = 700
TREE_LEVELS = 3  # for the cuts and the choice of a leaf


class Cost(NamedTuple):
    luts: int
    cycles: int  # from the inputs to the outputs; a new event enters in every cycle
    latency_ns: float

    @classmethod
    def of(cls, luts: float, levels: int, clock_mhz: float) -> "Cost":
        cycles = max(1, ceil(levels / levels_in_a_cycle(clock_mhz)))
        return cls(ceil(luts), cycles, cycles * 1000 / clock_mhz)


def estimate(core: Core, ports: Ports) -> Cost:
    if isinstance(core, Forest):
        return cost_of_trees(list(trees_of(core)), ports)
    if isinstance(core, Binarised):
        return cost_of_bits(list(pairwise([*core.widths, core.n_outputs])), ports.clock_mhz)
    return Cost.of(*_network_cost(core), ports.clock_mhz)


def levels_in_a_cycle(clock_mhz: float) -> int:
    """How many adders or tables a signal passes between two registers."""
    return max(1, int((1000 / clock_mhz - _REGISTER_NS) / _LEVEL_NS + 1e-9))


def levels_of_sums(n_terms: list[int]) -> int:
    """The adders and tables in a row, if each layer's longest sum has this many terms.

    Beside its tree of adders, a layer has a subtraction and, unless it is the last, a limit.
    """
    return sum(max(n - 1, 0).bit_length() + 2 for n in n_terms) - 1


def split_by_sign(weights: Array) -> tuple[Int64, Int64]:
    """The powers of two to add and to subtract, as few as possible (the non-adjacent form).

    >>> split_by_sign(np.array([7, -6]))
    (array([8, 2]), array([1, 8]))
    """
    size = np.abs(weights).astype(np.int64)
    digits = (3 * size ^ size) >> 1
    added, subtracted = digits & (3 * size >> 1), digits & (size >> 1)
    return np.where(weights > 0, added, subtracted), np.where(weights > 0, subtracted, added)


def _network_cost(network: IntegerNetwork) -> tuple[float, int]:
    """The LUTs and the levels. Values that lead to no output cost nothing."""
    luts, longest = 0.0, []
    is_used = np.arange(len(network.value_bits) + network.n_outputs) >= len(network.value_bits)
    stop = len(is_used)
    for taps, weights, _, _, bits in reversed(list(network.layers)):
        start = stop - len(taps) * weights.shape[1]
        used, stop = is_used[start:stop].reshape(-1, len(taps)).T, start
        widths = network.value_bits[taps].astype(float)
        digits = np.bitwise_count(np.add(*split_by_sign(weights))).astype(float)
        is_used[taps[used @ digits.T > 0]] = True
        n_terms = (widths > 0) @ digits * used
        n_adders = np.maximum(n_terms - 1, 0)
        adder_bits = (widths @ digits * n_adders / np.maximum(n_terms, 1)).sum()
        # The more terms the taps and the units have, the more adders the sums can share.
        overlap = digits.sum() ** 2 / max(digits.any(axis=0).sum() * digits.any(axis=1).sum(), 1)
        luts += adder_bits * max(0.87 - 0.025 * np.log2(1 + overlap / 20), 0.5)
        luts += 1.05 * n_adders.sum() + (0 if bits is None else 1.9 * ((n_terms > 0) * bits).sum())
        longest.append(int(n_terms.max()))
    return luts, levels_of_sums(longest)


def cost_of_bits(shapes: list[tuple[int, int]], clock_mhz: float) -> Cost:
    """That of a binarised network whose layers have these numbers of inputs and units."""
    luts = 2 * shapes[0][0] + sum(n_units * (1.1 * n_bits + 4) for n_bits, n_units in shapes)
    groups = [ceil(n_bits / LUT_INPUTS) + 2 for n_bits, _ in shapes]
    return Cost.of(luts, 2 + levels_of_sums(groups), clock_mhz)


def cost_of_trees(trees: Sequence[tuple[int, Tree]], ports: Ports) -> Cost:
    """Each tree comes after the output to which it adds."""
    splitting = [(output, tree) for output, tree in trees if not isinstance(tree, int)]
    cuts = {cut for _, tree in splitting for cut in cuts_of(tree)}
    luts = (1.0 + (ports.bits > LUT_INPUTS))[[port for port, _ in cuts]].sum()
    for _, tree in splitting:
        leaves = np.array(leaves_of(tree)) - min(leaves_of(tree))
        common = int(np.bitwise_or.reduce(leaves))
        bits = common.bit_length() - (common & -common).bit_length() + 1
        luts += bits * (0.15 * len(cuts_of(tree)) + 1.4)  # to choose a leaf, and to add it
    longest = max(Counter(output for output, _ in splitting).values(), default=0)
    return Cost.of(luts, TREE_LEVELS + longest.bit_length(), ports.clock_mhz)


def most_trees(levels: float) -> int:
    """How many trees can be summed by a signal that passes this many adders and tables."""
    return 2 ** int(min(levels, 30) - TREE_LEVELS) - 1
