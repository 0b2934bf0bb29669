"""The C++ for each kind of predictor: a function that reads `x` and writes `y`, both doubles."""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from mvakit.expressions import Dialect, parse
from mvakit.interop.cpp.expressions import ExpressionWriter
from mvakit.interop.cpp.forests import forest_statements
from mvakit.interop.cpp.integers import network_statements, ports_statements
from mvakit.interop.cpp.source import CppSource, loop, number
from mvakit.interop.draft import unsupported
from mvakit.model.formula import Formula, inputs_named
from mvakit.predictors import tmva
from mvakit.predictors.base import Predictor
from mvakit.predictors.binarised import Binarised
from mvakit.predictors.boxes import Boxes
from mvakit.predictors.compose import Beside, Chain, Sum, Switch
from mvakit.predictors.decorrelate import Decorrelate
from mvakit.predictors.dense import LEAK, Dense, Quantised
from mvakit.predictors.fixed_point import IntegerNetwork, Ports
from mvakit.predictors.forest import Forest
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.links import FLOOR, Link
from mvakit.predictors.objects import Objects
from mvakit.predictors.transforms import Columns, Fill, Indicators, Interpolate, Project, Scale

Statements = Iterator[str]

_CLIPPED_PROBABILITY = f"limited({{0}}, {FLOOR}, 1 - {FLOOR})"
_FUNCTIONS = {
    "sigmoid": "1 / (1 + std::exp(-{0}))",
    "tanh": "std::tanh({0})",
    "relu": "{0} < 0 ? 0 : {0}",
    "leaky_relu": f"{{0}} < 0 ? {LEAK} * {{0}} : {{0}}",
    "elu": "{0} < 0 ? std::expm1({0}) : {0}",
    "radial": "std::exp(-0.5 * {0} * {0})",
    "logit": f"std::log({_CLIPPED_PROBABILITY} / (1 - {_CLIPPED_PROBABILITY}))",
    "log": f"std::log(limited({{0}}, {FLOOR}, infinite))",
    "exp": "std::exp({0})",
    "clip": "limited({0}, 0, 1)",
}


def add_function(part: Predictor, source: CppSource) -> str:
    """Define the C++ function that computes `part`, and return its name."""
    return source.function(part.kind, _statements(part, source))


@singledispatch
def _statements(part: Predictor, source: CppSource) -> Statements:
    raise unsupported(part, "the C++ export")


_statements.register(Forest, forest_statements)
_statements.register(Ports, ports_statements)
_statements.register(IntegerNetwork, network_statements)


@_statements.register
def _chain(part: Chain, source: CppSource) -> Statements:
    current = "x"
    for k, step in enumerate(part.steps[:-1]):
        yield f"double v{k}[{step.n_outputs}];"
        yield f"{add_function(step, source)}({current}, v{k});"
        current = f"v{k}"
    yield f"{add_function(part.steps[-1], source)}({current}, y);"


@_statements.register
def _sum(part: Sum, source: CppSource) -> Statements:
    yield f"double term[{part.n_outputs}];"
    yield f"std::fill_n(y, {part.n_outputs}, {number(part.offset)});"
    for term, weight in zip(part.terms, part.weights, strict=True):
        yield f"{add_function(term, source)}(x, term);"
        yield loop(part.n_outputs, f"y[j] += {number(weight)} * term[j];")


@_statements.register
def _switch(part: Switch, source: CppSource) -> Statements:
    yield "double chosen;"
    yield f"{add_function(part.selector, source)}(x, &chosen);"
    for k, branch in enumerate(part.branches):
        yield f"if (chosen == {k}) return {add_function(branch, source)}(x, y);"
    yield f"std::fill_n(y, {part.n_outputs}, absent);"


@_statements.register
def _beside(part: Beside, source: CppSource) -> Statements:
    start = 0
    for member in part.members:
        yield f"{add_function(member, source)}(x, y + {start});"
        start += member.n_outputs


@_statements.register
def _formula(part: Formula, source: CppSource) -> Statements:
    def column(name: str) -> str:
        inputs = inputs_named(name)
        if inputs is None:
            raise unsupported(part, "the C++ export")
        if isinstance(inputs, range):
            return f"Value(x + {inputs.start}, {len(inputs)})"
        return f"Value(x[{inputs}])"

    writer = ExpressionWriter(source, column)
    value = writer.value(parse(part.expression, Dialect.TMVA))
    yield from writer.statements
    yield f"y[0] = {value}.one.or_nan();"


