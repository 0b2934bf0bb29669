"""The rounds of gradient boosting.

Gradients are multiplied by an event's signed weight, and hessians by its absolute weight. So
negative weights cancel positive ones, while every step stays finite and lowers the loss.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Bool, Float64, Int64, UInt8
from mvakit.methods.trees.growing import Grower
from mvakit.methods.trees.losses import Derivatives, Loss, Pinball
from mvakit.methods.trees.nodes import (
    NODE_DTYPE,
    BinnedEvents,
    BinnedTree,
    GrowthParams,
    random_bits,
)
from mvakit.methods.trees.quantiles import leaf_quantiles
from mvakit.methods.trees.routing import find_leaves
from mvakit.methods.trees.sampling import Sampler
from mvakit.methods.trees.sums import StatUnits, units_for
from mvakit.runtime import threads
from mvakit.runtime.jit import kernel
from mvakit.runtime.teams import Member, Team, begin, linger, next_job

_BLOCK_SIZE = 1 << 15  # events whose derivatives fit into the cache together
_MIN_EVENTS_A_SHARD = 120_000  # fewer are prepared in the time that waking a thread takes
_EVENTS_A_JOB = 8192
_ROUNDS_A_SAMPLER = 16  # gradients change slowly, and old ones bias nothing
# The entries of `totals`, the sums over events that each round needs beside the histograms.
_TRAINING_LOSS, _VALIDATION_LOSS, _SQUARED_GRADIENTS, _HESSIANS = range(4)


@dataclass(frozen=True)
class BoostingParams:
    """The estimator's options of the same names, with "auto" resolved."""

    learning_rate: float
    subsample: float
    random_strength: float
    by_gradient: bool = False  # whether the subsample is drawn by a `Sampler`, or uniformly


class MeanLosses(NamedTuple):
    training: float
    validation: float


