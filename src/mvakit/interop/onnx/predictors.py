"""The ONNX operators for each kind of predictor.

Each function takes the name of a float64 tensor of shape (n_events, n_inputs), and returns the name
of one of shape (n_events, n_outputs).
"""

from collections.abc import Callable, Sequence
from functools import singledispatch

import numpy as np
from onnx import compose, helper

from mvakit.interop.draft import unsupported
from mvakit.interop.onnx.builder import GraphBuilder
from mvakit.interop.onnx.forests import add_forest
from mvakit.interop.onnx.formulas import add_formula
from mvakit.interop.onnx.imported import add_imported_graph
from mvakit.model.formula import Formula
from mvakit.predictors.base import Predictor
from mvakit.predictors.binarised import Binarised
from mvakit.predictors.boxes import Boxes
from mvakit.predictors.compose import Beside, Chain, Sum, Switch
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.dense import LEAK, Dense, Quantised
from mvakit.predictors.fixed_point import IntegerNetwork, Ports
from mvakit.predictors.forest import Forest
from mvakit.predictors.graph import Graph
from mvakit.predictors.imported_graph import ImportedGraph
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.links import FLOOR, Link
from mvakit.predictors.objects import Objects
from mvakit.predictors.tmva import Complete, RoundedLinear
from mvakit.predictors.transforms import Columns, Fill, Indicators, Interpolate, Project, Scale

_AXIS_1 = np.array([1])


def _softmax(g: GraphBuilder, x: str) -> str:
    exponentials = g("Exp", g("Sub", x, g("ReduceMax", x, _AXIS_1)))
    return g("Div", exponentials, g("ReduceSum", exponentials, _AXIS_1))


def _logit(g: GraphBuilder, x: str) -> str:
    probability = g.clip(x, FLOOR, 1 - FLOOR)
    return g("Log", g("Div", probability, g("Sub", 1.0, probability)))


def _argmax(g: GraphBuilder, x: str) -> str:
    """As in NumPy, the first NaN beats every number."""
    bounded = g.clip(x, -np.inf, float(np.finfo(float).max))
    return g.cast(g("ArgMax", g("Where", g.is_nan(x), np.inf, bounded), axis=1))


def _sort(g: GraphBuilder, x: str, width: int) -> str:
    """Neighbours in the wrong order swap, for even and odd pairs in turn. NaN goes last."""
    index = np.arange(width)
    for turn in range(width):
        partner = np.clip(index + np.where((index + turn) % 2, -1, 1), 0, width - 1)
        first, second = (g.columns(x, pick(index, partner)) for pick in (np.minimum, np.maximum))
        swap = g("Or", g("Less", second, first), g.is_nan(first))
        x = g("Where", swap, g.columns(x, partner), x)
    return x


def _maxout(g: GraphBuilder, x: str) -> str:
    bounds = np.array([np.iinfo(np.int64).max]), _AXIS_1, np.array([2])
    a, b = (g("Slice", x, np.array([start]), *bounds) for start in (0, 1))
    return g("Where", g("Or", g("Less", a, b), g.is_nan(b)), b, a)


_FUNCTIONS: dict[str, Callable[[GraphBuilder, str], str]] = {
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
    "log": lambda g, x: g("Log", g.clip(x, FLOOR, np.inf)),
    "exp": lambda g, x: g("Exp", x),
    "clip": lambda g, x: g.clip(x, 0.0, 1.0),
    "argmax": _argmax,
}


@singledispatch
def add_predictor(part: Predictor, x: str, g: GraphBuilder) -> str:
    """Add the operators that compute `part` from x, and return the name of the result."""
    raise unsupported(part, "the ONNX export")


add_predictor.register(Forest, add_forest)
add_predictor.register(Formula, add_formula)


def add_routing(
    branches: Sequence[Predictor], index: str, x: str, g: GraphBuilder, otherwise: float = np.nan
) -> str:
    """Score each event with the branch that `index` (float64, shape (n_events,)) gives for it."""
    scores = g.repeat_for_events(x, np.full(branches[0].n_outputs, otherwise))
    dummy_event = np.zeros((1, branches[0].n_inputs))  # some operators fail on an empty batch
    for number, branch in enumerate(branches):
        rows = g("Transpose", g("NonZero", g("Equal", index, float(number))))
        events = g("Concat", g("GatherND", x, rows), dummy_event, axis=0)
        found = g("Slice", add_predictor(branch, events, g), np.array([0]), np.array([-1]))
        scores = g("ScatterND", scores, rows, found)
    return scores


@add_predictor.register
def _chain(part: Chain, x: str, g: GraphBuilder) -> str:
    for step in part.steps:
        x = add_predictor(step, x, g)
    return x


@add_predictor.register
def _sum(part: Sum, x: str, g: GraphBuilder) -> str:
    total = g.constant(part.offset)
    for term, weight in zip(part.terms, part.weights, strict=True):
        total = g("Add", total, g("Mul", add_predictor(term, x, g), weight))
    return total


