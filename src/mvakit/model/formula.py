"""An expression as a predictor: a constructed feature, or what chooses the branch of a switch."""

import re

import numpy as np

from mvakit.arrays import Array
from mvakit.expressions import Dialect, Table, parse
from mvakit.predictors.base import Predictor

_INPUT = re.compile(r"x([0-9]+)(?:_([1-9][0-9]*))?")


def series_name(columns: range) -> str:
    """What a formula calls these inputs together."""
    return f"x{columns.start}_{len(columns)}"


def inputs_named(name: str) -> int | range | None:
    """The input, or the series of inputs, that a name in a formula stands for."""
    if not (match := _INPUT.fullmatch(name)):
        return None
    first = int(match[1])
    return range(first, first + int(match[2])) if match[2] else first


class Formula(Predictor, kind="formula"):
    """The value of an expression, with ROOT's guards.

    Input j is called `xj`, and the list of the n inputs from j on is called `xj_n`.
    """

    n_features: int
    expression: str

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return 1

    def check(self) -> None:
        for inputs in map(inputs_named, parse(self.expression).columns):
            last = inputs[-1] if isinstance(inputs, range) else inputs
            self.need(last is not None and last < self.n_features, "an expression of its inputs")

    def table(self, x: Array) -> Table:
        """The inputs that the expression reads, under their names."""
        columns = {"x0": x[:, 0]}  # so that a constant has a value for each event
        for name in parse(self.expression).columns:
            inputs = inputs_named(name)
            place = slice(inputs.start, inputs.stop) if isinstance(inputs, range) else inputs
            columns[name] = x[:, place]
        return Table.of(columns)

    def score(self, x: Array) -> Array:
        values = parse(self.expression, Dialect.TMVA).numbers(self.table(x))
        return values.astype(np.float64)[:, None]
