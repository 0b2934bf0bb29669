"""Each kind of predictor as ONNX operators, from and to events by values in float64."""

from collections.abc import Callable, Sequence
from functools import partial, singledispatch

import numpy as np
from onnx import compose, helper

from mvakit.interop.draft import unsupported
from mvakit.interop.formulas import translate
from mvakit.interop.onnx.builder import Builder
from mvakit.interop.onnx.forests import forest_value
from mvakit.model.formula import Formula
from mvakit.predictors.base import Predictor
from mvakit.predictors.beside import Beside
from mvakit.predictors.binarised import Binarised
from mvakit.predictors.boxes import Boxes
from mvakit.predictors.compose import Chain, Sum, Switch
from mvakit.predictors.dense import LEAK, Dense, Quantised
from mvakit.predictors.flatten import Flatten
from mvakit.predictors.forest import Forest
from mvakit.predictors.graph import Graph
from mvakit.predictors.indicators import Indicators
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.links import FLOOR, Link
from mvakit.predictors.tmva import Complete, RoundedLinear
from mvakit.predictors.transforms import Columns, Fill, Interpolate, Project, Scale

_ALONG_ROWS = np.array([1])
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}


def _softmax(g: Builder, x: str) -> str:
    raised = g("Exp", g("Sub", x, g("ReduceMax", x, _ALONG_ROWS)))
    return g("Div", raised, g("ReduceSum", raised, _ALONG_ROWS))


def _logit(g: Builder, x: str) -> str:
    share = g.limited(x, FLOOR, 1 - FLOOR)
    return g("Log", g("Div", share, g("Sub", 1.0, share)))


def _argmax(g: Builder, x: str) -> str:
    """As in NumPy, the first NaN beats every number."""
    bounded = g.limited(x, -np.inf, float(np.finfo(float).max))
    return g.cast(g("ArgMax", g("Where", g.is_nan(x), np.inf, bounded), axis=1))


def _maxout(g: Builder, x: str) -> str:
    bounds = np.array([np.iinfo(np.int64).max]), _ALONG_ROWS, np.array([2])
    a, b = (g("Slice", x, np.array([start]), *bounds) for start in (0, 1))
    return g("Where", g("Or", g("Less", a, b), g.is_nan(b)), b, a)


_FUNCTIONS: dict[str, Callable[[Builder, str], str]] = {
    "identity": lambda g, x: x,
    "sigmoid": lambda g, x: g("Div", 1.0, g("Add", 1.0, g("Exp", g("Neg", x)))),
    "tanh": lambda g, x: g("Tanh", x),
    "relu": lambda g, x: g("Where", g("Less", x, 0.0), 0.0, x),
    "leaky_relu": lambda g, x: g("Where", g("Less", x, 0.0), g("Mul", x, LEAK), x),
    "elu": lambda g, x: g("Where", g("Less", x, 0.0), g("Sub", g("Exp", x), 1.0), x),
    "radial": lambda g, x: g("Exp", g("Mul", g("Mul", x, -0.5), x)),
    "maxout": _maxout,
    "softmax": _softmax,
    "logit": _logit,
    "log": lambda g, x: g("Log", g.limited(x, FLOOR, np.inf)),
    "exp": lambda g, x: g("Exp", x),
    "clip": lambda g, x: g.limited(x, 0.0, 1.0),
    "argmax": _argmax,
}


@singledispatch
def value_of(part: Predictor, x: str, g: Builder) -> str:
    raise unsupported(part, "the ONNX export")


value_of.register(Forest, forest_value)


def routed(branches: Sequence[Predictor], index: str, x: str, g: Builder) -> str:
    """Each event goes through one branch only. `index` has one float64 an event."""
    scores = g.rows_of(x, np.full(branches[0].n_outputs, np.nan))
    spare = np.zeros((1, branches[0].n_inputs))  # some operators fail on an empty batch
    for number, branch in enumerate(branches):
        rows = g("Transpose", g("NonZero", g("Equal", index, float(number))))
        events = g("Concat", g("GatherND", x, rows), spare, axis=0)
        found = g("Slice", value_of(branch, events, g), np.array([0]), np.array([-1]))
        scores = g("ScatterND", scores, rows, found)
    return scores


@value_of.register
def _chain(part: Chain, x: str, g: Builder) -> str:
    for step in part.steps:
        x = value_of(step, x, g)
    return x


