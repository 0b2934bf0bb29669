"""A predictor that is applied to each object of a collection, such as the particles of a jet."""

from typing import Literal

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Float64
from mvakit.predictors.base import Predictor
from mvakit.runtime.threads import over_rows

_BLOCK_VALUES = 1 << 17  # so that the objects' results stay in the cache until they are summed


class Objects(Predictor, kind="objects"):
    """Applies `each` to every object of an event.

    The inputs are `n_slots` slots of `each.n_inputs` values, one after the other. A slot whose
    values are all NaN is padding, and any other holds an object.

    With the `pooling` "sum", the objects' results are added in the order of their slots, in
    float64, and an event without objects gives zeros. With "none", the results stand side by side,
    and those of padding are NaN.
    """

    each: Predictor
    n_slots: int
    pooling: Literal["sum", "none"]

    @property
    def n_inputs(self) -> int:
        return self.n_slots * self.each.n_inputs

    @property
    def n_outputs(self) -> int:
        return self.each.n_outputs * (1 if self.pooling == "sum" else self.n_slots)

    def check(self) -> None:
        self.need(self.n_slots > 0 and self.each.n_inputs > 0, "a slot, and a value in each")
        limits.NETWORK_VALUES.check(self._values_per_event, "The network")

    def score(self, x: Array) -> Array:
        out = np.empty((len(x), self.n_outputs))
        step = max(_BLOCK_VALUES // self._values_per_event, 1)

        def run(rows: slice) -> None:
            for start in range(rows.start, rows.stop, step):
                block = slice(start, min(start + step, rows.stop))
                out[block] = self._score_block(x[block])

        over_rows(run, len(x), step)
        return out

    @property
    def _values_per_event(self) -> int:
        return self.n_slots * max(self.each.n_inputs, self.each.n_outputs)

    def _score_block(self, x: Array) -> Float64:
        slots = x.reshape(len(x), self.n_slots, self.each.n_inputs)
        present = holds_object(slots)
        padding = 0.0 if self.pooling == "sum" else np.nan
        results = np.full((*present.shape, self.each.n_outputs), padding)
        if present.any():
            results[present] = self.each.score(slots[present])
        if self.pooling == "none":
            return results.reshape(len(x), self.n_outputs)
        if self.each.n_outputs == 1:  # NumPy's sum along a contiguous axis is not in order
            return results.cumsum(axis=1)[:, -1]
        return results.sum(axis=1)


def holds_object(slots: Array) -> Array:
    """Which slots are not padding. `slots` has the shape (n_events, n_slots, n_values)."""
    return np.asarray(~np.isnan(slots).all(axis=2))
