"""A formula as ONNX operators, with ROOT's guards. False and true are the numbers 0 and 1."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from mvakit.errors import Error
from mvakit.expressions import Dialect, parse
from mvakit.expressions.arithmetic import C_NAMES, FUNCTIONS
from mvakit.expressions.nodes import (
    Call,
    Name,
    Node,
    Number,
    OperatorChain,
    is_negated,
    written_number,
)
from mvakit.interop.onnx.builder import GraphBuilder
from mvakit.interop.onnx.series import SERIES_FUNCTIONS, sliced, sum_between
from mvakit.model.formula import Formula, inputs_named

Operation = Callable[..., str]  # takes the builder, and then the operands


def add_formula(part: Formula, x: str, g: GraphBuilder) -> str:
    @cache  # a feature of a waveform often repeats its parts
    def visit(node: Node) -> str:
        match node:
            case Number(value):
                return g.constant(float(value))
            case Name(name):
                return g.columns(x, np.array(inputs_named(name), ndmin=1))
            case OperatorChain(operators, operands):
                result = visit(operands[0])
                for operator, operand in zip(operators, operands[1:], strict=True):
                    result = _operation(operator)(g, result, visit(operand))
                return result
            case Call("Sum", (Call("[:]", (whole, start, stop, Number(1))),)) if not any(
                is_negated(bound) for bound in (start, stop)
            ):
                return sum_between(g, visit(whole), length_of(whole), visit(start), visit(stop))
            case Call("[:]", (whole, *bounds)):
                return sliced(g, visit(whole), range(length_of(whole))[slice(*map(_whole, bounds))])
            case Call("[]", (whole, place)) if 0 <= _whole(place) < length_of(whole):
                return g.columns(visit(whole), [_whole(place)])
            case Call(name, (whole, *numbers)) if name in SERIES_FUNCTIONS:
                function = SERIES_FUNCTIONS[name]
                return function(g, visit(whole), length_of(whole), *map(_whole, numbers))
            case Call(name, ()) if name in FUNCTIONS:
                return g.constant(FUNCTIONS[name].on_floats())
            case Call(name, operands):
                return _operation("negative" if name == "-" else name)(g, *map(visit, operands))
        raise Error("Text in a formula cannot be exported to ONNX. Try .hpp.")

    def length_of(node: Node) -> int:
        one_event = part.table(np.ones((1, part.n_inputs)))
        return replace(expression, tree=node).arrays(one_event).size

    expression = parse(part.expression, Dialect.TMVA)
    return g("Add", visit(expression.tree), g.repeat_for_events(x, np.zeros(1)))


def _whole(node: Node) -> int:
    if (number := written_number(node)) is None:
        raise Error("A computed index in a formula cannot be exported to ONNX. Try .hpp.")
    return int(number)


def _operation(name: str) -> Operation:
    c_name = C_NAMES.get(name, name)
    if c_name in _GUARDED and not name.startswith("TMath::"):
        return _GUARDED[c_name]
    if c_name not in _OPERATIONS:
        raise Error(f"{name!r} in a formula cannot be exported to ONNX. Try .hpp.")
    return _OPERATIONS[c_name]


def _operator(name: str) -> Operation:
    return lambda g, *operands: g(name, *operands)


def _comparison(name: str) -> Operation:
    return lambda g, a, b: g.cast(g(name, a, b))


def _logarithm(base: float) -> Operation:
    return lambda g, a: g("Div", g("Log", a), float(np.log(base)))


def _if_positive(name: str) -> Operation:
    return lambda g, a: g("Where", g("Greater", a, 0.0), _OPERATIONS[name](g, a), 0.0)


def _if_within_one(name: str) -> Operation:
    return lambda g, a: g("Where", g("Greater", g("Abs", a), 1.0), 0.0, _OPERATIONS[name](g, a))


def _extreme(comparison: str) -> Operation:
    """Unlike Min and Max, this keeps NaN in every runtime."""
    return lambda g, a, b: g("Where", g("Or", g(comparison, a, b), g.is_nan(a)), a, b)


def _is_zero(g: GraphBuilder, a: str) -> str:
    return g("Equal", a, 0.0)


def _is_negative(g: GraphBuilder, a: str) -> str:
    """Also true for -0."""
    return g("Less", g("Add", a, g("Div", 1.0, a)), 0.0)


def _cos(g: GraphBuilder, a: str) -> str:
    """From the sine, as older runtimes have no cosine in float64."""
    return g("Sub", 1.0, g("Mul", 2.0, g("Pow", g("Sin", g("Mul", a, 0.5)), 2.0)))


def _hypot(g: GraphBuilder, a: str, b: str) -> str:
    length = g("Sqrt", g("Add", g("Mul", a, a), g("Mul", b, b)))
    infinite = g("Or", *(g("Equal", g("Abs", side), np.inf) for side in (a, b)))
    return g("Where", infinite, np.inf, length)


def _atan(g: GraphBuilder, a: str) -> str:
    """Runtimes have it only in float32, so a step of Newton's method follows."""
    a = g.clip(a, -1e30, 1e30)
    rough = g.cast(g("Atan", g.cast(a, np.float32)))
    sine, cosine = g("Sin", rough), _cos(g, rough)
    excess = g("Div", g("Sub", sine, g("Mul", a, cosine)), g("Add", cosine, g("Mul", a, sine)))
    return g("Sub", rough, excess)


