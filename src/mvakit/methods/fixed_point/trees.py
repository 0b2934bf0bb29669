"""Boosted trees on integer codes, whose leaves are rounded as they grow.

A tree's leaves are rounded to so coarse a step that most of them become -1, 0 or 1 steps. Cuts
between equal leaves then vanish, and the later trees correct the rounding of the earlier ones.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from mvakit.arrays import Array, Bool, Float64, Int8
from mvakit.interop.firmware.cores import Tree, cuts_of, leaves_of, trees_of
from mvakit.interop.firmware.cost import TREE_LEVELS, Cost, cost_of_trees, most_trees
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.fixed_point.ports import narrowed, ports_for_cuts
from mvakit.methods.trees.assembly import to_forest
from mvakit.methods.trees.binning import BinnedFeatures
from mvakit.methods.trees.booster import Booster, BoostingParams
from mvakit.methods.trees.losses import Loss
from mvakit.methods.trees.nodes import BinnedEvents, GrowthParams
from mvakit.predictors.fixed_point import Ports
from mvakit.predictors.forest import Forest
from mvakit.predictors.trees.assemble import TreeArrays, assemble

_FINEST_STEP = 2.0**-10  # of the log-odds, or of the standardised target
_COARSEST_STEP, _STEP_WITH_LUTS_TO_SPARE = 2.0, 0.25  # over the RMS of a tree's leaves
_LUTS_A_COARSE_TREE = 30
_FEWEST_LUTS = 30  # for each output
_SHARES_OF_THE_BUDGET = (2, 1, 1 / 2, 1 / 4, 1 / 8)
_LUTS_WITHOUT_A_BUDGET = (inf, 16_000, 8000, 4000, 2000, 1000, 500)
# An output needs more LUTs than these for the depths 1, 2, ... 6, which is then no limit.
_LUTS_FOR_A_DEPTH = (0, 0, 150, 500, 8000, 25_000)


def smallest_cost(n_outputs: int, clock_mhz: float) -> Cost:
    return Cost.of(_FEWEST_LUTS * n_outputs, TREE_LEVELS + 1, clock_mhz)


@dataclass(frozen=True)
class IntegerBoosting:
    """The estimator's options, which are upper limits here. It predicts centre + scale * raw."""

    loss: Loss
    y: Array
    centre: float
    scale: float
    growth: GrowthParams
    boosting: BoostingParams
    chooses_rate: bool
    monotonic_cst: Int8
    max_bins: int
    max_rounds: int
    patience: int

    def designs(
        self, data: TrainingSet, held_out: Bool, budget: Budget, rng: np.random.Generator
    ) -> list[Design]:
        ports = ports_for_cuts(data, budget.clock_mhz)
        coded = replace(data, x=ports.score(data.x))
        sizes = [share * budget.usable_luts for share in _SHARES_OF_THE_BUDGET]
        designs = [
            self._design(coded, ports, held_out, budget.levels, luts, rng)
            for luts in (_LUTS_WITHOUT_A_BUDGET if budget.luts == inf else sizes)
        ]
        unit = abs(min(design.loss for design in designs)) or 1.0
        return [design._replace(loss=design.loss / unit) for design in designs]

    def _design(
        self,
        coded: TrainingSet,
        ports: Ports,
        held_out: Bool,
        levels: float,
        luts: float,
        rng: np.random.Generator,
    ) -> Design:
        """Boost until the LUTs or the time are spent, or the validation loss stops falling."""
        n_outputs = self.loss.n_outputs
        max_rounds = min(self.max_rounds, most_trees(levels))
        booster, bins = self._booster(coded, held_out, luts / n_outputs, max_rounds, rng)
        trees: list[tuple[int, Tree]] = []

        def is_too_costly(n_rounds: int) -> bool:
            return cost_of_trees(trees[: n_rounds * n_outputs], ports).luts > luts

        n_rounds, best = 0, 0
        while n_rounds < min(max_rounds, best + self.patience) and not is_too_costly(n_rounds):
            n_rounds = min(n_rounds + n_rounds // 4 + 8, max_rounds)
            booster.run(n_rounds)
            values = [np.rint(value / _FINEST_STEP) for value in booster.values[len(trees) :]]
            added = to_forest(booster.trees[len(trees) :], values, bins, [0] * n_outputs, n_outputs)
            trees += [(output, _simplified(tree)) for output, tree in trees_of(added)]
            losses = np.array(booster.losses)[:, int(held_out.any())]
            best = int(losses.argmin()) + 1
        affordable = bisect_left(range(1, n_rounds + 1), True, key=is_too_costly)
        best = int(losses[: max(affordable, 1)].argmin()) + 1
        kept = trees[: best * n_outputs]
        used = np.isin(np.arange(ports.n_outputs), [cut[0] for _, t in kept for cut in cuts_of(t)])
        return Design.of(
            narrowed(ports, ports.bits * used),
            _forest(kept, ports.n_outputs, np.rint(booster.baseline / _FINEST_STEP)),
            np.full(n_outputs, _FINEST_STEP * self.scale),
            np.full(n_outputs, self.centre),
            losses[best - 1],
        )

    def _booster(
        self,
        coded: TrainingSet,
        held_out: Bool,
        luts: float,
        n_rounds: int,
        rng: np.random.Generator,
    ) -> tuple[Booster, BinnedFeatures]:
        """Fewer LUTs are best spent on shallower trees, fewer thresholds and larger steps."""
        growth, boosting = self.growth, self.boosting
        if luts < _LUTS_FOR_A_DEPTH[-1]:
            depth = bisect_left(_LUTS_FOR_A_DEPTH, luts)
            growth = growth._replace(max_depth=min(growth.max_depth, depth))
        if self.chooses_rate:
            rate = np.clip(max(14 / np.sqrt(luts), 10 / n_rounds), boosting.learning_rate, 0.8)
            boosting = replace(boosting, learning_rate=float(rate))
        bins = BinnedFeatures.from_data(coded, int(min(max(np.sqrt(luts), 16), self.max_bins)), rng)
        no_stats = np.empty((0, 2), np.int64)
        events = BinnedEvents(
            bins.by_row, bins.by_column, bins.categorical, self.monotonic_cst, no_stats
        )
        arguments = events, self.y, coded.w, held_out, self.loss, growth, boosting, rng
        booster = _RoundingBooster(*arguments)
        spare = n_rounds * _LUTS_A_COARSE_TREE / luts  # below 1 if the rounds run out first
        booster.coarseness = max(min(spare, 1) * _COARSEST_STEP, _STEP_WITH_LUTS_TO_SPARE)
        return booster, bins


class _RoundingBooster(Booster):
    coarseness: float  # the step of a tree's leaves, over their RMS

    def _leaf_values(self, nodes: Array) -> Array:
        rate, counts = self.params.learning_rate, nodes["count"] * (nodes["feature"] < 0)
        values = rate * super()._leaf_values(nodes)
        rms = np.sqrt(counts @ values**2 / max(counts.sum(), 1))
        step = 2.0 ** round(np.log2(max(self.coarseness * rms, _FINEST_STEP)))
        # A tree that is rounded to nothing would be grown again and again.
        if 2 * counts @ np.square(np.rint(values / step) * step - values) > counts @ values**2:
            step = max(step / 2, _FINEST_STEP)
        return np.rint(values / step) * step / rate


def _simplified(tree: Tree) -> Tree:
    """Without the cuts that make no difference."""
    if isinstance(tree, int):
        return tree
    left, right = _simplified(tree.left), _simplified(tree.right)
    return left if left == right else tree._replace(left=left, right=right)


def _forest(trees: list[tuple[int, Tree]], n_ports: int, baseline: Float64) -> Forest:
    """Each tree's lowest leaf moves into the constant, so that the adders need no sign."""
    base, arrays = baseline.copy(), []
    for output, tree in trees:
        base[output] += (lowest := min(leaves_of(tree)))
        nodes, rows = [tree], []
        for node in nodes:  # which grows on the way
            if isinstance(node, int):
                rows.append((-1, 0, 0, 0, node - lowest))
            else:
                rows.append((node.port, node.threshold, len(nodes), len(nodes) + 1, 0))
                nodes += [node.left, node.right]
        feature, threshold, left, right, value = np.transpose(rows)
        arrays.append(TreeArrays(feature, threshold, left, right, value, output=output))
    return assemble(arrays, n_ports, base)