@add_predictor.register
def _switch(part: Switch, x: str, g: GraphBuilder) -> str:
    return add_routing(part.branches, g.columns(add_predictor(part.selector, x, g), 0), x, g)


@add_predictor.register
def _beside(part: Beside, x: str, g: GraphBuilder) -> str:
    return g("Concat", *(add_predictor(member, x, g) for member in part.members), axis=1)


@add_predictor.register
def _objects(part: Objects, x: str, g: GraphBuilder) -> str:
    slots = g("Reshape", x, np.array([-1, part.each.n_inputs]))
    # Only objects are scored, as most slots are padding. That is branch 0, and padding has none.
    is_padding = g("ReduceMin", g.cast(g.is_nan(slots)), _AXIS_1, keepdims=0)
    padding = 0.0 if part.pooling == "sum" else np.nan
    results = add_routing([part.each], is_padding, slots, g, otherwise=padding)
    if part.pooling == "none":
        return g("Reshape", results, np.array([-1, part.n_outputs]))
    by_event = g("Reshape", results, np.array([-1, part.n_slots, part.n_outputs]))
    return g("ReduceSum", by_event, _AXIS_1, keepdims=0)


@add_predictor.register
def _constant(part: Constant, x: str, g: GraphBuilder) -> str:
    return g.repeat_for_events(x, part.values)


@add_predictor.register
def _linear(part: Linear, x: str, g: GraphBuilder) -> str:
    return g("Add", g("MatMul", x, part.weights), part.bias)


@add_predictor.register
def _link(part: Link, x: str, g: GraphBuilder) -> str:
    if part.function == "sort":
        return _sort(g, x, part.width)
    return _FUNCTIONS[part.function](g, x)


@add_predictor.register
def _columns(part: Columns, x: str, g: GraphBuilder) -> str:
    return g.columns(x, part.columns)


@add_predictor.register
def _fill(part: Fill, x: str, g: GraphBuilder) -> str:
    finite = g("Less", g("Abs", x), np.inf)
    filled = g("Where", finite, g.round_to_float32(x), part.values.astype(float))
    if not len(part.flagged):
        return filled
    return g("Concat", filled, g.cast(g("Not", g.columns(finite, part.flagged))), axis=1)


@add_predictor.register
def _indicators(part: Indicators, x: str, g: GraphBuilder) -> str:
    x = g.round_to_float32(x)
    equal = g("Equal", g.columns(x, part.columns), part.values.astype(float))
    return g("Concat", g.columns(x, part.kept), g.cast(equal), axis=1)


@add_predictor.register
def _scale(part: Scale, x: str, g: GraphBuilder) -> str:
    return g.round_to_float32(g("Mul", g("Sub", x, part.centre), part.factor))


@add_predictor.register
def _project(part: Project, x: str, g: GraphBuilder) -> str:
    return g.round_to_float32(g("MatMul", g("Sub", x, part.centre), part.matrix))


@add_predictor.register
def _interpolate(part: Interpolate, x: str, g: GraphBuilder) -> str:
    low, high, fraction = _bracket(x, part.knots, part.starts[:-1], part.starts[1:] - 1, g)
    values = g.constant(part.values)
    found = g.interpolate(g("Gather", values, low), g("Gather", values, high), fraction)
    return g("Where", g.is_nan(x), x, g.round_to_float32(found) if part.rounded else found)


def _bracket(
    x: str, knots: np.ndarray, first: np.ndarray | int, last: np.ndarray | int, g: GraphBuilder
) -> tuple[str, str, str]:
    """The indices of the knots on either side of x, and the fraction of the way between them.

    Beyond the first or last knot the fraction is 0.
    """
    low = g.binary_search(x, knots, first, last)
    high = g("Min", g("Add", low, 1), np.asarray(last, np.int64))
    table = g.constant(knots)
    fraction = g.fraction(x, g("Gather", table, low), g("Gather", table, high))
    return low, high, g("Where", g("Greater", fraction, 0.0), fraction, 0.0)


@add_predictor.register
def _flatten(part: Decorrelate, x: str, g: GraphBuilder) -> str:
    """Decorrelation: find the score among the background's quantiles by bisection."""
    score = add_predictor(part.inner, g.columns(x, range(part.n_inputs - 1)), g)
    spectator, (n_rows, n_levels) = g.columns(x, [part.n_inputs - 1]), part.quantiles.shape
    *rows, fraction = _bracket(spectator, part.knots, 0, n_rows - 2, g)
    starts = [g("Mul", g("Where", g.is_nan(spectator), n_rows - 1, row), n_levels) for row in rows]
    table, levels = g.constant(part.quantiles.ravel()), g.constant(part.levels)

    def quantile(index: str) -> str:
        first, second = (g("Gather", table, g("Add", start, index)) for start in starts)
        return g.interpolate(first, second, fraction)

    low, high = (g("Expand", end, g("Shape", score)) for end in (0, n_levels - 1))
    under, over = g("LessOrEqual", score, quantile(low)), g("Greater", score, quantile(high))
    for _ in range(n_levels.bit_length()):
        middle = g("Div", g("Add", low, high), 2)
        too_low = g("Less", quantile(middle), score)
        low, high = g("Where", too_low, middle, low), g("Where", too_low, high, middle)
    level_fraction = g.fraction(score, quantile(low), quantile(high))
    found = g.interpolate(g("Gather", levels, low), g("Gather", levels, high), level_fraction)
    found = g("Where", under, part.levels[0], g("Where", over, part.levels[-1], found))
    return g("Where", g.is_nan(score), score, found)


