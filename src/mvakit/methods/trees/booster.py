"""The rounds of gradient boosting.

Gradients carry the sign of an event's weight and hessians its size. So negative weights cancel
as they should, while every step stays finite and points downhill.
"""

from dataclasses import dataclass

import numpy as np

from mvakit import threads
from mvakit.arrays import Array, Bool, Float64, Int64, UInt8
from mvakit.jit import kernel
from mvakit.methods.trees.growing import SHARE, grow, least_shard
from mvakit.methods.trees.losses import Loss, Pinball, Slopes
from mvakit.methods.trees.nodes import Rules, scrambled
from mvakit.methods.trees.quantiles import leaf_quantiles
from mvakit.methods.trees.routing import find_leaves
from mvakit.methods.trees.splitting import Events
from mvakit.methods.trees.sums import Units, units_for

_BLOCK = 1 << 16  # events whose slopes stay in the cache
_TRAINING, _VALIDATION, _SQUARES, _HESSIAN = range(4)


@dataclass(frozen=True)
class Pace:
    learning_rate: float
    subsample: float
    random_strength: float


class Booster:
    """Trees so far, with `values` for their nodes and the mean `losses` after each round."""

    def __init__(
        self,
        events: Events,
        y: Array,
        w: Float64,
        held_out: Bool,
        loss: Loss,
        rules: Rules,
        pace: Pace,
        rng: np.random.Generator,
    ) -> None:
        self.events = events._replace(terms=np.empty((len(y), 2), np.int64))
        self.y, self.w, self.held_out = y, w, held_out
        self.loss, self.pace, self.rng = loss, pace, rng
        self.training = np.flatnonzero(~held_out).astype(np.uint32)
        taught = self.training if held_out.any() else slice(None)
        self.base = loss.start(y[taught], w[taught])
        self.raw = np.repeat(self.base.astype(np.float32)[:, None], len(y), axis=1)
        self.totals = np.array([w[taught].sum(), w[held_out].sum() or 1.0])
        self.size = float(np.abs(w).sum())
        self.heavy = float(np.sum(w * w)) / self.size  # scales squares to fit their integers
        dilution = min(float(self.size / w.sum()) ** 2, len(w))  # events to an effective event
        self.rules = rules._replace(
            min_leaf=round(rules.min_leaf * dilution),
            penalty=rules.penalty * dilution * self._typical_weight(),
        )
        # A negative weight gains without end as its residual grows, so its push ends here.
        self.fence = (y.min(), y.max()) if y.dtype.kind == "f" and w.min() < 0 else None
        self.rows = np.empty(len(y), np.uint32)
        self.trees: list[Array] = []
        self.values: list[Float64] = []
        self.losses: list[Float64] = []
        self._applied = 0
        self._prepare(0)

    def run(self, most: int, patience: int | None = None) -> int:
        """Add rounds until `patience` of them bring no better validation loss. Returns the best."""
        best = 0
        while len(self.losses) < min(most, best + (patience or most)):
            self.advance()
            if not (patience and best) or self.losses[-1][1] < self.losses[best - 1][1]:
                best = len(self.losses)
        return best

    def advance(self) -> None:
        """Add one tree for each output."""
        for output in range(self.loss.n_outputs):
            if output:
                self._prepare(output)
            seed = int(self.rng.integers(1 << 63))
            rules = self.rules._replace(noise=self.pace.random_strength * self._spread)
            tree = grow(self.events, self._shards, self._units, rules, seed)
            self.trees.append(tree.nodes)
            self.values.append(self.pace.learning_rate * self._steps(tree.nodes))
        self.losses.append(self._prepare(0))

    def _steps(self, nodes: Array) -> Float64:
        if len(nodes) == 1:  # the start is the best constant, so this is noise of the draw
            return np.zeros(1)
        if isinstance(self.loss, Pinball):
            rows, residuals = np.concatenate(self._shards), self.y - self.raw[0]
            return leaf_quantiles(nodes, self.events, rows, residuals, self.w, self.loss.level)
        return nodes["value"].clip(-self.loss.longest_step, self.loss.longest_step)

    def _typical_weight(self) -> float:
        """Of the events that drive the fit, the few heaviest aside: the unit of the penalty."""
        rows = self.training[:: 1 + len(self.training) // 100_000]
        size = np.abs(self.w[rows])
        size = np.minimum(size, np.quantile(size, 0.999, method="lower"))
        self.loss.adapt(self.y, self.raw, self.w, self.training)
        descent = self.loss.slopes(self.y[rows], self.raw[:, rows]).descent.astype(float)
        pull = size * np.sum(descent**2, axis=0)
        return float(np.sum(size * pull) / pull.sum()) if pull.any() else 1.0

    def _prepare(self, output: int) -> Float64:
        """Draw the events of the next tree and fill in their lanes. Returns the mean losses."""
        if output == 0:
            self._catch_up()
            self.loss.adapt(self.y, self.raw, self.w, self.training)
            self._kept: dict[int, Slopes] = {}
        steepest = self.loss.steepest or 1.0
        self._units = units_for(len(self.y), self.size, self.size * steepest)
        seed = int(self.rng.integers(1 << 63))
        parts = threads.over_rows(
            lambda rows: self._prepare_shard(rows, output, self._units, seed),
            len(self.y),
            least_shard(len(self.y)),
        )
        self._shards = [rows for rows, _ in parts]
        sums = np.sum([sums for _, sums in parts], axis=0) * _unit(self.size, steepest)
        # A cut that tells nothing gains about the square of this.
        self._spread = float(np.sqrt(self.heavy * sums[_SQUARES] / (sums[_HESSIAN] or 1.0)))
        return sums[:2] / self.totals

    def _prepare_shard(
        self, shard: slice, output: int, units: Units, seed: int
    ) -> tuple[Array, Array]:
        sums, end = np.zeros(4, np.int64), shard.start
        unit = _unit(self.size, self.loss.steepest or 1.0)
        for start in range(shard.start, shard.stop, _BLOCK):
            block = slice(start, min(start + _BLOCK, shard.stop))
            slopes = self._kept.get(start) or self.loss.slopes(self.y[block], self.raw[:, block])
            if self.fence:
                raw, (low, high) = self.raw[:, block], self.fence
                slopes.descent[(self.w[block] < 0) & ((raw < low) | (raw > high))] = 0
            if self.loss.n_outputs > 1:
                self._kept[start] = slopes
            held_out, terms = self.held_out[block], self.events.terms[block]
            chosen = slopes.descent[output], slopes.curvature[output], slopes.loss
            _fill_terms(terms, sums, *chosen, self.w[block], held_out, units, 1 / unit, self.heavy)
            end += _draw(self.rows[end:], start, held_out, self.pace.subsample, seed)
        return self.rows[shard.start : end], sums

    def _catch_up(self) -> None:
        def apply(rows: slice) -> None:
            for index in range(self._applied, len(self.trees)):
                raw = self.raw[index % self.loss.n_outputs, rows]
                _add(raw, self.trees[index], self.values[index], self.events.by_column, rows.start)

        threads.over_rows(apply, len(self.y), SHARE)
        self._applied = len(self.trees)


def _unit(size: float, steepest: float) -> float:
    """Of the integers in which losses are summed."""
    return size * max(steepest, 1.0) ** 2 * 2.0**-48


@kernel
def _fill_terms(
    terms: Int64,
    sums: Int64,
    descent: Array,
    curvature: Array,
    loss: Array,
    w: Float64,
    held_out: Bool,
    units: Units,
    per_unit: float,
    heavy: float,
) -> None:
    per_weight, per_target, flat = 1 / units.weight, 1 / units.target, terms.reshape(terms.size)
    per_square = per_unit / heavy
    everything = validation = squares = hessians = np.int64(0)
    for i in range(len(w)):
        gradient, hessian = w[i] * descent[i], abs(w[i]) * curvature[i]
        flat[2 * i] = (np.int64(hessian * per_weight + 1) << units.count_bits) + 1
        flat[2 * i + 1] = np.int64(gradient * per_target)
        term = np.int64(w[i] * loss[i] * per_unit)
        everything += term
        validation += term if held_out[i] else 0
        squares += 0 if held_out[i] else np.int64(gradient * gradient * per_square)
        hessians += 0 if held_out[i] else np.int64(hessian * per_unit)
    sums[_TRAINING] += everything - validation
    sums[_VALIDATION] += validation
    sums[_SQUARES] += squares
    sums[_HESSIAN] += hessians


@kernel
def _draw(rows: Array, start: int, held_out: Bool, share: float, seed: int) -> np.int64:
    n_drawn, limit = np.uint64(0), np.uint64(share * 2.0**32)
    for i in range(len(held_out)):
        rows[n_drawn] = start + i
        drawn = share == 1 or scrambled(seed, start + i) >> np.uint64(32) < limit
        n_drawn += np.uint64(drawn & (not held_out[i]))
    return np.int64(n_drawn)


@kernel
def _add(raw: Array, nodes: Array, values: Float64, by_column: UInt8, start: int) -> None:
    leaves = np.empty(_BLOCK, np.uint32)
    for first in range(0, len(raw), _BLOCK):
        part = raw[first : first + _BLOCK]
        find_leaves(nodes, by_column, start + first, leaves[: len(part)])
        for i in range(len(part)):
            part[i] += values[leaves[i]]
