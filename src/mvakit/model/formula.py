"""An expression as a predictor, to choose the branch of a switch."""

import numpy as np

from mvakit.arrays import Array
from mvakit.expressions import Dialect, Table, parse
from mvakit.predictors.base import Predictor


class Formula(Predictor, kind="formula"):
    """The value of an expression, with ROOT's guards, in which input j is called `xj`."""

    n_features: int
    expression: str

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return 1

    def check(self) -> None:
        names = parse(self.expression).columns
        known = (n[0] == "x" and n[1:].isdecimal() and int(n[1:]) < self.n_features for n in names)
        self.need(all(known), "an expression of its inputs")

    def score(self, x: Array) -> Array:
        table = Table.of({f"x{j}": column for j, column in enumerate(x.T)})
        return parse(self.expression, Dialect.TMVA).numbers(table).astype(np.float64)[:, None]