@_statements.register
def _objects(part: Objects, source: CppSource) -> Statements:
    width, n_outputs = part.each.n_inputs, part.each.n_outputs
    each, summed = add_function(part.each, source), part.pooling == "sum"
    yield f"std::fill_n(y, {part.n_outputs}, {'0.0' if summed else 'absent'});"
    yield f"for (Index slot = 0; slot < {part.n_slots}; ++slot, x += {width}) {{"
    yield f"  if ({source.helper('is_padding')}(x, {width})) continue;"
    if summed:
        yield f"  double term[{n_outputs}];"
        yield f"  {each}(x, term);"
        yield "  " + loop(n_outputs, "y[j] += term[j];")
    else:
        yield f"  {each}(x, y + slot * {n_outputs});"
    yield "}"


@_statements.register
def _constant(part: Constant, source: CppSource) -> Statements:
    yield f"std::copy_n({source.array(part.values)}, {part.n_outputs}, y);"


@_statements.register
def _linear(part: Linear, source: CppSource) -> Statements:
    arguments = f"x, {source.array(part.weights)}, {source.array(part.bias)}, y"
    yield f"{source.helper('affine')}<{part.n_inputs}, {part.n_outputs}>({arguments});"


@_statements.register
def _link(part: Link, source: CppSource) -> Statements:
    if part.function == "softmax":
        yield f"{source.helper('softmax')}(x, {part.width}, y);"
    elif part.function == "sort":  # with NaN last, as in NumPy
        order = "[](double a, double b) { return a < b || (a == a && b != b); }"
        yield f"std::partial_sort_copy(x, x + {part.width}, y, y + {part.width}, {order});"
    elif part.function == "argmax":
        yield f"y[0] = {source.helper('argmax')}(x, {part.width});"
    else:
        yield loop(part.width, f"y[j] = {_FUNCTIONS[part.function].format('x[j]')};")


@_statements.register
def _columns(part: Columns, source: CppSource) -> Statements:
    yield loop(part.n_outputs, f"y[j] = x[{source.array(part.columns)}[j]];")


@_statements.register
def _fill(part: Fill, source: CppSource) -> Statements:
    values, count = source.array(part.values), part.n_inputs
    yield loop(count, f"y[j] = std::isfinite(x[j]) ? single(x[j]) : {values}[j];")
    if len(part.flagged):
        flag = f"!std::isfinite(x[{source.array(part.flagged)}[j]])"
        yield loop(len(part.flagged), f"y[{count} + j] = {flag};")


@_statements.register
def _indicators(part: Indicators, source: CppSource) -> Statements:
    if len(part.kept):
        yield loop(len(part.kept), f"y[j] = single(x[{source.array(part.kept)}[j]]);")
    if len(part.columns):
        equal = f"single(x[{source.array(part.columns)}[j]]) == {source.array(part.values)}[j]"
        yield loop(len(part.columns), f"y[{len(part.kept)} + j] = {equal};")


@_statements.register
def _scale(part: Scale, source: CppSource) -> Statements:
    centre, factor = source.array(part.centre), source.array(part.factor)
    yield loop(part.n_inputs, f"y[j] = single((x[j] - {centre}[j]) * {factor}[j]);")


@_statements.register
def _project(part: Project, source: CppSource) -> Statements:
    yield f"double centred[{part.n_inputs}];"
    yield loop(part.n_inputs, f"centred[j] = x[j] - {source.array(part.centre)}[j];")
    yield f"{add_function(Linear(part.matrix, np.zeros(part.n_outputs)), source)}(centred, y);"
    yield loop(part.n_outputs, "y[j] = single(y[j]);")


@_statements.register
def _interpolate(part: Interpolate, source: CppSource) -> Statements:
    starts, knots, values = source.arrays(part.starts, part.knots, part.values)
    tables = f"{knots} + {starts}[j], {values} + {starts}[j], {starts}[j + 1] - {starts}[j]"
    value = f"{source.helper('interpolate')}(x[j], {tables})"
    yield loop(part.n_inputs, f"y[j] = single({value});" if part.rounded else f"y[j] = {value};")


