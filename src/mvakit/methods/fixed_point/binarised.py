"""Binarised networks on integer codes. Their cost follows from their sizes, before any training."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Bool
from mvakit.interop.firmware.cost import Cost, cost_of_bits
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.fixed_point.ports import ports_for_cuts
from mvakit.predictors.binarised import Binarised
from mvakit.predictors.links import with_probabilities

_FEWEST_UNITS = 4
_BITS_A_UNIT = 6  # the input bits shrink no faster than this many for each hidden unit
_SHRINKING = 0.97
_SHARES_OF_THE_BUDGET = (3, 1, 1 / 3, 1 / 9)
_SHARES_OF_THE_FULL_SIZE = (1, 1 / 3, 1 / 9, 1 / 27)


class Sizes(NamedTuple):
    input_bits: int  # for each feature
    hidden: tuple[int, ...]

    def smaller(self, n_features: int) -> Iterator["Sizes"]:
        """These sizes, and ever smaller ones."""
        factor = 1.0
        while True:
            hidden = [min(n, max(round(factor * n), _FEWEST_UNITS)) for n in self.hidden]
            useful = _BITS_A_UNIT * factor * max(self.hidden, default=0) / n_features
            bits = np.clip(round(max(factor * self.input_bits, useful)), 1, self.input_bits)
            yield (sizes := Sizes(int(bits), tuple(hidden)))
            if sizes.input_bits == 1 and max(sizes.hidden, default=0) <= _FEWEST_UNITS:
                return
            factor *= _SHRINKING

    def cost(self, data: TrainingSet, n_missing: int, clock_mhz: float) -> Cost:
        """At most. Each of the `n_missing` features with missing values has one more bit."""
        n_bits = self.input_bits * data.x.shape[1] + n_missing
        n_outputs = data.n_classes if data.n_classes > 2 else 1
        return cost_of_bits(list(pairwise([n_bits, *self.hidden, n_outputs])), clock_mhz)


def smallest_cost(full: Sizes, data: TrainingSet, clock_mhz: float) -> Cost:
    *_, smallest = full.smaller(data.x.shape[1])
    return smallest.cost(data, int(np.isnan(data.x.min(axis=0)).sum()), clock_mhz)


def binarised_designs(
    train: Callable[[Sizes, TrainingSet], Binarised],
    full: Sizes,
    data: TrainingSet,
    held_out: Bool,
    budget: Budget,
) -> list[Design]:
    """`train` gives a network of the log-odds."""
    ports = ports_for_cuts(data, budget.clock_mhz)
    n_missing = int(ports.lowest.sum())
    costs = {
        sizes: sizes.cost(data, n_missing, budget.clock_mhz)
        for sizes in full.smaller(data.x.shape[1])
    }
    in_time = [s for s, cost in costs.items() if replace(budget, luts=inf).allows(cost)]
    largest = costs[in_time[0]].luts
    if budget.usable_luts < largest:
        targets = [share * budget.usable_luts for share in _SHARES_OF_THE_BUDGET]
    else:
        targets = [share * largest for share in _SHARES_OF_THE_FULL_SIZE]
    chosen = [next((s for s in in_time if costs[s].luts <= luts), in_time[-1]) for luts in targets]
    codes = ports.score(data.x)
    # With NaN in place of its code, a missing value gets a bit of its own.
    coded = replace(data, x=np.where(codes < ports.lowest, np.nan, codes), validation=held_out)
    judged = data.take(held_out) if held_out.any() else data
    designs = []
    for sizes in dict.fromkeys(chosen):
        network = train(sizes, coded)
        steps, ones = network.scale, np.ones(network.n_outputs)
        core = replace(
            network, cuts=network.cuts.clip(0), scale=ones, bias=np.rint(network.bias / steps)
        )
        loss = _brier_loss(with_probabilities(network).score(ports.score(judged.x)), judged)
        designs.append(Design.of(ports, core, steps, 0 * ones, loss))
    unit = abs(min(design.loss for design in designs)) or 1.0
    return [design._replace(loss=design.loss / unit) for design in designs]


def _brier_loss(scores: np.ndarray, data: TrainingSet) -> float:
    truth = data.y[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
    return float(np.average(np.square(scores - truth).sum(axis=1), weights=data.w))