class Booster:
    """The state of one run of gradient boosting.

    `trees` holds the nodes of each tree so far, `values` their values, and `losses` the mean
    losses after each round. `raw` (n_outputs, n_events) is the current raw prediction: `baseline`
    plus the trees' values. No tree learns from the events marked in `held_out`.
    """

    def __init__(
        self,
        events: BinnedEvents,
        y: Array,
        w: Float64,
        held_out: Bool,
        loss: Loss,
        growth: GrowthParams,
        params: BoostingParams,
        rng: np.random.Generator,
    ) -> None:
        self.events = events._replace(stats=np.empty((len(y), 2), np.int64))
        self.y, self.w, self.held_out = y, w, held_out
        self.loss, self.params, self.rng = loss, params, rng
        self.training_indices = np.flatnonzero(~held_out).astype(np.uint32)
        training = self.training_indices if held_out.any() else slice(None)  # a slice is no copy
        self.baseline = loss.baseline(y[training], w[training])
        self.raw = np.repeat(self.baseline.astype(np.float32)[:, None], len(y), axis=1)
        self.training_weight, self.validation_weight = w[training].sum(), w[held_out].sum() or 1.0
        self._sampler: Sampler | None = None
        self._count_with(w)
        # With negative weights, it takes this many events to be as informative as one without.
        dilution = min(float(self.sum_abs_weights / w.sum()) ** 2, len(w))
        growth = growth._replace(
            min_samples_leaf=round(growth.min_samples_leaf * dilution),
            l2_regularization=growth.l2_regularization * dilution * self._typical_weight(),
        )
        self.grower = Grower(self.events, growth)
        # In a regression, an event of negative weight lowers the loss without limit as its residual
        # grows. So its gradient is set to zero once its prediction leaves the range of the targets.
        self.target_range = (y.min(), y.max()) if y.dtype.kind == "f" and w.min() < 0 else None
        self.sample_indices = np.empty(len(y), np.uint32)
        self.trees: list[Array] = []
        self.values: list[Float64] = []
        self.losses: list[MeanLosses] = []
        self._prepare_tree(0)

    def run(self, max_rounds: int, patience: int | None = None) -> int:
        """Add rounds, and return the number of them to keep.

        With `patience`, it stops when that many rounds in a row have not lowered the validation
        loss, and keeps those up to the lowest one.
        """
        best = 0
        while len(self.losses) < min(max_rounds, best + (patience or max_rounds)):
            self._add_round()
            if (
                not (patience and best)
                or self.losses[-1].validation < self.losses[best - 1].validation
            ):
                best = len(self.losses)
        self.grower.team.dismiss()
        return best

    def _count_with(self, w: Float64) -> None:
        """Set the weights that events have when they are drawn."""
        self.drawn_w, self.sum_abs_weights = w, float(np.abs(w).sum())
        # Squared gradients are divided by this, so that their sum fits an integer as the others do.
        self.weight_scale = float(np.sum(w * w)) / self.sum_abs_weights

    def _add_round(self) -> None:
        """Add one tree for each output."""
        for output in range(self.loss.n_outputs):
            if output:  # the first output's tree was prepared at the end of the previous round
                self._prepare_tree(output)
            seed = int(self.rng.integers(1 << 63))
            noise = self.params.random_strength * self._noise_unit
            self.grower.params = self.grower.params._replace(gain_noise=noise)
            tree = self.grower.grow(self._drawn, self._units, seed)
            self.trees.append(tree.nodes)
            self.values.append(self.params.learning_rate * self._leaf_values(tree.nodes))
            team, by_column = self.grower.team, self.events.by_column
            team.run(_add_tree, self.raw[output], tree.nodes, self.values[-1], by_column)
            if len(self.y) >= 2 * _MIN_EVENTS_A_SHARD:  # preparing the next tree needs the cores
                team.dismiss()
        self.losses.append(self._prepare_tree(0))

    def _leaf_values(self, nodes: Array) -> Float64:
        """The value of each node, before the learning rate is applied."""
        if len(nodes) == 1:  # the baseline is the best constant, so any other is subsampling noise
            return np.zeros(1)
        if isinstance(self.loss, Pinball):
            residuals = self.y - self.raw[0]
            return leaf_quantiles(
                nodes, self.events, self._drawn, residuals, self.drawn_w, self.loss.level
            )
        return nodes["value"].clip(-self.loss.max_leaf_value, self.loss.max_leaf_value)

    def _typical_weight(self) -> float:
        """The unit of `l2_regularization`: the mean |w| of the events that drive the fit.

        Each event counts in proportion to |w|·gradient², with the largest 0.1% of |w| clipped.
        """
        subset = self.training_indices[:: 1 + len(self.training_indices) // 100_000]
        abs_w = np.abs(self.w[subset])
        abs_w = np.minimum(abs_w, np.quantile(abs_w, 0.999, method="lower"))
        self.loss.start_round(self.y, self.raw, self.w, self.training_indices)
        derivatives = self.loss.derivatives(self.y[subset], self.raw[:, subset])
        influence = abs_w * np.sum(derivatives.negative_gradient.astype(float) ** 2, axis=0)
        return float(np.sum(abs_w * influence) / influence.sum()) if influence.any() else 1.0

    def _prepare_tree(self, output: int) -> MeanLosses:
        """Compute the statistics and draw the subsample for this output's next tree.

        The same pass over the events gives the current losses, which are returned.
        """
        seed = int(self.rng.integers(1 << 63))
        if output == 0:
            self.loss.start_round(self.y, self.raw, self.w, self.training_indices)
            if (
                self.params.by_gradient
                and len(self.trees) % (_ROUNDS_A_SAMPLER * self.loss.n_outputs) == 0
            ):
                self._renew_sampler()
            self._cached_derivatives: dict[int, tuple[slice | Int64, Derivatives]] = {}
        max_gradient = self.loss.max_gradient or 1.0
        self._units = units_for(
            len(self.y), self.sum_abs_weights, self.sum_abs_weights * max_gradient
        )
        # Like the statistics, the totals are integers, so that threads do not change their sums.
        totals_unit = self.sum_abs_weights * max(max_gradient, 1.0) ** 2 * 2.0**-48
        parts = threads.over_rows(
            lambda rows: self._prepare_shard(rows, output, totals_unit, seed),
            len(self.y),
            _MIN_EVENTS_A_SHARD,
        )
        self._drawn = np.concatenate([rows for rows, _ in parts]) if parts[1:] else parts[0][0]
        totals = np.add.reduce([shard_totals for _, shard_totals in parts]) * totals_unit
        # A split on a useless feature gains about the square of this.
        squared_gradients = self.weight_scale * totals[_SQUARED_GRADIENTS]
        self._noise_unit = float(np.sqrt(squared_gradients / (totals[_HESSIANS] or 1.0)))
        return MeanLosses(
            totals[_TRAINING_LOSS] / self.training_weight,
            totals[_VALIDATION_LOSS] / self.validation_weight,
        )

    def _prepare_shard(
        self, shard: slice, output: int, totals_unit: float, seed: int
    ) -> tuple[Array, Int64]:
        """One thread's part of `_prepare_tree`. Returns the events it drew, and their totals."""
        totals, end = np.zeros(4, np.int64), shard.start
        step = round(_BLOCK_SIZE / self.params.subsample) if self._sampler else _BLOCK_SIZE
        for start in range(shard.start, shard.stop, step):
            block = slice(start, min(start + step, shard.stop))
            rows, derivatives = self._shared_derivatives(block, seed)
            held_out = self.held_out[rows]
            stats = (
                self.events.stats[block]
                if not self._sampler
                else np.empty((len(held_out), 2), np.int64)
            )
            _fill_gradient_statistics(
                stats,
                totals,
                derivatives.negative_gradient[output],
                derivatives.hessian[output],
                derivatives.loss,
                self.drawn_w[rows],
                held_out,
                self._units,
                1 / totals_unit,
                self.weight_scale,
            )
            indices = self.sample_indices[end:]
            if self._sampler:
                end += _keep_drawn(self.events.stats, indices, rows, stats, held_out)
            else:
                end += _draw_subsample(indices, start, held_out, self.params.subsample, seed)
        return self.sample_indices[shard.start : end], totals

    def _shared_derivatives(self, block: slice, seed: int) -> tuple[slice | Int64, Derivatives]:
        """The events of a block that this round needs, with derivatives for all its outputs."""
        if block.start in self._cached_derivatives:
            return self._cached_derivatives[block.start]
        rows = self._sampler.draw(block, seed) if self._sampler else block
        found = rows, self._derivatives(rows)
        if self.loss.n_outputs > 1:
            self._cached_derivatives[block.start] = found
        return found

    def _derivatives(self, rows: slice | Int64) -> Derivatives:
        raw = self.raw[:, rows] if isinstance(rows, slice) else self.raw.take(rows, axis=1)
        derivatives = self.loss.derivatives(self.y[rows], raw)
        if self.target_range:
            low, high = self.target_range
            derivatives.negative_gradient[(self.w[rows] < 0) & ((raw < low) | (raw > high))] = 0
        return derivatives

    def _renew_sampler(self) -> None:
        influence = np.empty(len(self.y), np.float32)

        def measure(start: int) -> None:
            block = slice(start, start + _BLOCK_SIZE)
            gradient = np.abs(self._derivatives(block).negative_gradient).sum(axis=0)
            influence[block] = gradient * np.abs(self.w[block]) * ~self.held_out[block]

        threads.parallel(measure, range(0, len(self.y), _BLOCK_SIZE))
        self._sampler = Sampler.of(influence, self.w, self.held_out, self.params.subsample)
        self._count_with(self._sampler.weights)


def load_later_kernels() -> None:
    """Those that a round needs once its tree has grown. On a new installation, it compiles them."""
    leaf = BinnedTree(np.zeros(1, NODE_DTYPE), np.zeros((1, 2), np.int64), units_for(1, 1.0, 1.0))
    nodes = leaf.select(np.zeros(1, bool)).nodes
    Team(1).run(_add_tree, np.zeros(1, np.float32), nodes, np.zeros(1), np.ones((1, 1), np.uint8))


@kernel
def _fill_gradient_statistics(
    event_stats: Int64,
    totals: Int64,
    negative_gradients: Array,
    hessians: Array,
    losses: Array,
    w: Float64,
    held_out: Bool,
    units: StatUnits,
    totals_scale: float,
    weight_scale: float,
) -> None:
    """Write `event_stats` (n_events, 2) and add to `totals` (4,). Other arrays are (n_events,)."""
    per_weight, per_target = 1 / units.weight, 1 / units.target
    flat_stats = event_stats.reshape(event_stats.size)
    squares_scale = totals_scale / weight_scale
    sum_losses = sum_validation_losses = sum_squared_gradients = sum_hessians = np.int64(0)
    for i in range(len(w)):
        gradient, hessian = w[i] * negative_gradients[i], abs(w[i]) * hessians[i]
        flat_stats[2 * i] = (np.int64(hessian * per_weight + 1) << units.count_bits) + 1
        flat_stats[2 * i + 1] = np.int64(gradient * per_target)
        loss = np.int64(w[i] * losses[i] * totals_scale)
        sum_losses += loss
        sum_validation_losses += loss if held_out[i] else 0
        sum_squared_gradients += 0 if held_out[i] else np.int64(gradient * gradient * squares_scale)
        sum_hessians += 0 if held_out[i] else np.int64(hessian * totals_scale)
    totals[_TRAINING_LOSS] += sum_losses - sum_validation_losses
    totals[_VALIDATION_LOSS] += sum_validation_losses
    totals[_SQUARED_GRADIENTS] += sum_squared_gradients
    totals[_HESSIANS] += sum_hessians


@kernel
def _draw_subsample(
    sample_indices: Array, start: int, held_out: Bool, fraction: float, seed: int
) -> np.int64:
    """Draw each training event of a block with probability `fraction`, and return their number.

    The block begins at event `start`. The drawn events go to the front of `sample_indices`.
    """
    n_drawn, limit = np.uint64(0), np.uint64(fraction * 2.0**32)
    for i in range(len(held_out)):
        sample_indices[n_drawn] = start + i
        drawn = fraction == 1 or random_bits(seed, start + i) >> np.uint64(32) < limit
        n_drawn += np.uint64(drawn & (not held_out[i]))
    return np.int64(n_drawn)


@kernel
def _keep_drawn(
    event_stats: Int64, sample_indices: Array, rows: Int64, stats: Int64, held_out: Bool
) -> np.int64:
    """Put the `stats` of these `rows` in place. List those not held out, and count them."""
    n_kept = np.uint64(0)
    for i in range(len(rows)):
        event = sample_indices[n_kept] = np.uint64(rows[i])
        event_stats[event, 0], event_stats[event, 1] = stats[i, 0], stats[i, 1]
        n_kept += np.uint64(not held_out[i])
    return np.int64(n_kept)


@kernel
def _add_tree(member: Member, raw: Array, nodes: Array, values: Float64, by_column: UInt8) -> None:
    """Add to each event's `raw` the entry of `values` (n_nodes,) for its leaf."""
    begin(member)
    leaves, n_jobs = np.empty(_EVENTS_A_JOB, np.uint32), -(-len(raw) // _EVENTS_A_JOB)
    job = next_job(member, n_jobs, -1)
    while job >= 0:
        block = raw[job * _EVENTS_A_JOB : (job + 1) * _EVENTS_A_JOB]
        find_leaves(nodes, by_column, job * _EVENTS_A_JOB, leaves[: len(block)])
        for i in range(len(block)):
            block[i] += values[leaves[i]]
        job = next_job(member, n_jobs, job)
    linger(member)