def _atan2(g: GraphBuilder, y: str, x: str) -> str:
    rise, run = g("Abs", y), g("Abs", x)
    slope = g("Where", g("Equal", rise, run), g("Sign", rise), g("Div", rise, run))
    angle = _atan(g, slope)
    angle = g("Where", _is_negative(g, x), g("Sub", np.pi, angle), angle)
    return g("Where", _is_negative(g, y), g("Neg", angle), angle)


def _asin(g: GraphBuilder, a: str) -> str:
    return _atan(g, g("Div", a, g("Sqrt", g("Sub", 1.0, g("Mul", a, a)))))


def _hyperbolic(sign: str) -> Operation:
    return lambda g, a: g("Mul", g(sign, g("Exp", a), g("Exp", g("Neg", a))), 0.5)


def _odd(of_magnitude: Operation) -> Operation:
    return lambda g, a: g("Mul", g("Sign", a), of_magnitude(g, g("Abs", a)))


def _asinh(g: GraphBuilder, a: str) -> str:
    return g("Log", g("Add", a, g("Sqrt", g("Add", g("Mul", a, a), 1.0))))


def _delta_phi(g: GraphBuilder, a: str, b: str, half_turn: str | float = np.pi) -> str:
    turn = g("Mul", half_turn, 2.0)
    angle = g("Mod", g("Sub", b, a), turn, fmod=1)
    lowered = g("Where", g("Greater", angle, half_turn), g("Sub", angle, turn), angle)
    return g("Where", g("Less", angle, g("Neg", half_turn)), g("Add", angle, turn), lowered)


def _delta_r(g: GraphBuilder, eta1: str, eta2: str, *phis: str) -> str:
    eta, phi = g("Sub", eta1, eta2), _delta_phi(g, *phis)
    return g("Sqrt", g("Add", g("Mul", eta, eta), g("Mul", phi, phi)))


def _wrap_phi(g: GraphBuilder, a: str) -> str:
    angle = _delta_phi(g, g.constant(0.0), a)
    return g("Where", g("Equal", angle, np.pi), -np.pi, angle)


_SAME = {"+": "Add", "-": "Sub", "*": "Mul", "negative": "Neg"}
_SAME |= {
    name: name.title() for name in ("pow", "abs", "floor", "sqrt", "exp", "log", "sin", "tanh")
}
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}
_OPERATIONS: dict[str, Operation] = {
    **{name: _operator(operator) for name, operator in _SAME.items()},
    **{sign: _comparison(name) for sign, name in (_COMPARISONS | {"==": "Equal"}).items()},
    "!=": lambda g, a, b: g.cast(g("Not", g("Equal", a, b))),
    "&&": lambda g, a, b: g.cast(g("Not", g("Or", _is_zero(g, a), _is_zero(g, b)))),
    "||": lambda g, a, b: g.cast(g("Not", g("And", _is_zero(g, a), _is_zero(g, b)))),
    "!": lambda g, a: g.cast(_is_zero(g, a)),
    "?:": lambda g, condition, a, b: g("Where", _is_zero(g, condition), b, a),
    "%": lambda g, a, b: g("Mod", g.truncate(a), g.truncate(b), fmod=1),
    "fmod": lambda g, a, b: g("Mod", a, b, fmod=1),
    "isnan": lambda g, a: g.cast(g.is_nan(a)),
    "int": lambda g, a: g.truncate(a),
    "ceil": lambda g, a: g("Neg", g("Floor", g("Neg", a))),
    "sign": lambda g, a: g("Where", g.is_nan(a), a, g("Where", g("Less", a, 0.0), -1.0, 1.0)),
    "min": _extreme("Less"),
    "max": _extreme("Greater"),
    "sq": lambda g, a: g("Mul", a, a),
    "cbrt": _odd(lambda g, a: g("Pow", a, 1 / 3)),
    "hypot": _hypot,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": lambda g, a: g("Log", g("Add", a, 1.0)),
    "cos": _cos,
    "tan": lambda g, a: g("Div", g("Sin", a), _cos(g, a)),
    "asin": _asin,
    "acos": lambda g, a: g("Sub", np.pi / 2, _asin(g, a)),
    "atan": _atan,
    "atan2": _atan2,
    "sinh": _hyperbolic("Sub"),
    "cosh": _hyperbolic("Add"),
    "asinh": _odd(_asinh),
    "DeltaPhi": _delta_phi,
    "DeltaR": _delta_r,
    "TVector2::Phi_mpi_pi": _wrap_phi,
}
_GUARDED: dict[str, Operation] = {
    "/": lambda g, a, b: g("Where", _is_zero(g, b), 0.0, g("Div", a, b)),
    "sqrt": lambda g, a: g("Sqrt", g("Abs", a)),
    "exp": lambda g, a: g("Where", g("Less", a, -700.0), 0.0, g("Exp", g.clip(a, -np.inf, 700.0))),
    **{name: _if_positive(name) for name in ("log", "log10")},
    **{name: _if_within_one(name) for name in ("asin", "acos")},
}
