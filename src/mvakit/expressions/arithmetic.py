"""Operators and functions of numbers, element by element."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mvakit.arrays import Array
from mvakit.expressions.values import FINE, INT64, INVALID, MISSING, Value, narrowed, span

_WIDEST = 1 << 256  # beyond this, integers turn into floats, so that none grows without bound


@dataclass(frozen=True)
class Function:
    arity: int
    floats: Callable[..., Any]
    exact: Callable[..., Any] | None = None  # on integers; may return None to decline
    guarded: Callable[..., Any] | None = None  # ROOT's variant, where it differs

    def apply(self, values: list[Value], guards: bool) -> Value:
        state = reduce(np.bitwise_or, (value.state for value in values), FINE)
        if self.exact and all(value.data.dtype.kind != "f" for value in values):
            result = self.exact(*(_integers(value.data) for value in values))
            if result is not None:
                return Value(_integers(result), state)
        operands = [value.data.astype(np.float64, copy=False) for value in values]
        function = self.guarded if guards and self.guarded else self.floats
        data = np.asarray(function(*operands), np.float64)
        if not guards and not np.isfinite(data).all():
            state = state | _invalid(data, operands, state) * INVALID
        if not guards and self.floats in (np.power, np.hypot, np.copysign):  # these can hide a NaN
            state = reduce(_with_nans, operands, state)
        return Value(data, state)


def _invalid(result: Array, operands: list[Array], state: Array) -> Array:
    finite = reduce(np.logical_and, map(np.isfinite, operands))
    known = ~reduce(np.logical_or, map(np.isnan, operands)) & (state == 0)
    return known & (np.isnan(result) | (np.isinf(result) & finite))


def _with_nans(state: Array, data: Array) -> Array:
    nans = np.isnan(data)
    return state | nans * MISSING if nans.any() else state


def _integers(data: Any) -> Array:
    if not isinstance(data, np.ndarray | np.generic):
        data = np.array(data, object)
    data = np.asarray(data)
    return narrowed(data) if data.dtype == object else data.astype(np.int64, copy=False)


def _widening(function: Callable[..., Any], bound: Callable[..., int]) -> Callable[..., Any]:
    """Integer arithmetic that cannot overflow, given a bound on its result."""

    def exact(*operands: Array) -> Any:
        largest = bound(*(max(map(abs, span(operand))) for operand in operands))
        if largest in INT64:
            return function(*operands)
        return function(*(x.astype(object) for x in operands)) if largest < _WIDEST else None

    return exact


def _integer_power(base: Array, exponent: Array) -> Any:
    if exponent.ndim or not 0 <= exponent <= 64:
        return None
    return _widening(operator.pow, operator.pow)(base, exponent)


def truncated(value: Value) -> Value:
    """Whole numbers, cut towards zero. Floats too large for 64 bits are invalid."""
    data = value.data
    if data.dtype.kind != "f":
        return Value(_integers(data), value.state, value.levels)
    fits = np.abs(data) < 2.0**63
    state = value.state
    if not fits.all():
        state = state | np.isnan(data) * MISSING | (~fits & ~value.missing()) * INVALID
    return Value(np.where(fits, data, 0).astype(np.int64), state, value.levels)


def on_integers(sign: str, left: Value, right: Value, guards: bool) -> Value:
    """`%` and the operators on bits, which truncate their operands."""
    left, right = truncated(left), truncated(right)
    a, b, state = left.data, right.data, left.state | right.state
    if sign in "&|":
        return Value(_integers(a & b if sign == "&" else a | b), state)
    bad = np.asarray(b == 0 if sign == "%" else (b < 0) | (b > 63))
    if bad.any():
        b, state = np.where(bad, 1, b), state | (bad & (state == 0)) * INVALID
    if sign == "<<":
        factor = Value(_integer_shift(b))
        return OPERATORS["*"].apply([Value(a, state), factor], guards)
    if sign == ">>":
        return Value(_integers(a >> b), state)
    if object in (a.dtype, b.dtype):
        return Value(_integers(np.frompyfunc(_remainder, 2, 1)(a, b)), state)
    return Value(np.asarray(np.fmod(a, b)), state)


def _integer_shift(count: Array) -> Array:
    return narrowed(np.asarray(np.uint64(1) << count.astype(np.uint64)))


def _remainder(a: int, b: int) -> int:
    return a % abs(b) if a >= 0 else -(-a % abs(b))


def _zero_unless(allowed: Callable[[Array], Array], function: np.ufunc) -> Function:
    return Function(
        1, function, guarded=lambda x: np.where(allowed(x) | np.isnan(x), function(x), 0)
    )


def _rounding(function: Callable[[Array], Array]) -> Function:
    return Function(1, function, exact=lambda x: x)


def _special(name: str) -> Function:
    def evaluate(x: Array) -> Array:
        from scipy import special

        return getattr(special, name)(x)

    return Function(1, evaluate)


def _constant(value: float) -> Function:
    return Function(0, lambda: value)


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def _sign(x: Array) -> Array:
    return np.where(x == 0, 1, np.sign(x))


def _wrap_phi(x: Array) -> Array:
    return np.where((-np.pi <= x) & (x < np.pi), x, (x + np.pi) % (2 * np.pi) - np.pi)


OPERATORS = {
    "+": Function(2, np.add, _widening(operator.add, operator.add)),
    "-": Function(2, np.subtract, _widening(operator.sub, operator.add)),
    "*": Function(2, np.multiply, _widening(operator.mul, operator.mul)),
    "/": Function(2, np.divide, guarded=lambda a, b: np.where(b == 0, 0, a / b)),
    "^": Function(2, np.power, _integer_power),
}
NEGATIVE = Function(1, np.negative, _widening(operator.neg, abs))

_ABS = Function(1, np.abs, _widening(abs, abs))
_MIN = Function(2, np.minimum, _widening(np.minimum, max))
_MAX = Function(2, np.maximum, _widening(np.maximum, max))
_SQUARE = Function(1, np.square, _widening(lambda x: x * x, lambda x: x * x))

# The functions that have a name in C and another in TMath. Only C's carry ROOT's guards.
_PAIRS = {
    ("abs", "Abs"): _ABS,
    ("min", "Min"): _MIN,
    ("max", "Max"): _MAX,
    ("sq", "Sq"): _SQUARE,
    ("pow", "Power"): OPERATORS["^"],
    ("sqrt", "Sqrt"): Function(1, np.sqrt, guarded=lambda x: np.sqrt(np.abs(x))),
    ("exp", "Exp"): Function(
        1, np.exp, guarded=lambda x: np.where(x < -700, 0, np.exp(np.minimum(x, 700)))
    ),
    ("log", "Log"): Function(1, np.log, guarded=lambda x: np.where(x > 0, np.log(x), 0)),
    ("log10", "Log10"): Function(1, np.log10, guarded=lambda x: np.where(x > 0, np.log10(x), 0)),
    ("log2", "Log2"): Function(1, np.log2),
    ("sin", "Sin"): Function(1, np.sin),
    ("cos", "Cos"): Function(1, np.cos),
    ("tan", "Tan"): Function(1, np.tan),
    ("asin", "ASin"): _zero_unless(lambda x: np.abs(x) <= 1, np.arcsin),
    ("acos", "ACos"): _zero_unless(lambda x: np.abs(x) <= 1, np.arccos),
    ("atan", "ATan"): Function(1, np.arctan),
    ("atan2", "ATan2"): Function(2, np.arctan2),
    ("sinh", "SinH"): Function(1, np.sinh),
    ("cosh", "CosH"): Function(1, np.cosh),
    ("tanh", "TanH"): Function(1, np.tanh),
    ("asinh", "ASinH"): Function(1, np.arcsinh),
    ("acosh", "ACosH"): _zero_unless(lambda x: x >= 1, np.arccosh),
    ("atanh", "ATanH"): _zero_unless(lambda x: np.abs(x) <= 1, np.arctanh),
    ("hypot", "Hypot"): Function(2, np.hypot),
    ("floor", "Floor"): _rounding(np.floor),
    ("ceil", "Ceil"): _rounding(np.ceil),
    ("erf", "Erf"): _special("erf"),
    ("erfc", "Erfc"): _special("erfc"),
    ("tgamma", "Gamma"): _special("gamma"),
    ("lgamma", "LnGamma"): _special("gammaln"),
    ("copysign", "Sign"): Function(2, np.copysign),
}

FUNCTIONS = {
    **{c: function for (c, _), function in _PAIRS.items()},
    **{f"TMath::{name}": Function(f.arity, f.floats, f.exact) for (_, name), f in _PAIRS.items()},
    "fabs": _ABS,
    "fmin": _MIN,
    "fmax": _MAX,
    "fmod": Function(2, np.fmod),
    "sign": Function(1, _sign),  # 1 at zero, as in ROOT
    "int": _rounding(np.trunc),
    "round": _rounding(_round_half_away),
    "cbrt": Function(1, np.cbrt),
    "log1p": Function(1, np.log1p),
    "expm1": Function(1, np.expm1),
    "TMath::Nint": _rounding(np.rint),
    "TMath::FloorNint": _rounding(np.floor),
    "TMath::CeilNint": _rounding(np.ceil),
    "TMath::Pi": _constant(math.pi),
    "TMath::TwoPi": _constant(math.tau),
    "TMath::PiOver2": _constant(math.pi / 2),
    "TMath::PiOver4": _constant(math.pi / 4),
    "TMath::E": _constant(math.e),
    "TMath::Sqrt2": _constant(math.sqrt(2)),
    "TMath::Ln10": _constant(math.log(10)),
    "TMath::DegToRad": _constant(math.pi / 180),
    "TMath::RadToDeg": _constant(180 / math.pi),
    "TVector2::Phi_mpi_pi": Function(1, _wrap_phi),
}
