"""Categorical features for methods that take only ordered numbers."""

import numpy as np

from mvakit.arrays import Array, Float32, Int32
from mvakit.predictors.base import Predictor


class Indicators(Predictor, kind="indicators"):
    """The `kept` inputs, then for each k a 1 where input `columns[k]` is `values[k]`, else 0."""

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
        self.need(self.values.shape == self.columns.shape, "one value an indicator")
        used = np.concatenate([self.kept, self.columns])
        self.need(used.size and 0 <= used.min() <= used.max() < self.n_features, "existing columns")

    def score(self, x: Array) -> Array:
        x = np.asarray(x, np.float32)
        return np.hstack([x.take(self.kept, axis=1), x.take(self.columns, axis=1) == self.values])
