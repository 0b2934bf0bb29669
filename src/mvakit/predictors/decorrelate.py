"""A score that is decorrelated from a spectator, such as a mass, for the background."""

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.predictors.base import Predictor
from mvakit.runtime.jit import inline, kernel
from mvakit.runtime.threads import over_rows


class Decorrelate(Predictor, kind="flatten"):
    """The fraction of the background that `inner` scores lower, at the event's spectator value.

    The inputs are those of `inner`, followed by the spectator m. For m = `knots[k]`, row k of
    `quantiles` holds the background's quantiles of `inner` at the increasing `levels`. One more
    row, the last, is used where m is NaN. Between two knots the rows are interpolated as
    q[k] + fraction * (q[k + 1] - q[k]). Beyond the outer knots, their rows are used.

    Let j be the first index at which that row reaches the event's value of `inner`. The result is
    interpolated linearly between `levels[j - 1]` and `levels[j]`. For a value outside the row it
    is the first or last level, and NaN stays NaN.
    """

    inner: Predictor
    knots: Float64
    levels: Float64
    quantiles: Float64

    @property
    def n_inputs(self) -> int:
        return self.inner.n_inputs + 1

    @property
    def n_outputs(self) -> int:
        return 1

    def check(self) -> None:
        self.need(self.inner.n_outputs == 1, "one score to decorrelate")
        for name, values in (("knots", self.knots), ("levels", self.levels)):
            self.need(values.ndim == 1 and values.size and np.isfinite(values).all(), name)
            self.need((values[1:] > values[:-1]).all(), f"rising {name}")
        table = self.quantiles
        self.need(
            table.shape == (len(self.knots) + 1, len(self.levels)),
            "one row per knot",
        )
        ordered = np.isfinite(table).all() and (table[:, 1:] >= table[:, :-1]).all()
        self.need(ordered, "finite quantiles in order")

    def score(self, x: Array) -> Array:
        raw = np.array(self.inner.score(np.ascontiguousarray(x[:, :-1]))[:, 0], np.float64)
        spectator, out = np.array(x[:, -1], np.float64), np.empty(len(x))
        tables = self.knots, self.levels, self.quantiles
        over_rows(
            lambda rows: _background_fractions(raw[rows], spectator[rows], *tables, out[rows]),
            len(x),
        )
        return out[:, None]


@inline
def _bracketing_rows(m: float, knots: Float64) -> tuple[int, int, float]:
    """The two rows between which a spectator lies, and the weight of the second."""
    last = len(knots) - 1
    if np.isnan(m):
        return last + 1, last + 1, 0.0
    if m <= knots[0]:
        return 0, 0, 0.0
    if m >= knots[last]:
        return last, last, 0.0
    k = int(np.searchsorted(knots, m, side="right")) - 1
    return k, k + 1, (m - knots[k]) / (knots[k + 1] - knots[k])


@kernel
def _background_fractions(
    raw: Float64, spectator: Float64, knots: Float64, levels: Float64, table: Float64, out: Float64
) -> None:
    """`raw`, `spectator` and `out` have the shape (n_events,), and `table` is `quantiles`."""
    for event in range(len(raw)):
        value = raw[event]
        row_a, row_b, weight = _bracketing_rows(spectator[event], knots)
        low, high = 0, len(levels) - 1
        below = table[row_a, low] + weight * (table[row_b, low] - table[row_a, low])
        above = table[row_a, high] + weight * (table[row_b, high] - table[row_a, high])
        if np.isnan(value):
            out[event] = value
        elif value <= below:
            out[event] = levels[low]
        elif value > above:
            out[event] = levels[high]
        else:
            while high - low > 1:
                middle = (low + high) >> 1
                quantile = table[row_a, middle] + weight * (
                    table[row_b, middle] - table[row_a, middle]
                )
                if quantile < value:
                    low, below = middle, quantile
                else:
                    high, above = middle, quantile
            fraction = (value - below) / (above - below)
            out[event] = levels[low] + fraction * (levels[high] - levels[low])