@value_of.register
def _sum(part: Sum, x: str, g: Builder) -> str:
    total = g.constant(part.offset)
    for term, weight in zip(part.terms, part.weights, strict=True):
        total = g("Add", total, g("Mul", value_of(term, x, g), weight))
    return total


@value_of.register
def _switch(part: Switch, x: str, g: Builder) -> str:
    return routed(part.branches, g.columns(value_of(part.selector, x, g), 0), x, g)


@value_of.register
def _beside(part: Beside, x: str, g: Builder) -> str:
    return g("Concat", *(value_of(member, x, g) for member in part.members), axis=1)


@value_of.register
def _formula(part: Formula, x: str, g: Builder) -> str:
    def truth(operator: str, *operands: str) -> str:
        return g.cast(g(operator, *operands))

    def false(a: str) -> str:
        return g("Equal", a, 0.0)

    plain = {"+": "Add", "-": "Sub", "*": "Mul", "^": "Pow", "neg": "Neg", "abs": "Abs"}
    operations: dict[str, Callable[..., str]] = {
        **{sign: partial(g, name) for sign, name in (plain | {"floor": "Floor"}).items()},
        **{sign: partial(truth, name) for sign, name in (_COMPARISONS | {"==": "Equal"}).items()},
        "!=": lambda a, b: truth("Not", g("Equal", a, b)),
        "&&": lambda a, b: truth("Not", g("Or", false(a), false(b))),
        "||": lambda a, b: truth("Not", g("And", false(a), false(b))),
        "!": lambda a: g.cast(false(a)),
        "/": lambda a, b: g("Where", false(b), 0.0, g("Div", a, b)),
        "%": lambda a, b: g("Mod", g.truncated(a), g.truncated(b), fmod=1),
        "int": g.truncated,
        "fmod": partial(g, "Mod", fmod=1),
        "sqrt": lambda a: g("Sqrt", g("Abs", a)),
    }
    value = translate(part, operations, lambda j: g.columns(x, [j]), g.constant)
    return g("Add", value, g.rows_of(x, np.zeros(1)))


@value_of.register
def _constant(part: Constant, x: str, g: Builder) -> str:
    return g.rows_of(x, part.values)


@value_of.register
def _linear(part: Linear, x: str, g: Builder) -> str:
    return g("Add", g("MatMul", x, part.weights), part.bias)


@value_of.register
def _link(part: Link, x: str, g: Builder) -> str:
    return _FUNCTIONS[part.function](g, x)


@value_of.register
def _columns(part: Columns, x: str, g: Builder) -> str:
    return g.columns(x, part.columns)


@value_of.register
def _fill(part: Fill, x: str, g: Builder) -> str:
    finite = g("Less", g("Abs", x), np.inf)
    filled = g("Where", finite, g.single(x), part.values.astype(float))
    if not len(part.flagged):
        return filled
    return g("Concat", filled, g.cast(g("Not", g.columns(finite, part.flagged))), axis=1)


@value_of.register
def _indicators(part: Indicators, x: str, g: Builder) -> str:
    x = g.single(x)
    equal = g("Equal", g.columns(x, part.columns), part.values.astype(float))
    return g("Concat", g.columns(x, part.kept), g.cast(equal), axis=1)


@value_of.register
def _scale(part: Scale, x: str, g: Builder) -> str:
    return g.single(g("Mul", g("Sub", x, part.centre), part.factor))


@value_of.register
def _project(part: Project, x: str, g: Builder) -> str:
    return g.single(g("MatMul", g("Sub", x, part.centre), part.matrix))


@value_of.register
def _interpolate(part: Interpolate, x: str, g: Builder) -> str:
    low, high, share = _bracket(x, part.knots, part.starts[:-1], part.starts[1:] - 1, g)
    values = g.constant(part.values)
    found = g.between(g("Gather", values, low), g("Gather", values, high), share)
    return g("Where", g.is_nan(x), x, g.single(found) if part.rounded else found)


def _bracket(
    x: str, knots: np.ndarray, first: np.ndarray | int, last: np.ndarray | int, g: Builder
) -> tuple[str, str, str]:
    """The knots on either side of x, and its share of the way. Beyond the ends that is 0."""
    low = g.last_at_most(x, knots, first, last)
    high = g("Min", g("Add", low, 1), np.asarray(last, np.int64))
    table = g.constant(knots)
    share = g.share(x, g("Gather", table, low), g("Gather", table, high))
    return low, high, g("Where", g("Greater", share, 0.0), share, 0.0)


