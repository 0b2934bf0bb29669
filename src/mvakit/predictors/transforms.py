"""Maps of the input features. Each computes in float64 and rounds its result to float32."""

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32
from mvakit.jit import kernel
from mvakit.predictors.base import Predictor
from mvakit.predictors.linear import affine_map
from mvakit.threads import over_rows


class Columns(Predictor, kind="columns"):
    """Some of the inputs, in a given order and unrounded."""

    n_features: int
    columns: Int32

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.columns)

    def check(self) -> None:
        self.need(self.columns.size and _within(self.columns, self.n_features), "existing columns")

    def score(self, x: Array) -> Array:
        return x.take(self.columns, axis=1)


class Fill(Predictor, kind="fill"):
    """Puts `values` where an input is not finite, and appends a 1 or 0 for `flagged` columns."""

    values: Float32
    flagged: Int32

    @property
    def n_inputs(self) -> int:
        return len(self.values)

    @property
    def n_outputs(self) -> int:
        return len(self.values) + len(self.flagged)

    def check(self) -> None:
        self.need(self.values.ndim == 1, "one value a column")
        self.need(_within(self.flagged, self.n_inputs), "existing columns")

    def score(self, x: Array) -> Array:
        absent = ~np.isfinite(x)
        filled = np.where(absent, self.values, x).astype(np.float32, copy=False)
        return np.hstack([filled, absent[:, self.flagged]]) if len(self.flagged) else filled


class Scale(Predictor, kind="scale"):
    """(x - centre) * factor, column by column."""

    centre: Float64
    factor: Float64

    @property
    def n_inputs(self) -> int:
        return len(self.centre)

    @property
    def n_outputs(self) -> int:
        return len(self.centre)

    def check(self) -> None:
        self.need(self.centre.ndim == 1 and self.factor.shape == self.centre.shape, "equal sizes")

    def score(self, x: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return ((x - self.centre) * self.factor).astype(np.float32)


class Project(Predictor, kind="project"):
    """(x - centre) @ matrix, for decorrelation and principal components."""

    centre: Float64
    matrix: Float64

    @property
    def n_inputs(self) -> int:
        return self.matrix.shape[0]

    @property
    def n_outputs(self) -> int:
        return self.matrix.shape[1]

    def check(self) -> None:
        self.need(self.matrix.ndim == 2 and self.centre.shape == (self.n_inputs,), "equal sizes")

    def score(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            projected = affine_map(x - self.centre, self.matrix, np.zeros(self.n_outputs))
            return projected.astype(np.float32)


class Interpolate(Predictor, kind="interpolate"):
    """A piecewise-linear map of each column, level beyond its ends. NaN stays NaN.

    Column j has the rising `knots` and the `values` from `starts[j]` to `starts[j + 1]`.
    Without `rounded` the result stays float64, as a map of scores should.
    """

    starts: Int32
    knots: Float64
    values: Float64
    rounded: bool = True

    @classmethod
    def through(cls, curves: list[tuple[Array, Array]], rounded: bool = True) -> "Interpolate":
        """From the knots and values of each column."""
        knots, values = zip(*curves, strict=True)
        starts = np.cumsum([0, *map(len, knots)])
        return cls(starts, np.concatenate(knots), np.concatenate(values), rounded)

    @property
    def n_inputs(self) -> int:
        return len(self.starts) - 1

    @property
    def n_outputs(self) -> int:
        return self.n_inputs

    def check(self) -> None:
        starts, knots = self.starts, self.knots
        self.need(knots.ndim == 1 and self.values.shape == knots.shape, "one value a knot")
        self.need(starts.ndim == 1 and len(starts) > 1, "a column")
        ordered = starts[0] == 0 and starts[-1] == len(knots) and (starts[1:] > starts[:-1]).all()
        self.need(ordered, "a knot in each column")
        rising = np.delete(knots[1:] > knots[:-1], starts[1:-1] - 1)
        self.need(np.isfinite(knots).all() and rising.all(), "finite, rising knots")

    def score(self, x: Array) -> Array:
        out = np.empty(x.shape)
        tables = self.starts, self.knots, self.values
        over_rows(lambda rows: _interpolate(x[rows].astype(float, "C"), *tables, out[rows]), len(x))
        return out.astype(np.float32) if self.rounded else out


@kernel
def _interpolate(x: Float64, starts: Int32, knots: Float64, values: Float64, out: Float64) -> None:
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            value, low, last = x[row, column], np.int64(starts[column]), starts[column + 1] - 1
            if np.isnan(value):
                out[row, column] = value
            elif value <= knots[low]:
                out[row, column] = values[low]
            elif value >= knots[last]:
                out[row, column] = values[last]
            else:
                size = last - low
                while size > 1:
                    half = size >> 1
                    low += half * (knots[low + half] <= value)
                    size -= half
                share = (value - knots[low]) / (knots[low + 1] - knots[low])
                out[row, column] = values[low] + share * (values[low + 1] - values[low])


def _within(columns: Int32, n_columns: int) -> bool:
    return columns.ndim == 1 and bool(((columns >= 0) & (columns < n_columns)).all())
