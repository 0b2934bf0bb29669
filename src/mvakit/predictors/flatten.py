"""A score whose background distribution is the same at every value of a spectator."""

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.jit import inline, kernel
from mvakit.predictors.base import Predictor
from mvakit.threads import over_rows


class Flatten(Predictor, kind="flatten"):
    """The share of the background, at an event's spectator, that `inner` scores lower.

    The inputs are those of `inner`, then the spectator m. Row k of `quantiles` holds the values
    of `inner` at the rising `levels` for m = `knots[k]`. One further, last row serves where m is
    NaN. Between two knots the row is q[k] + share * (q[k + 1] - q[k]); beyond the ends it is the
    end's. With j the first place where that row reaches the value of `inner`, the result lies
    between `levels[j - 1]` and `levels[j]`, linearly. Beyond the row it is the first or last
    level, and NaN stays NaN.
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
        self.need(self.inner.n_outputs == 1, "one score to flatten")
        for name, values in (("knots", self.knots), ("levels", self.levels)):
            self.need(values.ndim == 1 and values.size and np.isfinite(values).all(), name)
            self.need((values[1:] > values[:-1]).all(), f"rising {name}")
        table = self.quantiles
        self.need(table.shape == (len(self.knots) + 1, len(self.levels)), "one row a knot")
        ordered = np.isfinite(table).all() and (table[:, 1:] >= table[:, :-1]).all()
        self.need(ordered, "finite quantiles in order")

    def score(self, x: Array) -> Array:
        raw = np.array(self.inner.score(np.ascontiguousarray(x[:, :-1]))[:, 0], np.float64)
        spectator, out = np.array(x[:, -1], np.float64), np.empty(len(x))
        tables = self.knots, self.levels, self.quantiles
        over_rows(lambda rows: _flatten(raw[rows], spectator[rows], *tables, out[rows]), len(x))
        return out[:, None]


@inline
def _rows(m: float, knots: Float64) -> tuple[int, int, float]:
    """The two rows between which a spectator lies, and its share of the way."""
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
def _flatten(
    raw: Float64, spectator: Float64, knots: Float64, levels: Float64, table: Float64, out: Float64
) -> None:
    for event in range(len(raw)):
        value = raw[event]
        a, b, share = _rows(spectator[event], knots)
        low, high = 0, len(levels) - 1
        below = table[a, low] + share * (table[b, low] - table[a, low])
        above = table[a, high] + share * (table[b, high] - table[a, high])
        if np.isnan(value):
            out[event] = value
        elif value <= below:
            out[event] = levels[low]
        elif value > above:
            out[event] = levels[high]
        else:
            while high - low > 1:
                middle = (low + high) >> 1
                quantile = table[a, middle] + share * (table[b, middle] - table[a, middle])
                if quantile < value:
                    low, below = middle, quantile
                else:
                    high, above = middle, quantile
            part = (value - below) / (above - below)
            out[event] = levels[low] + part * (levels[high] - levels[low])