@value_of.register
def _flatten(part: Flatten, x: str, g: Builder) -> str:
    score = value_of(part.inner, g.columns(x, range(part.n_inputs - 1)), g)
    spectator, (n_rows, n_levels) = g.columns(x, [part.n_inputs - 1]), part.quantiles.shape
    *rows, share = _bracket(spectator, part.knots, 0, n_rows - 2, g)
    starts = [g("Mul", g("Where", g.is_nan(spectator), n_rows - 1, row), n_levels) for row in rows]
    table, levels = g.constant(part.quantiles.ravel()), g.constant(part.levels)

    def quantile(index: str) -> str:
        first, second = (g("Gather", table, g("Add", start, index)) for start in starts)
        return g.between(first, second, share)

    low, high = (g("Expand", end, g("Shape", score)) for end in (0, n_levels - 1))
    under, over = g("LessOrEqual", score, quantile(low)), g("Greater", score, quantile(high))
    for _ in range(n_levels.bit_length()):
        middle = g("Div", g("Add", low, high), 2)
        short = g("Less", quantile(middle), score)
        low, high = g("Where", short, middle, low), g("Where", short, high, middle)
    way = g.share(score, quantile(low), quantile(high))
    found = g.between(g("Gather", levels, low), g("Gather", levels, high), way)
    found = g("Where", under, part.levels[0], g("Where", over, part.levels[-1], found))
    return g("Where", g.is_nan(score), score, found)


@value_of.register
def _boxes(part: Boxes, x: str, g: Builder) -> str:
    x = g("Unsqueeze", x, _ALONG_ROWS)
    lower, upper = (  # a last box holds every event
        np.pad(bounds, [(0, 1), (0, 0)], constant_values=end)
        for bounds, end in ((part.lower, -np.inf), (part.upper, np.inf))
    )
    within = g("And", g("GreaterOrEqual", x, lower), g("LessOrEqual", x, upper))
    passes = g.cast(g("Or", within, (lower == -np.inf) & (upper == np.inf)), np.int32)
    first = g("ArgMax", g("ReduceMin", passes, np.array([2]), keepdims=0), axis=1)
    return g("Gather", np.append(part.values, 0), first)


@value_of.register
def _network(part: Dense | Quantised, x: str, g: Builder) -> str:
    for k, name in enumerate(part.activations):
        weights = part.weights[k]
        if isinstance(part, Quantised):
            levels = g("Round", g("Mul", g("Sub", x, part.centres[k]), part.factors[k]))
            sums = g("MatMul", g.limited(levels, -127.0, 127.0), g.cast(weights))
            x = g("Mul", sums, g.cast(part.scales[k]))
        else:
            x = g("MatMul", x, g.cast(weights))
        x = _FUNCTIONS[name](g, g("Add", x, g.cast(part.biases[k])))
    return x


@value_of.register
def _binarised(part: Binarised, x: str, g: Builder) -> str:
    bits = g("Greater", g.columns(g.single(x), part.columns), part.cuts.astype(float))
    for k, width in enumerate(part.widths):
        agreement = g("MatMul", g("Where", bits, 1.0, -1.0), g.cast(part.signs(k)))
        if k < len(part.limits):
            bits = g("GreaterOrEqual", agreement, width - 2.0 * part.limits[k])
    return g("Add", part.bias, g("Mul", part.scale, agreement))


@value_of.register
def _graph(part: Graph, x: str, g: Builder) -> str:
    inner = compose.add_prefix(part.proto(), g.name("network") + "_").graph
    g.nodes.append(helper.make_node("Identity", [g.cast(x, np.float32)], [inner.input[0].name]))
    g.nodes += inner.node
    g.constants += inner.initializer
    return g.cast(inner.output[0].name)


@value_of.register
def _complete(part: Complete, x: str, g: Builder) -> str:
    absent = g("ReduceSum", g.cast(g.is_nan(g.columns(x, range(part.n_checked)))), _ALONG_ROWS)
    return g("Where", g("Greater", absent, 0.0), np.nan, value_of(part.inner, x, g))


@value_of.register
def _rounded_linear(part: RoundedLinear, x: str, g: Builder) -> str:
    total = g.cast(part.bias)
    for column, line in enumerate(part.weights):
        total = g.single(g("Add", total, g("Mul", g.columns(x, [column]), line)))
    return total