@add_predictor.register
def _boxes(part: Boxes, x: str, g: GraphBuilder) -> str:
    x = g("Unsqueeze", x, _AXIS_1)
    lower, upper = (  # add a last box that holds every event
        np.pad(bounds, [(0, 1), (0, 0)], constant_values=end)
        for bounds, end in ((part.lower, -np.inf), (part.upper, np.inf))
    )
    within = g("And", g("GreaterOrEqual", x, lower), g("LessOrEqual", x, upper))
    passes = g.cast(g("Or", within, (lower == -np.inf) & (upper == np.inf)), np.int32)
    first = g("ArgMax", g("ReduceMin", passes, np.array([2]), keepdims=0), axis=1)
    return g("Gather", np.append(part.values, 0), first)


@add_predictor.register
def _network(part: Dense | Quantised, x: str, g: GraphBuilder) -> str:
    for k, name in enumerate(part.activations):
        weights = part.weights[k]
        if isinstance(part, Quantised):
            levels = g("Round", g("Mul", g("Sub", x, part.centres[k]), part.factors[k]))
            sums = g("MatMul", g.clip(levels, -127.0, 127.0), g.cast(weights))
            x = g("Mul", sums, g.cast(part.scales[k]))
        else:
            x = g("MatMul", x, g.cast(weights))
        x = _FUNCTIONS[name](g, g("Add", x, g.cast(part.biases[k])))
    return x


@add_predictor.register
def _binarised(part: Binarised, x: str, g: GraphBuilder) -> str:
    bits = g("Greater", g.columns(g.round_to_float32(x), part.columns), part.cuts.astype(float))
    for k, width in enumerate(part.widths):
        agreement = g("MatMul", g("Where", bits, 1.0, -1.0), g.cast(part.signs(k)))
        if k < len(part.limits):
            bits = g("GreaterOrEqual", agreement, width - 2.0 * part.limits[k])
    return g("Add", part.bias, g("Mul", part.scale, agreement))


@add_predictor.register
def _graph(part: Graph, x: str, g: GraphBuilder) -> str:
    inner = compose.add_prefix(part.proto(), g.name("network") + "_").graph
    g.nodes.append(helper.make_node("Identity", [g.cast(x, np.float32)], [inner.input[0].name]))
    g.nodes += inner.node
    g.constants += inner.initializer
    return g.cast(inner.output[0].name)


@add_predictor.register
def _imported_graph(part: ImportedGraph, x: str, g: GraphBuilder) -> str:
    return add_imported_graph(part, x, g)


@add_predictor.register
def _complete(part: Complete, x: str, g: GraphBuilder) -> str:
    n_missing = g("ReduceSum", g.cast(g.is_nan(g.columns(x, range(part.n_checked)))), _AXIS_1)
    return g("Where", g("Greater", n_missing, 0.0), np.nan, add_predictor(part.inner, x, g))


@add_predictor.register
def _rounded_linear(part: RoundedLinear, x: str, g: GraphBuilder) -> str:
    total = g.cast(part.bias)
    for column, weights in enumerate(part.weights):
        total = g.round_to_float32(g("Add", total, g("Mul", g.columns(x, [column]), weights)))
    return total


@add_predictor.register
def _ports(part: Ports, x: str, g: GraphBuilder) -> str:
    x = g.columns(x, part.columns)
    codes = g("Floor", g("Div", g("Sub", x, part.offsets), part.steps))
    limited = g("Min", g("Max", codes, part.lowest.astype(float)), part.highest.astype(float))
    return g("Where", g.is_nan(x), part.missing.astype(float), limited)


@add_predictor.register
def _integer_network(part: IntegerNetwork, x: str, g: GraphBuilder) -> str:
    """Its sums are exact in float64."""
    x = g("Min", g("Where", g("Greater", x, 0.0), g("Floor", x), 0.0), 2.0**part.input_bits - 1)
    values = g("Pad", x, np.array([0, 1, 0, 0]))
    for taps, weights, biases, shifts, bits in part.layers:
        sums = g("Add", g("MatMul", g.columns(values, taps), g.cast(weights)), g.cast(biases))
        x = g("Floor", g("Mul", sums, 0.5**shifts))
        if bits is not None:
            x = g("Min", g("Max", x, 0.0), 2.0**bits - 1)
        x = g("Flatten", g("Transpose", x, perm=[0, 2, 1]))
        values = g("Concat", values, x, axis=1)
    return x
