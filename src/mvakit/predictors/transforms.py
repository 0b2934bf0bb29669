"""Transformations of the features. Each computes in float64 and rounds its result to float32."""

from functools import cached_property

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32, Int64
from mvakit.predictors.base import Predictor, for_kernel
from mvakit.predictors.linear import affine_map
from mvakit.runtime.jit import kernel
from mvakit.runtime.searching import SEARCHED_TOGETHER, search, search_tables
from mvakit.runtime.threads import over_rows

_INFINITY = 0x7F800000  # as the bits of a float32


class Columns(Predictor, kind="columns"):
    """Selects and reorders columns. Unlike the other transformations, it does not round."""

    n_features: int
    columns: Int32

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.columns)

    def check(self) -> None:
        self.need(
            self.columns.size and _valid_columns(self.columns, self.n_features), "existing columns"
        )

    def score(self, x: Array) -> Array:
        return x.take(self.columns, axis=1)


class Fill(Predictor, kind="fill"):
    """Replaces inputs that are not finite by the column's entry of `values`.

    For each `flagged` column it appends an output that is 1 where it replaced, and else 0.
    """

    values: Float32
    flagged: Int32

    @property
    def n_inputs(self) -> int:
        return len(self.values)

    @property
    def n_outputs(self) -> int:
        return len(self.values) + len(self.flagged)

    def check(self) -> None:
        self.need(self.values.ndim == 1, "one value per column")
        self.need(_valid_columns(self.flagged, self.n_inputs), "existing columns")

    def score(self, x: Array) -> Array:
        if x.dtype == np.float32 and is_finite(x):
            return np.pad(x, [(0, 0), (0, len(self.flagged))]) if len(self.flagged) else x
        missing = ~np.isfinite(x)
        filled = np.where(missing, self.values, x).astype(np.float32, copy=False)
        return np.hstack([filled, missing[:, self.flagged]]) if len(self.flagged) else filled


class Indicators(Predictor, kind="indicators"):
    """One-hot encoding of categorical features.

    The outputs are the `kept` inputs, and then for each k a 1 if input `columns[k]` equals
    `values[k]`, or else a 0.
    """

    n_features: int
    kept: Int32
    columns: Int32
    values: Float32

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.kept) + len(self.columns)

    def check(self) -> None:
        self.need(self.kept.ndim == self.columns.ndim == 1, "lists of columns")
        self.need(self.values.shape == self.columns.shape, "one value per indicator")
        used = np.concatenate([self.kept, self.columns])
        self.need(used.size and 0 <= used.min() <= used.max() < self.n_features, "existing columns")

    def score(self, x: Array) -> Array:
        x = np.asarray(x, np.float32)
        return np.hstack([x.take(self.kept, axis=1), x.take(self.columns, axis=1) == self.values])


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
    """A piecewise-linear map of each column, constant beyond its ends. NaN stays NaN.

    Column j has the increasing `knots` and the `values` from `starts[j]` to `starts[j + 1]`.
    With `rounded=False`, which is meant for scores, the result stays float64.
    """

    starts: Int32
    knots: Float64
    values: Float64
    rounded: bool = True

    @classmethod
    def through(cls, curves: list[tuple[Array, Array]], rounded: bool = True) -> "Interpolate":
        """Build it from a pair of knots and values for each column."""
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
        self.need(knots.ndim == 1 and self.values.shape == knots.shape, "one value per knot")
        self.need(starts.ndim == 1 and len(starts) > 1, "a column")
        ordered = starts[0] == 0 and starts[-1] == len(knots) and (starts[1:] > starts[:-1]).all()
        self.need(ordered, "a knot in each column")
        rising = np.delete(knots[1:] > knots[:-1], starts[1:-1] - 1)
        self.need(np.isfinite(knots).all() and rising.all(), "finite, rising knots")

    def score(self, x: Array) -> Array:
        x, out = for_kernel(x), np.empty(x.shape, np.float32 if self.rounded else np.float64)
        tables = self.starts, self.knots, self.values, *self._search_tables
        over_rows(lambda rows: _interpolate(x[rows], *tables, out[rows]), len(x))
        return out

    @cached_property
    def _search_tables(self) -> tuple[Float64, Int64]:
        return search_tables([knots[1:-1] for knots in np.split(self.knots, self.starts[1:-1])])


@kernel
def _interpolate(
    x: Array,
    starts: Int32,
    knots: Float64,
    values: Float64,
    tables: Float64,
    table_starts: Int64,
    out: Array,
) -> None:
    """`x` and `out` have the shape (n_events, n_columns)."""
    given, lows = np.empty(SEARCHED_TOGETHER), np.empty(SEARCHED_TOGETHER, np.uint64)
    for first in range(0, len(x), SEARCHED_TOGETHER):
        n = min(SEARCHED_TOGETHER, len(x) - first)
        for column in range(x.shape[1]):
            start, last = np.uint64(starts[column]), np.uint64(starts[column + 1] - 1)
            for i in range(n):
                given[i] = x[np.uint64(first + i), column]
            search(tables, table_starts[column], given, lows, n)
            step = np.uint64(last > start)
            for i in range(n):
                value, low, high = given[i], start + lows[i], start + lows[i] + step
                fraction = (value - knots[low]) / (knots[high] - knots[low])
                found = values[low] + fraction * (values[high] - values[low])
                found = values[last] if value >= knots[last] else found
                out[np.uint64(first + i), column] = (
                    values[start] if value <= knots[start] else found
                )


def is_finite(x: Float32) -> bool:
    bits = for_kernel(x).view(np.int32)
    return (
        max(over_rows(lambda rows: _largest_size(bits[rows].ravel()), len(x), 16_384)) < _INFINITY
    )


@kernel
def _largest_size(bits: Int32) -> int:
    """The bits of floats without their sign are in the order of their sizes, with NaN last."""
    largest = np.int32(0)
    for i in range(len(bits)):
        largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
    return int(largest)


def _valid_columns(columns: Int32, n_columns: int) -> bool:
    return columns.ndim == 1 and bool(((columns >= 0) & (columns < n_columns)).all())