@_statements.register
def _flatten(part: Decorrelate, source: CppSource) -> Statements:
    knots, levels, quantiles = source.arrays(part.knots, part.levels, part.quantiles)
    tables = f"{knots}, {len(part.knots)}, {levels}, {len(part.levels)}, {quantiles}"
    yield f"{add_function(part.inner, source)}(x, y);"
    yield f"y[0] = {source.helper('flatten')}(y[0], x[{part.n_inputs - 1}], {tables});"


@_statements.register
def _boxes(part: Boxes, source: CppSource) -> Statements:
    boxes, columns = cut = np.nonzero((part.lower > -np.inf) | (part.upper < np.inf))
    starts = np.searchsorted(boxes, np.arange(len(part.values) + 1))
    tables = source.arrays(starts, columns, part.lower[cut], part.upper[cut], part.values)
    yield f"y[0] = {source.helper('first_box')}(x, {len(part.values)}, {', '.join(tables)});"


@_statements.register
def _network(part: Dense | Quantised, source: CppSource) -> Statements:
    current = "x"
    for k, name in enumerate(part.activations):
        (inputs, units), layer = part.weights[k].shape, f"v{k}"
        terms, bias = source.arrays(part.weights[k], part.biases[k])
        if isinstance(part, Quantised):
            grid = f"{number(part.centres[k])}, {number(part.factors[k])}"
            terms = f"{grid}, {terms}, {source.array(part.scales[k])}"
        helper = source.helper("affine" if isinstance(part, Dense) else "quantised")
        yield f"double {layer}[{units}];"
        yield f"{helper}<{inputs}, {units}>({current}, {terms}, {bias}, {layer});"
        if name == "maxout":
            a, b = f"{layer}[2 * j]", f"{layer}[2 * j + 1]"
            yield loop(units // 2, f"{layer}[j] = {a} < {b} || std::isnan({b}) ? {b} : {a};")
        elif name != "identity":
            yield loop(units, f"{layer}[j] = {_FUNCTIONS[name].format(f'{layer}[j]')};")
        current = layer
    yield f"std::copy_n({current}, {part.n_outputs}, y);"


@_statements.register
def _binarised(part: Binarised, source: CppSource) -> Statements:
    bit = f"single(x[{source.array(part.columns)}[j]]) > {source.array(part.cuts)}[j]"
    for k, (weights, width) in enumerate(zip(part.weights, part.widths, strict=True)):
        words = weights.shape[1]
        yield f"std::uint64_t bits{k}[{words}] = {{}};"
        yield loop(width, f"bits{k}[j / 64] |= std::uint64_t{{{bit}}} << j % 64;")
        count = f"{source.helper('disagreements')}(bits{k}, {source.array(weights)} + j * {words})"
        if k < len(part.limits):
            bit = f"{count} <= {source.array(part.limits[k])}[j]"
    bias, scale = source.array(part.bias), source.array(part.scale)
    yield loop(part.n_outputs, f"y[j] = {bias}[j] + {scale}[j] * ({width} - 2 * {count});")


@_statements.register
def _complete(part: tmva.Complete, source: CppSource) -> Statements:
    yield f"{add_function(part.inner, source)}(x, y);"
    yield loop(part.n_checked, f"if (std::isnan(x[j])) std::fill_n(y, {part.n_outputs}, absent);")


@_statements.register
def _rounded_linear(part: tmva.RoundedLinear, source: CppSource) -> Statements:
    term = f"x[i] * {source.array(part.weights)}[i * {part.n_outputs} + j]"
    yield f"std::copy_n({source.array(part.bias)}, {part.n_outputs}, y);"
    yield loop(part.n_inputs, loop(part.n_outputs, f"y[j] = single(y[j] + {term});"), "i")


@_statements.register
def _cumulative(part: tmva.Cumulative, source: CppSource) -> Statements:
    low, high, samples = source.arrays(part.low, part.high, part.samples)
    count, floor = part.samples.shape[1], tmva.CUMULATIVE_FLOOR
    tables = f"{low}[j], {high}[j], {samples} + j * {count}, {count}"
    probability = f"{source.helper('cumulative')}(x[j], {tables})"
    value = f"std::fmin(std::fmax({probability}, {floor}), 1 - {floor})"
    if part.gaussian:
        centred = f"limited(2 * {value} - 1, -{tmva.ERF_CEILING}, {tmva.ERF_CEILING})"
        value = f"{tmva.ROOT_TWO} * {source.helper('inverse_erf')}({centred})"
    yield loop(part.n_inputs, f"y[j] = single({value});")
