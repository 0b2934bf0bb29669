"""Features that float32 cannot hold as they are, such as a time stamp or an energy in erg."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.expressions import Expression
from mvakit.expressions.nodes import Node, Number, OperatorChain
from mvakit.expressions.substitution import as_operand

_NOTICEABLE_ROUNDING = 0.01  # of a feature's spread
_SMALLEST, _LARGEST = 1e-30, 1e30  # of a typical value, with room for the tails
_SAMPLED_EVENTS = 128
_FINE = 1e-5  # of its size: a feature whose values lie further apart needs no offset


@dataclass(frozen=True)
class Shift:
    """Predictors see (value - offset) * factor, which is computed before rounding to float32."""

    offset: float = 0.0
    factor: float = 1.0

    def applied_to(self, expression: Expression) -> Expression:
        offset = int(self.offset) if self._is_whole else self.offset  # so integers stay exact
        tree: Node = OperatorChain(("-",), (expression.tree, Number(offset)))
        if self.factor != 1:
            tree = OperatorChain(("*",), (tree, Number(float(self.factor))))
        return replace(expression, tree=tree)

    def written(self, text: str) -> str:
        """The expression whose value predictors see.

        >>> Shift(1.7e9).written("time"), Shift(0, 1e-40).written("a + b")
        ('time - 1700000000', '(a + b) * 1e-40')
        """
        if self.offset:
            size = abs(int(self.offset) if self._is_whole else self.offset)
            text = f"{as_operand(text)} {'-' if self.offset > 0 else '+'} {size}"
        return text if self.factor == 1 else f"{as_operand(text)} * {self.factor}"

    def undone(self, values: Array) -> Float64:
        return values.astype(np.float64) / self.factor + self.offset

    @property
    def _is_whole(self) -> bool:
        return float(self.offset).is_integer() and abs(self.offset) < 2**64


def shift_for(sample: Array) -> Shift | None:
    """The shift that a feature with such values needs, if any. Its numbers are round."""
    values = np.unique(sample[np.isfinite(sample)]).astype(np.float64)
    with np.errstate(over="ignore"):
        if len(values) < 2 or np.array_equal(values.astype(np.float32), values):
            return None
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75])
    offset = 0.0
    if abs(centre) * np.finfo(np.float32).eps / 12**0.5 > _NOTICEABLE_ROUNDING * (high - low) > 0:
        offset = round(float(centre), -int(np.ceil(np.log10(high - low))) - 1)
    size = np.quantile(np.abs(values - offset), 0.75)
    exponent = 0 if _SMALLEST < size < _LARGEST else int(np.clip(np.log10(size), -300, 300))
    return Shift(offset, float(f"1e{-exponent}")) if offset or exponent else None


def shifts_by_column(x: Array) -> dict[int, Shift]:
    """The same for each column of a matrix. Most columns are ruled out together."""
    if x.dtype == np.float32 or not len(x):
        return {}
    some = x[:: len(x) // _SAMPLED_EVENTS + 1]
    with np.errstate(all="ignore"):
        rounded = some.astype(np.float32)
        sizes = np.fmax.reduce(np.abs(some))
        is_extreme = (sizes < _SMALLEST) | (sizes > _LARGEST)
        steps = np.diff(np.sort(some, axis=0), axis=0)
        is_fine = ((steps > 0) & (steps < _FINE * sizes)).sum(axis=0) * 4 > (steps > 0).sum(axis=0)
    suspects = np.flatnonzero((is_extreme | is_fine) & (rounded != some).any(axis=0)).tolist()
    return {j: shift for j in suspects if (shift := shift_for(some[:, j]))}


def as_float32(x: Array, shifts: Mapping[int, Shift]) -> Float32:
    with np.errstate(over="ignore"):
        narrow = np.array(x, np.float32, order="C", copy=bool(shifts) or None)
        for j, shift in shifts.items():
            narrow[:, j] = (x[:, j].astype(np.float64) - shift.offset) * shift.factor
    return narrow
