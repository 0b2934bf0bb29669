"""The predictor that draws events."""

import numpy as np
import scipy  # which loads `special` only when it is used

from mvakit.arrays import Array, Bool, Float32, Float64, Int32, Int64
from mvakit.folds import feature_hash, uniform
from mvakit.predictors.base import Predictor
from mvakit.predictors.densities import Density
from mvakit.predictors.marginal import Marginal
from mvakit.runtime.threads import parallel

_BLOCK_ROWS = 8192
_OWN_SEED = 1 << 40  # with a seed that an analysis uses, draws would depend on folds and splits
_MOST_GRIDS = 3  # conditions between whose points it interpolates; each can double the work


class Generator(Predictor, kind="generator"):
    """Takes events, keeps their conditions, and draws their other columns anew.

    `order` lists the columns as `marginals`, `density` and `ordered` count them: the `n_given`
    conditions come first. Each row (a, b) of `ordered` says that column a is never above column b.
    `regions` gives an event's region of the training sample: its id, and its effective size.
    """

    order: Int32
    n_given: int
    marginals: tuple[Marginal, ...]
    density: Density
    ordered: Int32
    regions: Predictor

    @property
    def n_inputs(self) -> int:
        return len(self.order)

    @property
    def n_outputs(self) -> int:
        return len(self.order)

    @property
    def given(self) -> Int32:
        """The columns of the conditions."""
        return self.order[: self.n_given]

    def check(self) -> None:
        width = len(self.marginals)
        self.need(np.array_equal(np.sort(self.order), np.arange(width)), "each column once")
        counts = [marginal.n_states for marginal in self.marginals]
        self.need(self.density.states.counts.tolist() == counts, "a density of these columns")
        self.need(self.density.n_given == self.n_given, "the same conditions")
        inside = (self.ordered >= 0) & (self.ordered < width)
        self.need(self.ordered.shape[1:] == (2,) and inside.all(), "pairs of columns")
        self.need((self.regions.n_inputs, self.regions.n_outputs) == (width, 2), "regions")

    def score(self, x: Array) -> Array:
        """Another event with the same conditions. All of the given event seeds the draw."""
        return self.draw(x, feature_hash(x, tuple(range(self.n_inputs)), _OWN_SEED))

    def draw(self, x: Array, keys: Array) -> Float64:
        """One event for each row, which depends on nothing but its conditions and its key."""
        drawn = np.empty((len(x), self.n_outputs))

        def fill(start: int) -> None:
            rows = slice(start, start + _BLOCK_ROWS)
            conditions = np.asarray(x[rows][:, self.given], np.float32)
            with np.errstate(all="ignore"):
                events = self._morphed(conditions, keys[rows], self._grids())
                self._restore_order(events)
                drawn[rows, self.order] = events.astype(np.float32)

        parallel(fill, range(0, len(x), _BLOCK_ROWS))
        return drawn

    def outside(self, x: Array) -> Bool:
        """Events by conditions: whether the value lies beyond those of the training events."""
        beyond = np.zeros((len(x), self.n_given), bool)
        for j, column in enumerate(self.given):
            marginal, values = self.marginals[j], x[:, column]
            beyond[:, j] = marginal.state_of(values) == 0
            if marginal.has_curve:
                beyond[:, j] &= ~((values >= marginal.values[0]) & (values <= marginal.values[-1]))
        return beyond

    def _grids(self) -> list[int]:
        """The conditions that took only a few values in training, such as mass points."""
        conditions = enumerate(self.marginals[: self.n_given])
        grids = [j for j, c in conditions if c.has_curve and np.isfinite(c.special).any()]
        return grids[:_MOST_GRIDS]

    def _morphed(self, conditions: Float32, keys: Array, grids: list[int]) -> Float64:
        """Between two points of a grid, interpolate the events that the same key gives at both.

        This is the horizontal morphing of A. L. Read, Nucl. Instrum. Meth. A 425 (1999) 357.
        """
        if not grids:
            return self._drawn(conditions, keys)
        column, special = grids[0], self.marginals[grids[0]].special
        points, values = special[np.isfinite(special)], conditions[:, column]
        place = np.interp(np.nan_to_num(values), points, np.arange(len(points)))
        lower, share = place.astype(np.int64), place % 1
        at_point = conditions.copy()
        at_point[:, column] = np.where(np.isnan(values), np.nan, points[lower])
        events = self._morphed(at_point, keys, grids[1:])
        if (between := (share > 0) & ~np.isnan(values)).any():
            at_point[between, column] = points[lower[between] + 1]
            upper = self._morphed(at_point[between], keys[between], grids[1:])
            takes_upper = uniform(keys[between], 2 * self.n_inputs + column) < share[between]
            events[between] = self._interpolated(
                events[between], upper, share[between], takes_upper
            )
        events[:, : self.n_given] = conditions
        return events

    def _interpolated(
        self, lower: Float64, upper: Float64, share: Float64, takes_upper: Array
    ) -> Float64:
        """Values that cannot be interpolated, such as categories, are those of one of the two."""
        events = np.where(takes_upper[:, None], upper, lower)
        for j in self._smooth_columns():
            marginal, low, high = self.marginals[j], lower[:, j], upper[:, j]
            both = self._on_curve(j, low) & self._on_curve(j, high)
            events[both, j] = marginal.limited(low + share * (high - low))[both]
        return events

    def _drawn(self, conditions: Float32, keys: Array) -> Float64:
        latent, width = self.latent(conditions, keys), self.n_inputs
        drawn = (
            self.marginals[j].score(latent[:, [j, width + j]]) for j in range(self.n_given, width)
        )
        return np.hstack([conditions, *drawn])

    def latent(self, conditions: Float32, keys: Array) -> Float64:
        """What the density draws: the states of all columns, and then their z."""
        width = self.n_inputs
        inputs = np.empty((len(keys), 2 * width))
        for j, marginal in enumerate(self.marginals):
            if j < self.n_given:
                inputs[:, j] = marginal.state_of(conditions[:, j])
                inputs[:, width + j] = marginal.normal_of(conditions[:, j])
            else:
                inputs[:, j] = uniform(keys, j)
                inputs[:, width + j] = scipy.special.ndtri(uniform(keys, width + j).clip(2.0**-54))
        return self.density.score(inputs)

    def _restore_order(self, events: Float64) -> None:
        """The density blurs an edge such as width ≤ length. What crossed it is mirrored back."""
        smooth = self._smooth_columns()
        for low, high in self.ordered.tolist():
            rows = np.flatnonzero(events[:, low] > events[:, high])
            # The later column moves if it can, and otherwise the earlier one.
            for moved, fixed in sorted([(low, high), (high, low)], reverse=True):
                if len(rows) and moved in smooth:
                    free = rows[self._on_curve(moved, events[rows, moved])]
                    mirrored = 2 * events[free, fixed] - events[free, moved]
                    events[free, moved] = self.marginals[moved].limited(mirrored)
                    rows = rows[events[rows, low] > events[rows, high]]

    def _smooth_columns(self) -> list[int]:
        return [j for j in range(self.n_given, self.n_inputs) if self.marginals[j].is_smooth]

    def _on_curve(self, column: int, values: Float64) -> Array:
        states: Int64 = self.marginals[column].state_of(values.astype(np.float32))
        return states == 0
