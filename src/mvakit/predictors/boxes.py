"""Boxes of rectangular cuts."""

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.predictors.base import Predictor
from mvakit.runtime.jit import kernel
from mvakit.runtime.threads import over_rows


class Boxes(Predictor, kind="boxes"):
    """The entry of `values` for the first box that contains the event, or 0 if none does.

    Box k contains it if lower[k, j] <= x[j] <= upper[k, j] for each column j that the box cuts on.
    Bounds of -inf and inf mean that there is no cut. NaN fails every cut.
    """

    lower: Float64
    upper: Float64
    values: Float64

    @property
    def n_inputs(self) -> int:
        return self.lower.shape[1]

    @property
    def n_outputs(self) -> int:
        return 1

    def check(self) -> None:
        self.need(self.lower.ndim == 2 and self.lower.size, "a matrix of bounds")
        self.need(self.upper.shape == self.lower.shape, "as many upper as lower bounds")
        self.need(not np.isnan([self.lower, self.upper]).any(), "numbers as bounds")
        self.need(self.values.shape == self.lower.shape[:1], "one value per box")

    def score(self, x: Array) -> Array:
        out = np.zeros((len(x), 1))
        boxes, columns = np.nonzero((self.lower > -np.inf) | (self.upper < np.inf))
        starts = np.searchsorted(boxes, np.arange(len(self.values) + 1))
        cuts = starts, columns.copy(), self.lower[boxes, columns], self.upper[boxes, columns]
        over_rows(
            lambda rows: _first_box(x[rows].astype(float, "C"), *cuts, self.values, out[rows]),
            len(x),
        )
        return out


@kernel
def _first_box(
    x: Float64,
    starts: Array,
    columns: Array,
    lower: Float64,
    upper: Float64,
    values: Float64,
    out: Float64,
) -> None:
    """Box k has the cuts from `starts[k]` to `starts[k + 1]` of `columns`, `lower` and `upper`."""
    for row in range(len(x)):
        for box in range(len(values)):
            cut = starts[box]
            while cut < starts[box + 1] and lower[cut] <= x[row, columns[cut]] <= upper[cut]:
                cut += 1
            if cut == starts[box + 1]:
                out[row, 0] = values[box]
                break
