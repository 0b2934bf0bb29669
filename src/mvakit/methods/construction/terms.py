"""Expression trees that know their values on the events of a search."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Float32

_TURN = np.float32(2 * np.pi)
_LARGEST_ARGUMENT = 15  # a larger number has a unit, and its cosine or exponential means nothing
_SUM, _PRODUCT, _ATOM = range(3)  # how tightly a text binds


class Operation(NamedTuple):
    text: str
    compute: Callable[..., Float32]
    binds: int = _ATOM
    needs: tuple[int, ...] = (_SUM, _SUM)  # an operand that binds less tightly gets parentheses
    symmetric: bool = False
    accepts: Callable[[Float32], bool] | None = None  # a test of each operand's values
    # A model's formulas follow ROOT, where 1/0 and log(-1) are 0. This form makes them missing.
    unguarded: str | None = None


def _is_small(a: Float32) -> bool:
    return not (np.abs(a) > _LARGEST_ARGUMENT).any()


def is_angle(a: Float32) -> bool:
    return bool(0.9 * _TURN < np.fmax.reduce(a) - np.fmin.reduce(a) < 1.01 * _TURN)


def _angle_between(a: Float32, b: Float32) -> Float32:
    return np.abs(a - b - _TURN * np.rint((a - b) / _TURN))


ADD = Operation("{0} + {1}", np.add, _SUM, symmetric=True)
SUBTRACT = Operation("{0} - {1}", np.subtract, _SUM, (_SUM, _PRODUCT))
MULTIPLY = Operation("{0} * {1}", np.multiply, _PRODUCT, (_PRODUCT, _PRODUCT), symmetric=True)
DIVIDE = Operation(
    "{0} / {1}",
    np.divide,
    _PRODUCT,
    (_PRODUCT, _ATOM),
    unguarded="({1} != 0 ? {0} / {1} : TMath::Sqrt(-1))",
)
HYPOT = Operation("hypot({0}, {1})", lambda a, b: np.sqrt(a * a + b * b), symmetric=True)
DELTA_PHI = Operation("abs(DeltaPhi({0}, {1}))", _angle_between, symmetric=True, accepts=is_angle)
MIN = Operation("min({0}, {1})", np.minimum, symmetric=True)
MAX = Operation("max({0}, {1})", np.maximum, symmetric=True)

ABS = Operation("abs({0})", np.abs, accepts=lambda a: bool((a < 0).any()))
SQUARE = Operation("sq({0})", np.square)
SQRT = Operation(
    "sqrt({0})", np.sqrt, accepts=lambda a: not (a < 0).any(), unguarded="TMath::Sqrt({0})"
)
LOG = Operation(
    "log({0})",
    np.log,
    accepts=lambda a: not (a <= 0).any(),
    unguarded="({0} > 0 ? log({0}) : TMath::Sqrt(-1))",
)
EXP = Operation("exp({0})", np.exp, accepts=_is_small)
SIN = Operation("sin({0})", np.sin, accepts=_is_small)
COS = Operation("cos({0})", np.cos, accepts=_is_small)
SINH = Operation("sinh({0})", np.sinh, accepts=_is_small)
COSH = Operation("cosh({0})", np.cosh, accepts=_is_small)

ARITHMETIC = (ADD, SUBTRACT, MULTIPLY, DIVIDE, HYPOT)
BINARY = (*ARITHMETIC, DELTA_PHI, MIN, MAX)
UNARY = (ABS, SQUARE, SQRT, LOG, EXP, SIN, COS, SINH, COSH)
_EVEN = (ABS, SQUARE, COS, COSH)
_TRANSCENDENTAL = (LOG, EXP, SIN, COS, SINH, COSH)


class Term:
    """A column, a number, or an operation on terms. Terms share their parts and values."""

    __slots__ = ("_values", "columns", "cost", "operands", "operation", "size", "text")

    def __init__(
        self, text: str, operation: Operation | None, operands: tuple["Term", ...], columns: int
    ) -> None:
        self.text, self.operation, self.operands = text, operation, operands
        self.columns = columns  # bit j is set if it reads column j
        self.size: int = 1 + sum(operand.size for operand in operands)
        # Of two expressions that do equally well, the plainer should win.
        own_cost = 1.5 if operation in _TRANSCENDENTAL or not (columns or text == "1") else 1.0
        self.cost: float = own_cost + sum(operand.cost for operand in operands)
        self._values: Float32 | None = None

    @classmethod
    def column(cls, index: int, values: Float32) -> "Term":
        term = cls(f"x{index}", None, (), 1 << index)
        term._values = np.ascontiguousarray(values)
        return term

    @classmethod
    def number(cls, value: float) -> "Term":
        """A constant that is not negative, rounded to two digits."""
        text = f"{float(f'{value:.2g}'):g}"
        term = cls(text, None, (), 0)
        term._values = np.array([float(text)], np.float32)
        return term

    @classmethod
    def of(cls, operation: Operation, *operands: "Term") -> "Term":
        """Operands whose order does not matter are sorted, so that equal terms have one text."""
        first = operands[0]
        if operation.symmetric:
            operands = _sorted(operands)
        elif (first.operation is SUBTRACT and operation in _EVEN) or (
            first.operation is DELTA_PHI and operation is COS
        ):
            operands = (cls.of(SUBTRACT, *_sorted(first.operands)),)
        text = _written(operation.text, operation, operands, [part.text for part in operands])
        return cls(text, operation, operands, operands[0].columns | operands[-1].columns)

    def values(self) -> Float32 | None:
        """None if an operation does not suit its operands. Call it under `np.errstate`."""
        if self._values is None and self.columns and (operation := self.operation):
            operands = [operand.values() for operand in self.operands]
            suits = operation.accepts
            if all(a is not None and (suits is None or suits(a)) for a in operands):
                self._values = operation.compute(*operands)
        return self._values

    def forget(self) -> None:
        """Free the values until they are next asked for."""
        if self.operation:
            self._values = None

    @property
    def binds(self) -> int:
        return self.operation.binds if self.operation else _ATOM

    @property
    def formula(self) -> str:
        """The text for `model.formula.Formula`."""
        if not (operation := self.operation):
            return self.text
        texts = [operand.formula for operand in self.operands]
        return _written(operation.unguarded or operation.text, operation, self.operands, texts)

    def parts(self) -> Iterator["Term"]:
        """Itself and all terms inside it, parents first."""
        yield self
        for operand in self.operands:
            yield from operand.parts()

    def changed(self, place: int, change: Callable[["Term"], "Term"]) -> "Term":
        """With the part at this place among `parts` replaced by what `change` makes of it."""
        if not place or not self.operation:
            return change(self)
        first, *rest = self.operands
        if place <= first.size:
            return Term.of(self.operation, first.changed(place - 1, change), *rest)
        return Term.of(self.operation, first, rest[0].changed(place - 1 - first.size, change))


def _sorted(pair: tuple[Term, ...]) -> tuple[Term, ...]:
    a, b = pair
    return pair if (a.size, len(a.text), a.text) <= (b.size, len(b.text), b.text) else (b, a)


def _written(form: str, operation: Operation, operands: tuple[Term, ...], texts: list[str]) -> str:
    for k, operand in enumerate(operands):
        if operand.binds < operation.needs[k]:
            texts[k] = f"({texts[k]})"
    return form.format(*texts)
