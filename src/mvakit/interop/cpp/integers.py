"""The C++ for the parts of a fixed-point model. The network's has no floating point."""

from collections.abc import Iterator

from mvakit.arrays import Array
from mvakit.interop.cpp.source import CppSource, loop
from mvakit.predictors.fixed_point import IntegerNetwork, Ports


def ports_statements(part: Ports, source: CppSource) -> Iterator[str]:
    columns, offsets, steps = source.arrays(part.columns, part.offsets, part.steps)
    lowest, highest, missing = source.arrays(part.lowest, part.highest, part.missing)
    code = f"std::floor((x[{columns}[j]] - {offsets}[j]) / {steps}[j])"
    limited = f"limited({code}, {lowest}[j], {highest}[j])"
    yield loop(part.n_outputs, f"y[j] = std::isnan(x[{columns}[j]]) ? {missing}[j] : {limited};")


def limited_inputs(bits: Array, n_values: int, source: CppSource, inputs: str) -> Iterator[str]:
    """Declare the array v, and fill it from its second entry on."""
    top, code = f"{source.array((1 << bits) - 1)}[j]", f"{inputs}[j]"
    yield f"[[maybe_unused]] std::int32_t v[{1 + n_values}] = {{}};"
    limited = f"{code} > {top} ? {top} : {code} > 0 ? static_cast<std::int32_t>({code}) : 0"
    yield loop(len(bits), f"v[1 + j] = {limited};")


def network_statements(
    network: IntegerNetwork, source: CppSource, inputs: str = "x", outputs: str = "y"
) -> Iterator[str]:
    values, terms = network.program
    first = 1 + network.n_inputs
    yield from limited_inputs(network.input_bits, network.n_inputs + len(values), source, inputs)
    yield "// A value is its number of terms, bias, shift and limits, a term its tap and weight."
    yield f"const int *value = {source.array(values)}, *term = {source.array(terms)};"
    yield f"for (Index j = 0; j < {len(values)}; ++j, value += 5) {{"
    yield "  std::int32_t sum = value[1];"
    yield "  for (int k = 0; k < value[0]; ++k, term += 2) sum += v[term[0]] * term[1];"
    yield "  sum >>= value[2];"
    yield f"  v[{first} + j] = sum < value[3] ? value[3] : sum > value[4] ? value[4] : sum;"
    yield "}"
    first_output = first + len(values) - network.n_outputs
    yield loop(network.n_outputs, f"{outputs}[j] = v[{first_output} + j];")
